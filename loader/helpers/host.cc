// The helpers that read the host's clock and entropy.
#include <asm/unistd.h>
#include <linux/errno.h>

#include <bit>

#include "loader/abi/helpers.h"

namespace transom::helpers {
namespace {

int64_t system_call(uint64_t number, void* buffer, uint64_t second) {
  register uint64_t x8 asm("x8") = number;
  register int64_t x0 asm("x0") = reinterpret_cast<int64_t>(buffer);
  register uint64_t x1 asm("x1") = second;
  register uint64_t x2 asm("x2") = 0;
  asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

}  // namespace

void time_stamp(abi::ThreadState& state, uint32_t parameter) {
  uint32_t processor = 0;
  if (parameter == 1) system_call(__NR_getcpu, &processor, 0);
  uint64_t ticks = 0;
  uint64_t frequency = 0;
  asm volatile("isb; mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(frequency));
  // Arm's counters run as slowly as 19 MHz, and programs expect a clock rate: scale to between 2.1 and 4.3 GHz.
  state.operands[0] = {ticks << std::countl_zero(static_cast<uint32_t>(frequency)), processor};
}

void random(abi::ThreadState& state, uint32_t /*parameter*/) {
  uint64_t bits = 0;
  int64_t result = 0;
  do {
    result = system_call(__NR_getrandom, &bits, sizeof bits);
  } while (result == -EINTR);
  state.operands[0] = {bits, result == sizeof bits};
}

}  // namespace transom::helpers
