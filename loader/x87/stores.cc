// Stores to memory. The write itself may fault, so their effect on the unit is only worked out here.
#include <cstring>

#include "loader/abi/helpers.h"
#include "loader/x87/conversion.h"
#include "loader/x87/opcode.h"
#include "loader/x87/register_stack.h"

namespace transom::x87 {
namespace {

Uint128 convert(Context& context, Extended value, Opcode opcode) {
  const bool is_tenbyte_or_qword = opcode.operation() >= 6;
  const bool truncates = opcode.operation() == 1;  // fisttp
  const Rounding rounding = truncates ? Rounding::kTowardZero : context.rounding();
  switch (0xd8 + opcode.escape()) {
    case 0xd9: return to_float(context, value, kSingle);
    case 0xdb:
      return is_tenbyte_or_qword ? join(value.head, value.significand)
                                 : to_integer(context, value, 32, rounding);
    case 0xdd: return truncates ? to_integer(context, value, 64, rounding) : to_float(context, value, kDouble);
    default:
      if (opcode.operation() == 6) return to_decimal(context, value);
      return to_integer(context, value, is_tenbyte_or_qword ? 64 : 16, rounding);
  }
}

}  // namespace
}  // namespace transom::x87

namespace transom::helpers {

void x87_prepare_store(abi::ThreadState& state, uint32_t parameter) {
  const x87::Opcode opcode = {parameter};
  auto* const summary = reinterpret_cast<uint8_t*>(&state.x87) + abi::kX87SummaryOffset;
  uint64_t before = 0;
  std::memcpy(&before, summary, sizeof before);

  x87::RegisterStack stack(state.x87);
  x87::Context& context = stack.context();
  const Uint128 bits = x87::convert(context, stack.read(0), opcode);
  // Memory takes no rescaled result, so an unmasked overflow or underflow stops a store too.
  const bool withheld = (context.raised & ~context.control & abi::kX87Exceptions & ~abi::kX87Inexact) != 0;
  if (withheld) {
    context.raised &= ~(abi::kX87Inexact | abi::kX87C1);
  } else if (opcode.operation() != 2) {
    stack.pop();
  }
  stack.finish();
  state.x87.last_opcode = opcode.bits;

  state.operands[0] = {low_half(bits), high_half(bits)};
  std::memcpy(&state.operands[1].low, summary, sizeof before);
  state.operands[1].high = withheld;
  std::memcpy(summary, &before, sizeof before);
}

}  // namespace transom::helpers
