// Selection of accesses to guest memory, with their ordering, and to the thread state.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include "backends/aarch64/dependencies.h"
#include "backends/aarch64/immediates.h"
#include "backends/aarch64/selection.h"
#include "ir/vector.h"
#include "loader/abi/segments.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using abi::FeatureLevel;
using abi::ThreadState;
using enum Opcode;

size_t offset_of(ir::Slot slot) {
  if (slot == ir::kFsSlot) return offsetof(ThreadState, fs_base);
  if (slot == ir::kGsSlot) return offsetof(ThreadState, gs_base);
  if (slot == ir::kDirectionSlot) return offsetof(ThreadState, direction);
  return offsetof(ThreadState, ymm_high) + sizeof(abi::Vector) * (slot - ir::upper_slot(0));
}

class MemorySelector {
 public:
  MemorySelector(Selection& s, const ir::Instruction& instruction) : s_(s), i_(instruction) {}

  Reg select() {
    switch (i_.op) {
      case Op::kLoadContext:
      case Op::kStoreContext: {
        const bool is_vector = ir::slot_type(i_.aux) == 'v';
        return state_access(offset_of(i_.aux), is_vector ? 16 : 8, is_vector);
      }
      case Op::kLoadState:
      case Op::kStoreState: return state_access(i_.imm, i_.size, false);
      case Op::kLoadStateVector:
      case Op::kStoreStateVector: return state_access(i_.imm, i_.size, true);
      case Op::kCallHelper: return s_.code.emit({.opcode = kCallHelper, .imm = static_cast<int64_t>(i_.imm)});
      case Op::kFence: return s_.code.target().ordered() ? s_.code.emit({.opcode = kDmbAll}) : kNoReg;
      case Op::kDiffers: return differs();
      case Op::kLoad:
      case Op::kLoadSigned: return load();
      case Op::kStore: return store();
      case Op::kLoadVector: return is_indivisible() ? load_indivisibly() : load();
      case Op::kStoreVector: return is_indivisible() ? store_indivisibly() : store();
      default: return atomic();
    }
  }

 private:
  [[nodiscard]] bool is_ordered() const {
    return s_.code.target().ordered() && ir::Access(i_.aux) == ir::Access::kShared;
  }

  [[nodiscard]] bool is_indivisible() const {
    return (i_.imm == ir::kIndivisible || i_.imm == ir::kAtomicLoad) && is_ordered();
  }

  [[nodiscard]] bool acquires_or_releases() const {
    return is_ordered() && !s_.code.target().hardware_tso() && has_ordered_form(s_.values.source(), i_);
  }

  [[nodiscard]] Order order_of_plain_access() const {
    return !is_ordered() ? Order::kNone : i_.is_lane_access ? Order::kLanes : Order::kPlain;
  }

  Reg fault_point(Inst inst, Order order) {
    inst.order = order;
    inst.is_later_part = i_.is_later_part;
    inst.point = s_.state_point(i_);
    return s_.code.emit(inst);
  }

  // Its address must suit the pair that it is to be part of.
  [[nodiscard]] bool is_half() const {
    return (i_.op == Op::kLoadVector || i_.op == Op::kStoreVector) && i_.imm == ir::kHalfOperand;
  }

  void set_address(Inst& inst, Reg base, int64_t offset) {
    constexpr int64_t kPairWindow = 1024;
    if (is_half() && offset % inst.size == 0 && !is_pair_offset(offset, inst.size) &&
        is_arithmetic_immediate(std::abs(offset & -kPairWindow))) {
      base = s_.code.moved_base(s_.code.not_zero_register(base), offset & -kPairWindow);
      offset &= kPairWindow - 1;
    }
    inst.imm = offset;
    if (!is_access_offset(offset, inst.size))
      inst.imm = is_access_offset(offset & 0xfff, inst.size) ? offset & 0xfff : offset & 0xff;
    if (!is_arithmetic_immediate(std::abs(offset - inst.imm)) && inst.imm != offset) {
      inst.imm = 0;
      inst.n = s_.code.not_zero_register(base);
      inst.m = s_.code.constant(offset);
      return;
    }
    inst.n = s_.code.moved_base(s_.code.not_zero_register(base), offset - inst.imm);
  }

