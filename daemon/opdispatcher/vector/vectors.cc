#include "daemon/opdispatcher/vector/vectors.h"

#include <algorithm>
#include <utility>

#include "daemon/opdispatcher/x87/unit.h"
#include "loader/abi/vector_constants.h"

namespace transom::opdispatcher::vector {

bool Vectors::needs_alignment(const Operand& memory) const {
  if (memory.size < kVectorBytes) return false;
  switch (row.legacy) {
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVAPD:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_MOVNTPS:
    case ZYDIS_MNEMONIC_MOVNTPD:
    case ZYDIS_MNEMONIC_MOVNTDQ:
    case ZYDIS_MNEMONIC_MOVNTDQA: return true;
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_LDDQU:
    case ZYDIS_MNEMONIC_PCMPESTRI:
    case ZYDIS_MNEMONIC_PCMPESTRM:
    case ZYDIS_MNEMONIC_PCMPISTRI:
    case ZYDIS_MNEMONIC_PCMPISTRM:
    // Intel's processors do want these aligned.
    case ZYDIS_MNEMONIC_SHA1MSG1:
    case ZYDIS_MNEMONIC_SHA1MSG2:
    case ZYDIS_MNEMONIC_SHA1NEXTE:
    case ZYDIS_MNEMONIC_SHA1RNDS4:
    case ZYDIS_MNEMONIC_SHA256MSG1:
    case ZYDIS_MNEMONIC_SHA256MSG2:
    case ZYDIS_MNEMONIC_SHA256RNDS2: return false;
    default: return !d.instruction().vex;
  }
}

ir::VectorAccess Vectors::access_to(const Operand& memory) const {
  if (memory.size > kVectorBytes) return ir::kHalfOperand;
  if (row.legacy == ZYDIS_MNEMONIC_MOVSS || row.legacy == ZYDIS_MNEMONIC_MOVSD) return ir::kScalarOperand;
  return needs_alignment(memory) ? aligned_access : ir::kOperand;
}

Value Vectors::address_of_half(const Operand& memory, unsigned half) {
  Value address = d.address_of(memory);
  const int64_t distance = int64_t{kVectorBytes} * half;
  const bool is_fixed = d[address].op == kAddress || d[address].op == kConstant;
  if (needs_alignment(memory) && !(is_fixed && d[address].imm % memory.size == 0)) {
    // Neighbouring operands can share the check of their base.
    const bool has_offset = d[address].op == kAdd && d[d[address].args[1]].op == kConstant;
    const auto offset = static_cast<int64_t>(has_offset ? d[d[address].args[1]].imm : 0);
    const int64_t odd = offset & (memory.size - 1);
    if (probe_ == kNoValue)
      probe_ = d.emit(kAligned, 8, {d.offset(has_offset ? d[address].args[0] : address, odd)}, memory.size);
    return d.offset(probe_, static_cast<int64_t>(static_cast<uint64_t>(offset - odd) + distance));
  }
  return half != 0 && d[address].op == kAddress ? d.guest_address(d[address].imm + distance)
                                                : d.offset(address, distance);
}

void Vectors::conclude() {
  if (!std::exchange(may_raise_, false) || !d.is_slow_path()) return;
  if (mmx_) enter_mmx();
  d.trap_if(d.emit(kFloatConclude, 8), abi::Trap::kSimdException);
}

void Vectors::begin_mmx() {
  if (!d.mmx.begin_instruction()) x87_status_ = x87::wait(d);
}

void Vectors::enter_mmx() {
  if (x87_status_ == kNoValue) return;
  d.store_state(2, x87::kStatus,
                d.bit_and(4, std::exchange(x87_status_, kNoValue), d.constant(~uint32_t{abi::kX87Top})));
  d.store_state(1, x87::kInUse, d.constant(0xff));
}

Vectors::Vectors(Dispatcher& dispatcher, const Row& row) : d(dispatcher), row(row), size(row.size) {
  for (unsigned i = 0; i < d.instruction().operand_count; ++i) {
    const Operand& operand = d.operand(i);
    mmx_ |= operand.kind == OperandKind::kMmx;
    if (operand.wide || operand.size == 2 * kVectorBytes) halves_ = 2;
  }
}

Value Vectors::read(const Operand& source, unsigned half) {
  if (source.is_memory()) {
    return emit(kLoadVector, std::min<unsigned>(source.size, kVectorBytes), {address_of_half(source, half)}, 0,
                access_to(source));
  }
  if (source.kind == OperandKind::kMmx) {
    const bool keeps_low = destination().kind == OperandKind::kMmx || destination().is_memory();
    return keeps_low ? d.mmx.read_low(source.number) : d.mmx.read(source.number);
  }
  return half == 0 ? xmm(source.number) : d.load_context(ir::upper_slot(source.number));
}

Pair Vectors::read_halves(const Operand& source) {
  // Both halves fault or neither does. Loaded last, the low one can go straight to its register.
  if (source.is_memory() && source.size > kVectorBytes && needs_alignment(source) && d.may_replay()) {
    const Value high = read(source, 1);
    d.replay_on_fault(high);
    return {read(source, 0), high};
  }
  return each_half([&](unsigned half) { return read(source, half); });
}

void Vectors::write(const Operand& target, Pair value) {
  conclude();
  if (target.is_memory()) {
    for (unsigned half = 0; half * kVectorBytes < target.size; ++half) {
      emit(kStoreVector, std::min<unsigned>(target.size, kVectorBytes),
           {address_of_half(target, half), value[half]}, 0, access_to(target));
    }
  } else if (target.kind == OperandKind::kMmx) {
    d.mmx.write(target.number, value[0]);
  } else {
    d.store_context(ir::vector_slot(target.number), value[0]);
    if (d.instruction().vex) d.store_context(ir::upper_slot(target.number), target.wide ? value[1] : zero());
  }
}

void Vectors::write_scalar(Value value, unsigned bytes, Value rest) {
  write({shuffle({rest, value}, ir::merge_pattern(bytes))});
}

void Vectors::set_flags_if_zero(Value for_zero, Value for_carry) {
  const Value one = d.constant(1);
  d.set_other_compare_flags(one);
  d.store_flags(ir::kZero, emit(kSubFlags, 8, {for_zero, d.constant(0)}));
  d.store_flags(ir::kCarry, emit(kSubFlags, 8, {for_carry, one}));
}

void Vectors::apply(Kernel kernel, Pair a, Pair b) {
  write(each_half([&](unsigned half) { return kernel(*this, a[half], b[half]); }));
}

Value Vectors::constant(ir::Halves halves) {
  const Value low = d.constant(halves[0]);
  return emit(kVectorConstant, kVectorBytes, {low, halves[1] == halves[0] ? low : d.constant(halves[1])});
}

Value Vectors::splat(unsigned lane_size, uint64_t lane) {
  return constant({ir::repeat(lane_size, lane), ir::repeat(lane_size, lane)});
}

Value Vectors::mask_bits(unsigned lane_size, Pair mask) {
  const bool wide = mask[1] != kNoValue;
  if (wide && lane_size > 1) return mask_bits(lane_size / 2, {unzip(lane_size / 2, mask, 0)});
  const Value weights = constant(abi::lane_weights(lane_size));
  Value bits = emit(kVAnd, kVectorBytes, {mask[0], weights});
  if (lane_size > 1) return emit(kExtractLane, 2, {emit(kVAddAcross, lane_size, {bits})});
  bits = emit(kVAddPairs, 1, {bits, wide ? emit(kVAnd, kVectorBytes, {mask[1], weights}) : bits});
  bits = emit(kVAddPairs, 1, {bits, bits});
  return emit(kExtractLane, wide ? 4 : 2, {emit(kVAddPairs, 1, {bits, bits})});
}

Value Vectors::shuffle(Pair sources, const ir::Bytes& pattern) {
  const auto [low, high] = ir::halves_of(pattern);
  return emit(kShuffle, 1, {d.constant(high), sources[0], sources[1]}, 0, low);
}

Value Vectors::broadcast(unsigned lane_size, Value value, unsigned lane) {
  return shuffle(lane_size, {value}, [&](unsigned) { return lane; });
}

Value Vectors::unzip(unsigned lane_size, Pair sources, unsigned odd) {
  return shuffle(lane_size, sources, [&](unsigned i) { return 2 * i + odd; });
}

Value Vectors::zip(unsigned lane_size, Pair sources, unsigned upper) {
  const unsigned count = kVectorBytes / lane_size;
  return shuffle(lane_size, sources, [&](unsigned i) { return i % 2 * count + (upper * count + i) / 2; });
}

Value Vectors::window(Pair sources, unsigned first_byte) {
  return shuffle(1, sources, [&](unsigned i) { return first_byte + i; });
}

Value Vectors::blend(unsigned lane_size, Pair sources, unsigned choice) {
  return shuffle(lane_size, sources,
                 [&](unsigned i) { return i + (choice >> i & 1) * kVectorBytes / lane_size; });
}

void unary_form(Vectors& v, Kernel kernel) {
  const Pair source = v.read_halves(v.d.operand(1));
  v.apply(kernel, source, source);
}

void binary_form(Vectors& v, Kernel kernel) {
  const Pair b = v.read_halves(v.second());
  v.apply(kernel, v.first().is_same_register(v.second()) ? b : v.read_halves(v.first()), b);
}

void packing_form(Vectors& v, Kernel kernel) {
  if (!v.is_mmx()) return binary_form(v, kernel);
  const Value both = v.zip(8, {v.read(v.first()), v.read(v.second())});
  v.apply(kernel, {both}, {both});
}

void scalar_form(Vectors& v, Kernel kernel) {
  const Value b = v.read(v.second());
  const Value a = v.read(v.first());
  v.write_scalar(kernel(v, a, b), v.size, a);
}

Value op_of_neighbours(Vectors& v, Value a, Value b) {
  return v(v.row.op, {v.unzip(v.size, {a, b}, 0), v.unzip(v.size, {a, b}, 1)}, v.row.options);
}

}  // namespace transom::opdispatcher::vector
