// The helpers that need nothing of the host but arithmetic.
#include "loader/abi/helpers.h"

#include "loader/abi/guest_processor.h"
#include "loader/base/wide_divide.h"

namespace transom::helpers {

void cpuid(abi::ThreadState& state, uint32_t /*parameter*/) {
  const abi::CpuidResult result =
      abi::cpuid(static_cast<uint32_t>(state.operands[0].low), static_cast<uint32_t>(state.operands[0].high));
  state.operands[0] = {result.eax, result.ebx};
  state.operands[1] = {result.ecx, result.edx};
}

void divide(abi::ThreadState& state, uint32_t parameter) {
  const bool is_signed = parameter == 1;
  Uint128 dividend = join(state.operands[0].high, state.operands[0].low);
  uint64_t divisor = state.operands[1].low;
  const bool negative_dividend = is_signed && (dividend >> 127) != 0;
  const bool negative_divisor = is_signed && (divisor >> 63) != 0;
  const bool negative_quotient = negative_dividend != negative_divisor;
  if (negative_dividend) dividend = -dividend;
  if (negative_divisor) divisor = -divisor;

  state.operands[1].low = 1;
  if (high_half(dividend) >= divisor) return;
  const auto [quotient, remainder] = divide_wide(dividend, divisor);
  if (is_signed && quotient > uint64_t{INT64_MAX} + negative_quotient) return;
  state.operands[0] = {negative_quotient ? -quotient : quotient, negative_dividend ? -remainder : remainder};
  state.operands[1].low = 0;
}

}  // namespace transom::helpers
