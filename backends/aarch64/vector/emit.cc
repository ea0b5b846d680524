// The forms of vector_opcodes.def: each lays out an instruction's operands for the function that writes it.
#include "backends/aarch64/vector/accumulations.h"
#include "backends/aarch64/vector/macros.h"
#include "backends/aarch64/vector/sve.h"
#include "ir/vector.h"
#include "loader/abi/vector_constants.h"

namespace transom::aarch64 {
namespace {

class Forms {
 public:
  Forms(Assembler& as, const Inst& inst) : as_(as), i_(inst) {}

  void bitwise(auto write) { write(bytes(i_.d), bytes(i_.n), bytes(i_.m)); }
  void bitwise_of_one(auto write) { write(bytes(i_.d), bytes(i_.n)); }
  void window(auto write) { write(bytes(i_.d), bytes(i_.n), bytes(i_.m), amount(ir::kVectorBytes)); }
  void two_vectors(auto write) { write(all(i_.d), all(i_.n)); }
  void three_vectors(auto write) { write(all(i_.d), all(i_.n), all(i_.m)); }
  void with_amount(auto write) { write(all(i_.d), all(i_.n), amount(8 * i_.size)); }
  void across(auto write) { write(scalar(i_.d, i_.size), all(i_.n)); }

  // Whichever operand is already in d chooses among three instructions.
  void select(int /*unused*/) {
    if (i_.d == i_.m) return as_.bit(bytes(i_.d), bytes(i_.n), bytes(i_.a));
    if (i_.d == i_.n) return as_.bif(bytes(i_.d), bytes(i_.m), bytes(i_.a));
    if (i_.d != i_.a) as_.mov(bytes(i_.d), bytes(i_.a));
    as_.bsl(bytes(i_.d), bytes(i_.n), bytes(i_.m));
  }

  template <bool kWhole>
  void widen(auto write) {
    write(lanes(i_.d, 2 * i_.size), lanes(i_.n, i_.size, !kWhole));
  }
  template <bool kWhole>
  void shift_wide(auto write) {
    write(lanes(i_.d, 2 * i_.size), lanes(i_.n, i_.size, !kWhole), amount(8 * i_.size));
  }
  template <bool kWhole>
  void multiply_wide(auto write) {
    write(lanes(i_.d, 2 * i_.size), lanes(i_.n, i_.size, !kWhole), lanes(i_.m, i_.size, !kWhole));
  }
  template <bool kWhole>
  void narrow(auto write) {
    write(lanes(i_.d, i_.size / 2, !kWhole), all(i_.n));
  }
  template <bool kWhole>
  void shift_narrow(auto write) {
    write(lanes(i_.d, i_.size / 2, !kWhole), all(i_.n), amount(4 * i_.size + 1));
  }

  void with_lane(auto write) { write(all(i_.d), all(i_.n), lane()); }
  void move_lane(auto write) { write(scalar(i_.d, i_.size), all(i_.n), lane()); }
  void insert_lane(auto write) { write(all(i_.d), lane(), all(i_.n), static_cast<int>(i_.imm)); }
  void insert_general(auto write) { write(all(i_.d), lane(), general(i_.n, i_.size)); }
  void lane_to_general(auto write) { write(general(i_.d, i_.size), all(i_.n), lane()); }
  void from_general(auto write) { write(scalar(i_.d, i_.size), general(i_.n, i_.size)); }
  void to_general(auto write) { write(general(i_.d, i_.size), scalar(i_.n, i_.size)); }
  void duplicate_general(auto write) { write(all(i_.d), general(i_.n, i_.size)); }
  void immediate(auto write) {
    write(lanes(i_.d, i_.size, i_.result_size == 8), i_.imm, vx::LSL, amount(8 * i_.size));
  }
  void load_constant(int /*unused*/) {
    const size_t number = i_.imm;
    if (number >= abi::kVectorConstants.size())
      return as_.load_literal(i_.d, number - abi::kVectorConstants.size());
    as_.ldr(scalar(i_.d, ir::kVectorBytes), vector_constant(number));
  }

  void two_floats(auto write) { write(floats(i_.d), floats(i_.n)); }
  void three_floats(auto write) { write(floats(i_.d), floats(i_.n), floats(i_.m)); }
  void compare_if_ordered(auto write) {
    write(scalar(i_.n, i_.size), scalar(i_.m, i_.size), vx::VFlag, vx::vc);
  }
  void widen_scalar(auto write) { write(scalar(i_.d, 2 * i_.size), scalar(i_.n, i_.size)); }
  void float_from_general(auto write) { write(scalar(i_.d, i_.size), general(i_.n, i_.amount)); }
  void float_to_general(auto write) { write(general(i_.d, i_.amount), scalar(i_.n, i_.size)); }
  void macro(void (*write)(Assembler&, const Inst&)) { write(as_, i_); }

  void encoded(uint32_t bits) {
    as_.dci(bits | number(i_.d) | number(i_.n) << 5 | (i_.m == kNoReg ? 0 : number(i_.m) << 16));
  }
  void encoded_read(uint32_t bits) { as_.dci(bits | number(i_.d)); }
  void encoded_write(uint32_t bits) { as_.dci(bits | number(i_.n)); }

 private:
  static vx::VRegister bytes(Reg reg) { return lanes(reg, 1); }
  [[nodiscard]] vx::VRegister all(Reg reg) const { return lanes(reg, i_.size); }
  [[nodiscard]] vx::VRegister floats(Reg reg) const {
    return (i_.imm & ir::kScalar) != 0 ? scalar(reg, i_.size) : all(reg);
  }
  [[nodiscard]] int amount(unsigned limit) const {
    require(i_.amount < limit, "a vector instruction's shift or lane is out of range");
    return i_.amount;
  }
  [[nodiscard]] int lane() const { return amount(ir::kVectorBytes / i_.size); }

  Assembler& as_;
  const Inst& i_;
};

void emit_in_parts(Assembler& as, const Inst& inst, const Accumulation& parts) {
  constexpr Reg kStep = vector(abi::kVectorScratch0);
  const auto size = static_cast<uint8_t>(parts.widening * inst.size);
  emit_vector(
      as,
      {.opcode = parts.step, .size = inst.size, .amount = inst.amount, .d = kStep, .n = inst.n, .m = inst.m});
  emit_vector(as, {.opcode = parts.combine, .size = size, .d = inst.d, .n = inst.a, .m = kStep});
}

}  // namespace

void emit_vector(Assembler& as, const Inst& inst) {
  if (has(inst.opcode, kBestInPlace) && inst.d != inst.a) {
    const auto* const parts = std::ranges::find(kAccumulations, inst.opcode, &Accumulation::fused);
    if (parts != kAccumulations.end()) return emit_in_parts(as, inst, *parts);
  }
  Forms forms(as, inst);
  switch (inst.opcode) {
#define VIXL(function) [&as](const auto&... operands) { as.function(operands...); }
#define OPCODE(name, mnemonic, traits, latency, form, writer) \
  case Opcode::k##name: return forms.form(writer);
#include "backends/aarch64/vector_opcodes.def"
#undef OPCODE
#undef VIXL
    default: require(false, "not a vector opcode");
  }
}

}  // namespace transom::aarch64
