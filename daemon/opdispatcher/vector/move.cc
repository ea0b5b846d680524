// Moves of whole registers, of halves and of single lanes.
#include <algorithm>

#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

// Whether a loaded register goes on to the general registers, directly or through the stack. That is what
// compilers make of a 16-byte atomic load.
bool becomes_integer(const Operand& loaded, std::span<const frontend::Instruction> following) {
  constexpr size_t kReach = 8;  // instructions
  const Operand* spill = nullptr;
  for (const frontend::Instruction& next : following.first(std::min(kReach, following.size()))) {
    const Operand& target = next.operands[0];
    const Operand& source = next.operands[1];
    const bool is_integer = target.kind == OperandKind::kGpr && target.size == 8;
    if (source.is_same_register(loaded)) {
      if (is_integer) return true;
      if (target.is_memory() && (target.number == abi::kRsp || target.number == abi::kRbp)) spill = &target;
    } else if (spill == nullptr && target.is_same_register(loaded)) {
      return false;
    } else if (spill != nullptr && is_integer && source.is_memory() && source.number == spill->number &&
               next.mnemonic != ZYDIS_MNEMONIC_LEA &&
               (source.value == spill->value || source.value == spill->value + 8)) {
      return true;
    }
  }
  return false;
}

// A processor with AVX makes the aligned moves of 16 bytes atomic.
void move(Vectors& v) {
  const Operand& source = v.d.operand(1);
  if (v.d.variant().ordering != abi::Ordering::kSolo) {
    const bool is_atomic_load =
        source.is_memory() && v.d.may_replay() && becomes_integer(v.destination(), v.d.following());
    v.aligned_access = is_atomic_load ? ir::kAtomicLoad : ir::kIndivisible;
  }
  const Pair value = v.read_halves(source);
  if (source.is_memory() && v.d[value[0]].imm == ir::kAtomicLoad) v.d.replay_on_fault(value[0]);
  v.write(value);
}

// movd and movq: the rest of a vector destination is cleared.
void move_low(Vectors& v) {
  const Operand& source = v.d.operand(1);
  if (source.kind == OperandKind::kGpr) return v.write({v(kVectorFromInteger, {v.d.read(source)})});
  const Value value = v.read(source);
  if (v.destination().kind == OperandKind::kGpr) return v.d.write(0, v(kExtractLane, {value}));
  const bool has_more = v.destination().kind == OperandKind::kVector && !source.is_memory();
  v.write({has_more ? v.keep_low(v.size, value) : value});
}

void merge_low(Vectors& v) {
  if (v.destination().is_memory()) return move_low(v);
  v.write_scalar(v.read(v.second()), v.size);
}

void move_scalar(Vectors& v) { v.d.operand(1).is_memory() ? move_low(v) : merge_low(v); }

void move_high(Vectors& v) {
  if (v.destination().is_memory()) return v.write({v.broadcast(8, v.read(v.d.operand(1)), 1)});
  v.write({v.zip(8, {v.read(v.first()), v.read(v.second())})});
}

Value high_to_low(Vectors& v, Value a, Value b) { return v.zip(8, {b, a}, 1); }

void extract_lane(Vectors& v) {
  v.d.write(0, v(kExtractLane, {v.read(v.d.operand(1))}, v.immediate() % v.lanes()));
}

void insert_lane(Vectors& v) {
  v.write({v(kInsertLane, {v.read(v.first()), v.d.read(v.second())}, v.immediate() % v.lanes())});
}

Value insert_and_clear(Vectors& v, Value a, Value b) {
  const unsigned from = v.second().is_memory() ? 0 : v.immediate() >> 6;
  const unsigned to = v.immediate() >> 4 & 3;
  const Value inserted = v.shuffle(4, {a, b}, [&](unsigned i) { return i == to ? 4 + from : i; });
  return v.blend(4, {inserted, v.zero()}, v.immediate());
}

// The bits of a register's low half that an SSE4A instruction names. A length of 0 means 64.
struct BitField {
  Value mask;
  Value position;
};

// In its last two operands, or else in two bytes of one lane of its source.
BitField bit_field(Vectors& v, unsigned lane) {
  Dispatcher& d = v.d;
  const unsigned count = d.instruction().operand_count;
  const auto byte = [&](unsigned index) {
    return count > 2 ? d.constant(d.operand(count - 2 + index).value)
                     : v.emit(kExtractLane, 1, {v.read(d.operand(1))}, 8 * lane + index);
  };
  const Value mask = d.shr(8, d.constant(~uint64_t{0}), d.sub(8, d.constant(0), byte(0)));
  return {mask, byte(1)};
}

void extract_bits(Vectors& v) {
  const auto [mask, position] = bit_field(v, 0);
  const Value low = v(kExtractLane, {v.read(v.destination())});
  v.write({v(kVectorFromInteger, {v.d.bit_and(8, v.d.shr(8, low, position), mask)})});
}

void insert_bits(Vectors& v) {
  Dispatcher& d = v.d;
  const auto [mask, position] = bit_field(v, 1);
  const Value low = v(kExtractLane, {v.read(v.destination())});
  const Value changed = d.bit_xor(8, low, d.shl(8, v(kExtractLane, {v.read(d.operand(1))}), position));
  v.write({v(kVectorFromInteger, {d.bit_xor(8, low, d.bit_and(8, changed, d.shl(8, mask, position)))})});
}

