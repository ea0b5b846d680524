// The x87 instructions, other than stores to memory and control instructions, by their 11-bit opcodes.
#include <array>

#include "loader/abi/helpers.h"
#include "loader/x87/arithmetic.h"
#include "loader/x87/basic_instructions.h"
#include "loader/x87/conversion.h"
#include "loader/x87/register_stack.h"
#include "loader/x87/transcendental.h"
#include "loader/x87/wide.h"

namespace transom::x87 {
namespace {

using abi::ThreadState;
using Unary = Extended (*)(Context&, Extended);
using Binary = Extended (*)(Context&, Extended, Extended);
using Paired = ResultPair (*)(Context&, Extended);

// The value of the memory operand that translated code has fetched.
using Fetch = Extended (*)(const abi::Vector&);
Extended single(const abi::Vector& bits) { return from_float(bits.low, kSingle); }
Extended real(const abi::Vector& bits) { return from_float(bits.low, kDouble); }
Extended word(const abi::Vector& bits) { return from_integer(static_cast<int16_t>(bits.low)); }
Extended dword(const abi::Vector& bits) { return from_integer(static_cast<int32_t>(bits.low)); }
Extended qword(const abi::Vector& bits) { return from_integer(static_cast<int64_t>(bits.low)); }
Extended extended(const abi::Vector& bits) { return {bits.low, static_cast<uint16_t>(bits.high)}; }
Extended decimal(const abi::Vector& bits) { return from_decimal(join(bits.high, bits.low)); }

[[gnu::always_inline]] inline void push(RegisterStack& stack, Extended value) {
  if (!stack.require_room()) value = kIndefinite;
  // Unlike other instructions, a load goes ahead despite an unmasked denormal.
  if ((stack.context().raised & abi::kX87Invalid) == 0 || stack.proceeds()) stack.push(value);
  stack.finish();
}

template <Fetch kFetch>
[[gnu::noinline]] void load(ThreadState& state) {
  RegisterStack stack(state.x87);
  push(stack, kFetch(state.operands[0]));
}

template <Fetch kFetch>
[[gnu::noinline]] void load_float(ThreadState& state) {
  RegisterStack stack(state.x87);
  Extended value = kFetch(state.operands[0]);
  stack.context().note_denormals(value);
  if (value.is_signalling()) {
    stack.context().invalid();
    value.significand |= kQuietBit;
  }
  push(stack, value);
}

[[gnu::noinline]] void load_register(ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  if (stack.require(opcode.index())) return push(stack, stack.get(opcode.index()));
  if (stack.proceeds()) stack.push(kIndefinite);
  stack.finish();
}

[[gnu::noinline]] void load_constant(ThreadState& state, Opcode opcode) {
  static constexpr std::array<Wide, 5> kIrrationals = {kLog2Of10, kLog2OfE, kPi, kLog10Of2, kLnOf2};
  RegisterStack stack(state.x87);
  if (opcode.index() == 0) return push(stack, kOne);
  if (opcode.index() > kIrrationals.size()) return push(stack, zero(false));
  const Wide& value = kIrrationals[opcode.index() - 1];
  Context silent = stack.context();
  push(stack, round(silent, value));
}

template <unsigned kPops>
[[gnu::noinline]] void copy_to_register(ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  const Extended value = stack.read(0);
  if (stack.proceeds()) {
    stack.set(opcode.index(), value);
    stack.pop(kPops);
  }
  stack.finish();
}

[[gnu::noinline]] void free_register(ThreadState& state, Opcode opcode, unsigned pops) {
  RegisterStack stack(state.x87);
  stack.free(opcode.index());
  stack.pop(pops);
  stack.finish();
}

// The undocumented alias of fstp at D9 D8 overlooks an empty st0.
void copy_if_present_and_pop(ThreadState& state, Opcode opcode) {
  if (!RegisterStack(state.x87).is_empty(0)) return copy_to_register<1>(state, opcode);
  free_register(state, {0}, 1);
}

[[gnu::noinline]] void exchange(ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  const Extended first = stack.read(0);
  const Extended second = stack.read(opcode.index());
  if (stack.proceeds()) {
    stack.set(0, second);
    stack.set(opcode.index(), first);
  }
  stack.finish();
}

[[gnu::noinline]] void conditional_move(ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  if (stack.require(0) && stack.require(opcode.index())) {
    if (state.operands[0].low != 0) stack.set(0, stack.get(opcode.index()));
    return stack.finish(0);
  }
  if (stack.proceeds()) stack.set(0, kIndefinite);
  stack.finish();
}

template <Fetch kFetch>
[[gnu::noinline]] void memory_arithmetic(ThreadState& state, Opcode opcode) {
  combine_with_top(state.x87, opcode, kFetch(state.operands[0]), 0, false);
}

enum class Destination : uint8_t { kTop, kOther, kOtherAndPop };

template <Destination kDestination>
[[gnu::noinline]] void register_arithmetic(ThreadState& state, Opcode opcode) {
  constexpr bool kPops = kDestination == Destination::kOtherAndPop;
  const unsigned destination = kDestination == Destination::kTop ? 0 : opcode.index();
  RegisterStack stack(state.x87);
  if (stack.require(opcode.index()))
    return combine_with_top(state.x87, opcode, stack.get(opcode.index()), destination, kPops);
  if (stack.proceeds()) {
    stack.set(destination, kIndefinite);
    stack.pop(kPops);
  }
  stack.finish();
}

[[gnu::always_inline]] inline Relation compare_top(RegisterStack& stack, Extended other, Comparison kind) {
  if (!stack.require(0) || stack.context().raised != 0) return Relation::kUnordered;
  const Extended top = stack.get(0);
  if (top.is_normal() && other.is_normal()) [[likely]]
    return compare_encodings(top, other);
  // With a copy, the stack's own context can stay in registers.
  Context context = stack.context();
  const Relation relation = compare(context, top, other, kind);
  stack.context() = context;
  return relation;
}

void set_condition_codes(RegisterStack& stack, Extended other, Comparison kind, unsigned pops) {
  const Relation relation = compare_top(stack, other, kind);
  if (stack.proceeds()) stack.pop(pops);
  stack.context().raised |= static_cast<uint16_t>(relation);
  stack.finish(kConditionCodes);
}

[[gnu::noinline]] void compare_memory(ThreadState& state, Opcode opcode, Extended other) {
  RegisterStack stack(state.x87);
  set_condition_codes(stack, other, Comparison::kSignalling, opcode.operation() & 1);
}

[[gnu::noinline]] void compare_register(ThreadState& state, Opcode opcode, Comparison kind, unsigned pops) {
  RegisterStack stack(state.x87);
  set_condition_codes(stack, stack.read(opcode.index()), kind, pops);
}

[[gnu::noinline]] void compare_into_flags(ThreadState& state, Opcode opcode, Comparison kind, unsigned pops) {
  RegisterStack stack(state.x87);
  state.operands[0].low = static_cast<uint16_t>(compare_top(stack, stack.read(opcode.index()), kind)) >> 8;
  if (stack.proceeds()) stack.pop(pops);
  stack.finish(stack.context().raised & abi::kX87StackFault ? abi::kX87C1 : 0);
}

uint16_t class_of(Extended value) {
  if (value.is_unsupported()) return 0;
  if (value.is_nan()) return abi::kX87C0;
  if (value.is_infinite()) return abi::kX87C2 | abi::kX87C0;
  if (value.is_zero()) return abi::kX87C3;
  return value.is_denormal() ? abi::kX87C3 | abi::kX87C2 : abi::kX87C2;
}

void examine(RegisterStack& stack) {
  const Extended value = stack.get(0);
  stack.context().raised =
      (stack.is_empty(0) ? abi::kX87C3 | abi::kX87C0 : class_of(value)) | (value.negative() ? abi::kX87C1 : 0);
  stack.finish(kConditionCodes);
}

void replace_top(RegisterStack& stack, Unary operation, uint16_t defined = abi::kX87C1) {
  const Extended result = stack.require(0) ? operation(stack.context(), stack.get(0)) : kIndefinite;
  if (stack.proceeds()) stack.set(0, result);
  stack.finish(defined);
}

void replace_top_and_push(RegisterStack& stack, Paired operation, uint16_t defined = abi::kX87C1) {
  const ResultPair result = stack.require(0) && stack.require_room() ? operation(stack.context(), stack.get(0))
                                                                     : ResultPair{kIndefinite, kIndefinite};
  if (stack.proceeds()) {
    stack.set(0, result.replaced);
    stack.push(result.pushed);
  }
  stack.finish(defined);
}

Extended combine_top_two(RegisterStack& stack, Binary operation) {
  return stack.require(0) && stack.require(1) ? operation(stack.context(), stack.get(0), stack.get(1))
                                              : kIndefinite;
}

void replace_top_two(RegisterStack& stack, Binary operation) {
  const Extended result = combine_top_two(stack, operation);
  if (stack.proceeds()) {
    stack.set(1, result);
    stack.pop();
  }
  stack.finish();
}

void scale_top(RegisterStack& stack) {
  const Extended result = combine_top_two(stack, scale);
  if (stack.proceeds()) stack.set(0, result);
  stack.finish();
}

void reduce_top(RegisterStack& stack, Binary remainder) {
  const Extended result = combine_top_two(stack, remainder);
  const bool proceeds = stack.proceeds();
  if (proceeds) stack.set(0, result);
  stack.finish(proceeds && !result.is_nan() ? kConditionCodes : abi::kX87C1 | abi::kX87C2);
}

// Whether a circular function gives up on its operand, with C2 to say so.
bool declines_angle(RegisterStack& stack, bool pushes) {
  if (stack.is_empty(0) || (pushes && !stack.is_empty(7)) || !is_beyond_reduction(stack.get(0))) return false;
  stack.context().raised = abi::kX87C2;
  stack.finish();
  return true;
}

void circular(RegisterStack& stack, Unary operation) {
  if (!declines_angle(stack, false)) replace_top(stack, operation, abi::kX87C1 | abi::kX87C2);
}

void circular(RegisterStack& stack, Paired operation) {
  if (!declines_angle(stack, true)) replace_top_and_push(stack, operation, abi::kX87C1 | abi::kX87C2);
}

void rotate(RegisterStack& stack, unsigned steps) {
  stack.rotate(steps);
  stack.finish();
}

Extended change_sign(Context& /*context*/, Extended value) { return value.negated(); }
Extended absolute(Context& /*context*/, Extended value) { return {value.significand, value.biased_exponent()}; }

// The instructions of escape D9 that name no operand.
[[gnu::noinline]] void implicit_operands(ThreadState& state, Opcode opcode) {
  RegisterStack stack(state.x87);
  switch (opcode.modrm()) {
    case 0xe0: return replace_top(stack, change_sign);                                      // fchs
    case 0xe1: return replace_top(stack, absolute);                                         // fabs
    case 0xe4: return set_condition_codes(stack, zero(false), Comparison::kSignalling, 0);  // ftst
    case 0xe5: return examine(stack);                                                       // fxam
    case 0xf0: return replace_top(stack, exp2_minus_one);                                   // f2xm1
    case 0xf1: return replace_top_two(stack, scaled_log2);                                  // fyl2x
    case 0xf2: return circular(stack, tangent_and_one);                                     // fptan
    case 0xf3: return replace_top_two(stack, arctangent);                                   // fpatan
    case 0xf4: return replace_top_and_push(stack, extract);                                 // fxtract
    case 0xf5: return reduce_top(stack, nearest_remainder);                                 // fprem1
    case 0xf6: return rotate(stack, 7);                                                     // fdecstp
    case 0xf7: return rotate(stack, 1);                                                     // fincstp
    case 0xf8: return reduce_top(stack, truncated_remainder);                               // fprem
    case 0xf9: return replace_top_two(stack, scaled_log2_of_successor);                     // fyl2xp1
    case 0xfa: return replace_top(stack, square_root);                                      // fsqrt
    case 0xfb: return circular(stack, sine_and_cosine);                                     // fsincos
    case 0xfc: return replace_top(stack, round_to_integer);                                 // frndint
    case 0xfd: return scale_top(stack);                                                     // fscale
    case 0xfe: return circular(stack, sine);                                                // fsin
    case 0xff: return circular(stack, cosine);                                              // fcos
    default: return;                                                                        // fnop
  }
}

// Stores, control instructions and invalid opcodes do not come here.
// clang-format off
void execute_memory_form(ThreadState& state, Opcode opcode) {
  switch (opcode.map_position()) {
    case 000: case 001: case 004: case 005: case 006: case 007: return memory_arithmetic<single>(state, opcode);
    case 020: case 021: case 024: case 025: case 026: case 027: return memory_arithmetic<dword>(state, opcode);
    case 040: case 041: case 044: case 045: case 046: case 047: return memory_arithmetic<real>(state, opcode);
    case 060: case 061: case 064: case 065: case 066: case 067: return memory_arithmetic<word>(state, opcode);
    case 002: case 003: return compare_memory(state, opcode, single(state.operands[0]));
    case 022: case 023: return compare_memory(state, opcode, dword(state.operands[0]));
    case 042: case 043: return compare_memory(state, opcode, real(state.operands[0]));
    case 062: case 063: return compare_memory(state, opcode, word(state.operands[0]));
    case 010: return load_float<single>(state);
    case 050: return load_float<real>(state);
    case 035: return load<extended>(state);
    case 070: return load<word>(state);
    case 030: return load<dword>(state);
    case 075: return load<qword>(state);
    case 074: return load<decimal>(state);
    default: return;
  }
}

void execute_register_form(ThreadState& state, Opcode opcode) {
  using enum Comparison;
  using enum Destination;
  switch (opcode.map_position()) {
    case 000: case 001: case 004: case 005: case 006: case 007: return register_arithmetic<kTop>(state, opcode);
    case 040: case 041: case 044: case 045: case 046: case 047: return register_arithmetic<kOther>(state, opcode);
    case 060: case 061: case 064: case 065: case 066: case 067: return register_arithmetic<kOtherAndPop>(state, opcode);
    case 002: case 042: return compare_register(state, opcode, kSignalling, 0);
    case 003: case 043: case 062: return compare_register(state, opcode, kSignalling, 1);
    case 063: return compare_register(state, opcode, kSignalling, 2);
    case 054: return compare_register(state, opcode, kQuiet, 0);
    case 055: return compare_register(state, opcode, kQuiet, 1);
    case 025: return compare_register(state, opcode, kQuiet, 2);
    case 036: return compare_into_flags(state, opcode, kSignalling, 0);
    case 076: return compare_into_flags(state, opcode, kSignalling, 1);
    case 035: return compare_into_flags(state, opcode, kQuiet, 0);
    case 075: return compare_into_flags(state, opcode, kQuiet, 1);
    case 010: return load_register(state, opcode);
    case 015: return load_constant(state, opcode);
    case 011: case 051: case 071: return exchange(state, opcode);
    case 052: return copy_to_register<0>(state, opcode);
    case 013: return copy_if_present_and_pop(state, opcode);
    case 053: case 072: case 073: return copy_to_register<1>(state, opcode);
    case 020: case 021: case 022: case 023: case 030: case 031: case 032: case 033: return conditional_move(state, opcode);
    case 050: return free_register(state, opcode, 0);
    case 070: return free_register(state, opcode, 1);
    default: return implicit_operands(state, opcode);
  }
}
// clang-format on

}  // namespace
}  // namespace transom::x87

namespace transom::helpers {

void x87_register_form(abi::ThreadState& state, uint32_t parameter) {
  state.x87.last_opcode = parameter;
  x87::execute_register_form(state, {parameter});
}

void x87_memory_form(abi::ThreadState& state, uint32_t parameter) {
  state.x87.last_opcode = parameter;
  x87::execute_memory_form(state, {parameter});
}

}  // namespace transom::helpers
