// The helpers that read the host's clock and entropy.
#include <bit>

#include "loader/abi/helpers.h"
#include "loader/base/syscall.h"

namespace transom::helpers {

void time_stamp(abi::ThreadState& state, uint32_t parameter) {
  uint32_t processor = 0;
  if (parameter == 1) sys(SYS_getcpu, &processor);
  uint64_t ticks = 0;
  uint64_t frequency = 0;
  asm volatile("isb; mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(frequency));
  // Arm's counters run as slowly as 19 MHz, and programs expect a clock rate: scale to between 2.1 and 4.3 GHz.
  state.operands[0] = {ticks << std::countl_zero(static_cast<uint32_t>(frequency)), processor};
}

void random(abi::ThreadState& state, uint32_t /*parameter*/) {
  uint64_t bits = 0;
  const long result = sys_retry(SYS_getrandom, &bits, sizeof bits);
  state.operands[0] = {bits, result == sizeof bits};
}

}  // namespace transom::helpers