void extract_half(Vectors& v) { v.write({v.read(v.d.operand(1), v.immediate() & 1)}); }

void insert_half(Vectors& v) {
  v.write(v.each_half([&](unsigned half) {
    return half == (v.immediate() & 1U) ? v.read(v.second()) : v.read(v.first(), half);
  }));
}

void broadcast(Vectors& v) {
  const Value value = v.broadcast(v.size, v.read(v.d.operand(1)));
  v.write({value, value});
}

// From lanes of the row's size to those of its options.
void extend(Vectors& v) {
  Value value = v.read(v.d.operand(1));
  unsigned size = v.size;
  for (; 2 * size < v.row.options; size *= 2) value = v.emit(v.row.op, size, {value});
  v.write(v.each_half([&](unsigned half) { return v.emit(v.row.op, size, {value}, half * ir::kUpper); }));
}

void clear_upper_halves(Vectors& v) {
  const Value zero = v.zero();
  for (unsigned i = 0; i < v.d.register_count(); ++i) v.d.store_context(ir::upper_slot(i), zero);
}

void clear_all(Vectors& v) {
  clear_upper_halves(v);
  for (unsigned i = 0; i < v.d.register_count(); ++i) v.d.store_context(ir::vector_slot(i), v.zero());
}

constexpr Row kRows[] = {
    {BOTH(MOVAPS), move},
    {BOTH(MOVAPD), move},
    {BOTH(MOVUPS), move},
    {BOTH(MOVUPD), move},
    {BOTH(MOVDQA), move},
    {BOTH(MOVDQU), move},
    {BOTH(LDDQU), move},
    {BOTH(MOVNTPS), move},
    {BOTH(MOVNTPD), move},
    {BOTH(MOVNTDQ), move},
    {BOTH(MOVNTDQA), move},
    {ONLY(MOVNTQ), move},
    {ONLY(MOVQ2DQ), move},
    {ONLY(MOVDQ2Q), move},

    {BOTH(MOVD), move_low, 4},
    {BOTH(MOVQ), move_low, 8},
    {BOTH(MOVSS), move_scalar, 4},
    {BOTH(MOVSD), move_scalar, 8},
    {ONLY(MOVNTSS), move_low, 4},
    {ONLY(MOVNTSD), move_low, 8},
    {BOTH(MOVLPS), merge_low, 8},
    {BOTH(MOVLPD), merge_low, 8},
    {BOTH(MOVHPS), move_high},
    {BOTH(MOVHPD), move_high},
    {BOTH(MOVLHPS), move_high},
    {BOTH(MOVHLPS), binary<high_to_low>},

    {BOTH(PEXTRB), extract_lane, 1},
    {BOTH(PEXTRW), extract_lane, 2},
    {BOTH(PEXTRD), extract_lane, 4},
    {BOTH(PEXTRQ), extract_lane, 8},
    {BOTH(EXTRACTPS), extract_lane, 4},
    {BOTH(PINSRB), insert_lane, 1},
    {BOTH(PINSRW), insert_lane, 2},
    {BOTH(PINSRD), insert_lane, 4},
    {BOTH(PINSRQ), insert_lane, 8},
    {BOTH(INSERTPS), binary<insert_and_clear>},
    {ONLY(EXTRQ), extract_bits, 8},
    {ONLY(INSERTQ), insert_bits, 8},
    {ONLY(VEXTRACTF128), extract_half},
    {ONLY(VEXTRACTI128), extract_half},
    {ONLY(VINSERTF128), insert_half},
    {ONLY(VINSERTI128), insert_half},

    {ONLY(VPBROADCASTB), broadcast, 1},
    {ONLY(VPBROADCASTW), broadcast, 2},
    {ONLY(VPBROADCASTD), broadcast, 4},
    {ONLY(VPBROADCASTQ), broadcast, 8},
    {ONLY(VBROADCASTSS), broadcast, 4},
    {ONLY(VBROADCASTSD), broadcast, 8},
    {ONLY(VBROADCASTF128), broadcast, 16},
    {ONLY(VBROADCASTI128), broadcast, 16},

    {BOTH(PMOVZXBW), extend, 1, kVWiden, 2},
    {BOTH(PMOVZXBD), extend, 1, kVWiden, 4},
    {BOTH(PMOVZXBQ), extend, 1, kVWiden, 8},
    {BOTH(PMOVZXWD), extend, 2, kVWiden, 4},
    {BOTH(PMOVZXWQ), extend, 2, kVWiden, 8},
    {BOTH(PMOVZXDQ), extend, 4, kVWiden, 8},
    {BOTH(PMOVSXBW), extend, 1, kVWidenSigned, 2},
    {BOTH(PMOVSXBD), extend, 1, kVWidenSigned, 4},
    {BOTH(PMOVSXBQ), extend, 1, kVWidenSigned, 8},
    {BOTH(PMOVSXWD), extend, 2, kVWidenSigned, 4},
    {BOTH(PMOVSXWQ), extend, 2, kVWidenSigned, 8},
    {BOTH(PMOVSXDQ), extend, 4, kVWidenSigned, 8},

    {ONLY(VZEROUPPER), clear_upper_halves},
    {ONLY(VZEROALL), clear_all},
};

}  // namespace

std::span<const Row> move_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