  Reg state_access(size_t offset, uint8_t size, bool is_vector) {
    // More upper halves than this are cleared sooner in pairs, from a vector of zeros.
    constexpr unsigned kMostForZeroRegister = 4;
    const bool stores = ir::info(i_.op).result == '-';
    const Value base = i_.args[stores ? 1 : 0];
    Inst inst = {.opcode = stores ? kStr : kLdr, .size = size};
    set_address(inst, base == ir::kNoValue ? kStateReg : s_.values.use(base), static_cast<int64_t>(offset));
    if (stores && i_.op == Op::kStoreContext && s_[i_.args[0]].uses <= kMostForZeroRegister &&
        ir::vector_constant_of(s_, i_.args[0]) == ir::kAllZeros && !s_.values.is_selected(i_.args[0])) {
      inst = {.opcode = kStp, .n = inst.n, .m = kZeroReg, .a = kZeroReg, .imm = inst.imm};
    } else if (stores) {
      inst.a = s_.values.use(i_.args[0]);
    } else {
      inst.d = is_vector ? s_.code.new_vector() : s_.code.new_gpr();
    }
    return s_.code.emit(inst);
  }

  // Splits constants off an address.
  [[nodiscard]] std::pair<Value, int64_t> base_and_offset() const {
    Value base = i_.args[0];
    uint64_t offset = 0;
    for (; s_[base].op == Op::kAdd && s_[base].size == 8 && s_.values.constant_of(s_[base].args[1]) &&
           s_.values.can_absorb(base, Op::kAdd);
         base = s_[base].args[0]) {
      const uint64_t sum = offset + s_[s_[base].args[1]].imm;
      // The callers' arithmetic on the offset must not overflow.
      if (ir::sign_extend(sum, 62) != static_cast<int64_t>(sum)) break;
      offset = sum;
    }
    return {base, static_cast<int64_t>(offset)};
  }

  [[nodiscard]] bool is_scaled(Value value, unsigned size) const {
    return s_[value].op == Op::kShl && (s_[value].size == 8 || s_[value].width < 32) &&
           s_.values.constant_of(s_[value].args[1]) == std::countr_zero(size) &&
           s_.values.can_absorb(value, Op::kShl);
  }

  [[nodiscard]] bool is_extended(Value value) const {
    const ir::Instruction& field = s_[value];
    return (field.op == Op::kExtract || (field.op == Op::kExtractSigned && field.size == 8)) &&
           field.aux == 0 && field.imm == 32 && s_.values.can_absorb(value, field.op);
  }

  void set_index(Inst& inst, Value index) {
    if (is_scaled(index, inst.size)) {
      inst.amount = std::countr_zero(inst.size);
      index = s_[index].args[0];
    }
    if (is_extended(index)) {
      inst.modifier = s_[index].op == Op::kExtract ? Modifier::kUxtw : Modifier::kSxtw;
      index = s_[index].args[0];
    }
    inst.m = s_.values.use(index);
  }

  // A 32-bit sum with a small term can pass 4 GiB only into the guard there.
  [[nodiscard]] bool need_not_wrap(const ir::Instruction& sum) const {
    const ir::Function& function = s_.values.source();
    const auto [small, large] = std::minmax(s_[sum.args[0]].width, s_[sum.args[1]].width);
    return sum.size == 8 || (function.is_flat_32_bit && function.may_replay && large <= 32 &&
                             small <= std::countr_zero(abi::kWrapGuard));
  }

  void match_address(Inst& inst) {
    const auto [base, offset] = base_and_offset();
    const ir::Instruction& source = s_[base];
    if (source.op == Op::kConstant) {
      // One `movz` is enough where the access can add the low half itself.
      const uint64_t address = source.imm + offset;
      const uint64_t low =
          is_access_offset(static_cast<int64_t>(address & 0xffff), inst.size)  ? address & 0xffff
          : is_access_offset(static_cast<int64_t>(address & 0xfff), inst.size) ? address & 0xfff
                                                                               : 0;
      return set_address(inst, s_.code.constant(address - low), static_cast<int64_t>(low));
    }
    if (offset == 0 && s_.values.can_absorb(base, Op::kAddress)) {
      return set_address(inst, s_.code.page_of(source.imm), static_cast<int64_t>(source.imm & 0xfff));
    }
    if (offset == 0 && source.op == Op::kAdd && need_not_wrap(source) && !s_.values.is_selected(base) &&
        !is_half()) {
      auto [a, b, unused] = source.args;
      if (is_scaled(a, inst.size) || is_extended(a)) std::swap(a, b);
      const bool has_other_scale =
          s_[b].op == Op::kShl && !s_.values.is_selected(b) && !is_scaled(b, inst.size);
      if (!has_other_scale && s_.values.can_absorb(base, Op::kAdd)) {
        inst.n = s_.values.use_not_zero_register(a);
        return set_index(inst, b);
      }
    }
    if (offset != 0 &&
        (is_scaled(base, inst.size) || (!is_access_offset(offset, inst.size) && is_extended(base)))) {
      inst.n = s_.code.constant(offset);
      return set_index(inst, base);
    }
    set_address(inst, s_.values.use(base), offset);
  }

