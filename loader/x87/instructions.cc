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
  if (opcode.implicit_form() == abi::X87ImplicitForm::kFld1) return push(stack, kOne);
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
  set_condition_codes(stack, other, Comparison::kSignalling,
                      opcode.operation() == abi::X87Operation::kCompareAndPop ? 1 : 0);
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
  using enum abi::X87ImplicitForm;
  switch (opcode.implicit_form()) {
    case kFchs: return replace_top(stack, change_sign);
    case kFabs: return replace_top(stack, absolute);
    case kFtst: return set_condition_codes(stack, zero(false), Comparison::kSignalling, 0);
    case kFxam: return examine(stack);
    case kF2xm1: return replace_top(stack, exp2_minus_one);
    case kFyl2x: return replace_top_two(stack, scaled_log2);
    case kFptan: return circular(stack, tangent_and_one);
    case kFpatan: return replace_top_two(stack, arctangent);
    case kFxtract: return replace_top_and_push(stack, extract);
    case kFprem1: return reduce_top(stack, nearest_remainder);
    case kFdecstp: return rotate(stack, 7);
    case kFincstp: return rotate(stack, 1);
    case kFprem: return reduce_top(stack, truncated_remainder);
    case kFyl2xp1: return replace_top_two(stack, scaled_log2_of_successor);
    case kFsqrt: return replace_top(stack, square_root);
    case kFsincos: return circular(stack, sine_and_cosine);
    case kFrndint: return replace_top(stack, round_to_integer);
    case kFscale: return scale_top(stack);
    case kFsin: return circular(stack, sine);
    case kFcos: return circular(stack, cosine);
    default: return;  // fnop
  }
}

// Stores, control instructions and invalid opcodes do not come here.
// clang-format off
void execute_memory_form(ThreadState& state, Opcode opcode) {
  using enum abi::X87MemoryForm;
  switch (opcode.memory_form()) {
    case kFadd32: case kFmul32: case kFsub32: case kFsubr32: case kFdiv32: case kFdivr32:
      return memory_arithmetic<single>(state, opcode);
    case kFiadd32: case kFimul32: case kFisub32: case kFisubr32: case kFidiv32: case kFidivr32:
      return memory_arithmetic<dword>(state, opcode);
    case kFadd64: case kFmul64: case kFsub64: case kFsubr64: case kFdiv64: case kFdivr64:
      return memory_arithmetic<real>(state, opcode);
    case kFiadd16: case kFimul16: case kFisub16: case kFisubr16: case kFidiv16: case kFidivr16:
      return memory_arithmetic<word>(state, opcode);
    case kFcom32: case kFcomp32: return compare_memory(state, opcode, single(state.operands[0]));
    case kFicom32: case kFicomp32: return compare_memory(state, opcode, dword(state.operands[0]));
    case kFcom64: case kFcomp64: return compare_memory(state, opcode, real(state.operands[0]));
    case kFicom16: case kFicomp16: return compare_memory(state, opcode, word(state.operands[0]));
    case kFld32: return load_float<single>(state);
    case kFld64: return load_float<real>(state);
    case kFld80: return load<extended>(state);
    case kFild16: return load<word>(state);
    case kFild32: return load<dword>(state);
    case kFild64: return load<qword>(state);
    case kFbld: return load<decimal>(state);
    default: return;
  }
}

void execute_register_form(ThreadState& state, Opcode opcode) {
  using enum Comparison;
  using enum Destination;
  using enum abi::X87RegisterForm;
  switch (opcode.register_form()) {
    case kFadd: case kFmul: case kFsub: case kFsubr: case kFdiv: case kFdivr:
      return register_arithmetic<kTop>(state, opcode);
    case kFaddTo: case kFmulTo: case kFsubrTo: case kFsubTo: case kFdivrTo: case kFdivTo:
      return register_arithmetic<kOther>(state, opcode);
    case kFaddp: case kFmulp: case kFsubrp: case kFsubp: case kFdivrp: case kFdivp:
      return register_arithmetic<kOtherAndPop>(state, opcode);
    case kFcom: case kFcom2: return compare_register(state, opcode, kSignalling, 0);
    case kFcomp: case kFcomp3: case kFcomp5: return compare_register(state, opcode, kSignalling, 1);
    case kFcompp: return compare_register(state, opcode, kSignalling, 2);
    case kFucom: return compare_register(state, opcode, kQuiet, 0);
    case kFucomp: return compare_register(state, opcode, kQuiet, 1);
    case kFucompp: return compare_register(state, opcode, kQuiet, 2);
    case kFcomi: return compare_into_flags(state, opcode, kSignalling, 0);
    case kFcomip: return compare_into_flags(state, opcode, kSignalling, 1);
    case kFucomi: return compare_into_flags(state, opcode, kQuiet, 0);
    case kFucomip: return compare_into_flags(state, opcode, kQuiet, 1);
    case kFld: return load_register(state, opcode);
    case kLoadConstant: return load_constant(state, opcode);
    case kFxch: case kFxch4: case kFxch7: return exchange(state, opcode);
    case kFst: return copy_to_register<0>(state, opcode);
    case kFstp1: return copy_if_present_and_pop(state, opcode);
    case kFstp: case kFstp8: case kFstp9: return copy_to_register<1>(state, opcode);
    case kFcmovb: case kFcmove: case kFcmovbe: case kFcmovu:
    case kFcmovnb: case kFcmovne: case kFcmovnbe: case kFcmovnu:
      return conditional_move(state, opcode);
    case kFfree: return free_register(state, opcode, 0);
    case kFfreep: return free_register(state, opcode, 1);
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
