// Stores to memory. The write itself may fault, so their effect on the unit is only worked out here.
#include <cstring>

#include "loader/abi/helpers.h"
#include "loader/x87/conversion.h"
#include "loader/x87/register_stack.h"

namespace transom::x87 {
namespace {

using enum abi::X87MemoryForm;

Uint128 convert(Context& context, Extended value, Opcode opcode) {
  switch (opcode.memory_form()) {
    case kFst32:
    case kFstp32: return to_float(context, value, kSingle);
    case kFst64:
    case kFstp64: return to_float(context, value, kDouble);
    case kFist16:
    case kFistp16: return to_integer(context, value, 16, context.rounding());
    case kFist32:
    case kFistp32: return to_integer(context, value, 32, context.rounding());
    case kFistp64: return to_integer(context, value, 64, context.rounding());
    case kFisttp16: return to_integer(context, value, 16, Rounding::kTowardZero);
    case kFisttp32: return to_integer(context, value, 32, Rounding::kTowardZero);
    case kFisttp64: return to_integer(context, value, 64, Rounding::kTowardZero);
    case kFbstp: return to_decimal(context, value);
    default: return join(value.head, value.significand);  // kFstp80
  }
}

// Hands over what to store, and the summary of the unit that `finish` leaves, which is then put back as it was.
template <typename Finish>
void offer(abi::ThreadState& state, Opcode opcode, Uint128 bits, bool withheld, Finish finish) {
  auto* const summary = reinterpret_cast<uint8_t*>(&state.x87) + abi::kX87SummaryOffset;
  uint64_t before = 0;
  std::memcpy(&before, summary, sizeof before);
  finish();
  state.x87.last_opcode = opcode.bits;
  state.operands[0] = {low_half(bits), high_half(bits)};
  std::memcpy(&state.operands[1].low, summary, sizeof before);
  state.operands[1].high = withheld;
  std::memcpy(summary, &before, sizeof before);
}

bool pops(Opcode opcode) {
  const abi::X87MemoryForm form = opcode.memory_form();
  return form != kFst32 && form != kFst64 && form != kFist16 && form != kFist32;
}

[[gnu::noinline]] void prepare_in_general(abi::ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  Context& context = stack.context();
  const Uint128 bits = convert(context, stack.read(0), opcode);
  // Memory takes no rescaled result, so an unmasked overflow or underflow stops a store too.
  const bool withheld = (context.raised & ~context.control & abi::kX87Exceptions & ~abi::kX87Inexact) != 0;
  if (withheld) context.raised &= ~(abi::kX87Inexact | abi::kX87C1);
  offer(state, opcode, bits, withheld, [&] {
    stack.pop(!withheld && pops(opcode));
    stack.finish();
  });
}

// A float of this format, if the top of the stack is ordinary enough for the quick way.
std::optional<Uint128> plain_float(Context& context, Extended top, Format format) {
  const Wide value = widen(unpack_normal(top));
  if (!context.is_plain() || !top.is_normal() || !rounds_plainly(value, format)) return std::nullopt;
  return encode(round_plainly(context, value, format), format);
}

std::optional<Uint128> plain_bits(Context& context, Extended top, Opcode opcode) {
  switch (opcode.memory_form()) {
    case kFstp80: return join(top.head, top.significand);
    case kFst32:
    case kFstp32: return plain_float(context, top, kSingle);
    case kFst64:
    case kFstp64: return plain_float(context, top, kDouble);
    default: return std::nullopt;
  }
}

}  // namespace
}  // namespace transom::x87

namespace transom::helpers {

[[gnu::flatten]] void x87_prepare_store(abi::ThreadState& state, uint32_t parameter) {
  const x87::Opcode opcode = {parameter};
  x87::RegisterStack stack(state.x87);
  const auto bits = stack.is_empty(0) ? std::nullopt : x87::plain_bits(stack.context(), stack.get(0), opcode);
  if (!bits) return x87::prepare_in_general(state, opcode);
  x87::offer(state, opcode, *bits, false, [&] {
    if (x87::pops(opcode)) stack.pop();
    stack.finish_plainly();
  });
}

}  // namespace transom::helpers