  // For `ldapur` and `stlur`, which reach only 256 bytes either way.
  void match_unscaled_address(Inst& inst) {
    auto [base, offset] = base_and_offset();
    if (const auto known = s_.values.constant_of(base)) {
      inst.imm = static_cast<int64_t>((*known + offset) & 0xff);
      inst.n = s_.code.not_zero_register(s_.code.constant(*known + offset - inst.imm));
      return;
    }
    const bool is_global = s_.values.can_absorb(base, Op::kAddress);
    const Reg reg = is_global ? s_.code.page_of(s_[base].imm) : s_.values.use_not_zero_register(base);
    if (is_global) offset += static_cast<int64_t>(s_[base].imm & 0xfff);
    inst.imm = is_unscaled_offset(offset) ? offset : offset & 0xff;
    const int64_t rest = offset - inst.imm;
    const int64_t pages = rest - (rest % 0x1000);
    inst.n = is_arithmetic_immediate(std::abs(pages))
                 ? s_.code.moved_base(s_.code.moved_base(reg, pages), rest - pages)
                 : s_.code.add_immediate(reg, rest);
  }

  Reg load_acquire() {
    const bool is_signed = i_.op == Op::kLoadSigned;
    const uint8_t extended_size = is_signed ? i_.imm : 0;
    if (s_.code.target().has(FeatureLevel::kV85Ldapur)) {
      Inst inst = {.opcode = is_signed ? kLdapurs : kLdapur, .size = i_.size, .result_size = extended_size};
      match_unscaled_address(inst);
      inst.d = s_.code.new_gpr();
      return fault_point(inst, Order::kAcquire);
    }
    const Opcode opcode = s_.code.target().has(FeatureLevel::kV82) ? kLdapr : kLdar;
    const Reg value = fault_point({.opcode = opcode,
                                   .size = i_.size,
                                   .d = s_.code.new_gpr(),
                                   .n = s_.values.use_not_zero_register(i_.args[0])},
                                  Order::kAcquire);
    if (!is_signed) return value;
    return s_.code.emit({.opcode = kSbfx,
                         .size = extended_size,
                         .d = s_.code.new_gpr(),
                         .n = value,
                         .imm = int64_t{8} * i_.size});
  }

  Reg move_scalar(Opcode opcode, Reg to, Reg from) {
    return s_.code.emit({.opcode = opcode, .size = std::max<uint8_t>(i_.size, 4), .d = to, .n = from});
  }

  Reg load() {
    const bool is_vector = i_.op == Op::kLoadVector;
    const bool is_dependent = is_ordered() && !is_vector && !s_.code.target().hardware_tso() &&
                              is_ordered_by_dependency(s_.values.source(), i_);
    if (acquires_or_releases() && !is_dependent) {
      const Reg value = load_acquire();
      return is_vector ? move_scalar(kVFromGeneral, s_.code.new_vector(), value) : value;
    }
    const bool is_signed = i_.op == Op::kLoadSigned;
    const uint8_t extended_size = is_signed ? i_.imm : 0;
    Inst inst = {.opcode = is_signed ? kLdrs : kLdr, .size = i_.size, .result_size = extended_size};
    match_address(inst);
    inst.d = is_vector ? s_.code.new_vector() : s_.code.new_gpr();
    return fault_point(inst, is_dependent ? Order::kAcquire : order_of_plain_access());
  }

  // See "A GUESS" in loader/abi/unit.h.
  Reg differs() {
    const Reg expected = s_.values.use(i_.args[1]);
    Inst load = {.opcode = kLdr, .size = i_.size, .d = gpr(abi::kScratch1)};
    if (s_.code.target().ordered() && !s_.code.target().hardware_tso()) {
      load.opcode = s_.code.target().has(FeatureLevel::kV82) ? kLdapr : kLdar;
      load.order = Order::kAcquire;
      load.n = s_.values.use_not_zero_register(i_.args[0]);
    } else {
      match_address(load);
    }
    return s_.code.emit({.opcode = kEor, .d = s_.code.new_gpr(), .n = s_.code.emit(load), .m = expected});
  }

