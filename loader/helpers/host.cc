// The helpers that read the host's clock and entropy.
#include "loader/abi/helpers.h"
#include "loader/base/syscall.h"
#include "loader/helpers/time_stamp.h"

namespace transom::helpers {

void time_stamp(abi::ThreadState& state, uint32_t parameter) {
  uint32_t processor = 0;
  if (parameter == 1) sys(SYS_getcpu, &processor);
  uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
  state.operands[0] = {ticks << time_stamp_shift(), processor};
}

void random(abi::ThreadState& state, uint32_t /*parameter*/) {
  uint64_t bits = 0;
  const long result = sys_retry(SYS_getrandom, &bits, sizeof bits);
  state.operands[0] = {bits, result == sizeof bits};
}

}  // namespace transom::helpers