  Reg stored_value() {
    const Value value = i_.args[1];
    if (ir::Access(i_.aux) == ir::Access::kReturnAddress)
      return s_.values.copy_into(gpr(abi::kGuestReturnRegister), value);
    const auto known = s_.values.constant_of(value);
    return known && !s_.values.is_selected(value) ? s_.code.constant(*known & ir::low_bits(8 * i_.size))
                                                  : s_.values.use(value);
  }

  Reg store() {
    Inst inst = {.opcode = kStr, .size = i_.size, .a = stored_value()};
    if (!acquires_or_releases()) {
      match_address(inst);
      return fault_point(inst, order_of_plain_access());
    }
    if (i_.op == Op::kStoreVector) inst.a = move_scalar(kVToGeneral, s_.code.new_gpr(), inst.a);
    if (s_.code.target().has(FeatureLevel::kV85)) {
      match_unscaled_address(inst);
    } else {
      inst.n = s_.values.use_not_zero_register(i_.args[0]);
    }
    inst.opcode = inst.imm != 0 ? kStlur : kStlr;
    return fault_point(inst, Order::kRelease);
  }

  void match_pair_address(Inst& inst) {
    const auto [base, offset] = base_and_offset();
    const bool reaches = is_pair_offset(offset, 8);
    inst.n = s_.values.use_not_zero_register(reaches ? base : i_.args[0]);
    inst.imm = reaches ? offset : 0;
  }

  Reg load_indivisibly() {
    Inst inst = {.opcode = kLoadAsPair, .size = i_.size, .d = s_.code.new_vector()};
    if (s_.code.target().has(FeatureLevel::kV85)) {
      match_pair_address(inst);
      return fault_point(inst, Order::kPlain);
    }
    inst.opcode = i_.imm == ir::kAtomicLoad ? kLoadLoop : kLoadUntilStable;
    inst.n = s_.values.use_not_zero_register(i_.args[0]);
    inst.point = s_.state_point(i_);
    inst.order = Order::kAcquire;
    if (inst.opcode == kLoadLoop) inst.m = s_.code.emit({.opcode = kMoveImmediate, .d = s_.code.new_gpr()});
    return s_.code.emit(inst);
  }

  Reg store_indivisibly() {
    Inst inst = {.opcode = kStoreAsPair, .size = i_.size, .a = s_.values.use(i_.args[1])};
    if (s_.code.target().has(FeatureLevel::kV85)) {
      match_pair_address(inst);
    } else {
      inst.opcode = kStoreLoop;
      inst.n = s_.values.use_not_zero_register(i_.args[0]);
      inst.d = s_.code.new_gpr();
    }
    fault_point(inst, inst.opcode == kStoreLoop ? Order::kRelease : Order::kPlain);
    return kNoReg;
  }

  Reg atomic() {
    const bool has_lse = s_.code.target().has(FeatureLevel::kV82);
    Inst inst = {.size = i_.size, .n = s_.values.use_not_zero_register(i_.args[0])};
    if (i_.op == Op::kAtomic) {
      const auto op = ir::AtomicOp(i_.imm);
      inst.opcode = has_lse && op != ir::AtomicOp::kNegate ? kAtomic : kAtomicLoop;
      inst.imm = static_cast<int64_t>(i_.imm);
      inst.m = s_.values.use(i_.args[1]);
      // The host's atomic `and` takes the bits to clear.
      if (op == ir::AtomicOp::kAnd)
        inst.m = s_.code.emit({.opcode = kOrn, .d = s_.code.new_gpr(), .n = kZeroReg, .m = inst.m});
    } else {
      inst.opcode = i_.op == Op::kCompareSwapVector ? kCasPair : has_lse ? kCasal : kCasLoop;
      inst.a = s_.values.use(i_.args[1]);
      inst.m = s_.values.use(i_.args[2]);
    }
    inst.d = inst.opcode == kCasPair ? s_.code.new_vector() : s_.code.new_gpr();
    return fault_point(inst, Order::kLocked);
  }

  Selection& s_;
  const ir::Instruction& i_;
};

}  // namespace

Reg select_memory(Selection& s, const ir::Instruction& instruction) {
  return MemorySelector(s, instruction).select();
}

}  // namespace transom::aarch64
