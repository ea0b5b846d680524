// Shuffles, permutations and blends.
#include <algorithm>

#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

Value unpack_low(Vectors& v, Value a, Value b) { return v.zip(v.size, {a, b}); }

Value unpack_high(Vectors& v, Value a, Value b) {
  return v.is_mmx() ? v.broadcast(8, v.zip(v.size, {a, b}), 1) : v.zip(v.size, {a, b}, 1);
}

// Which lane the immediate picks for lane i: one of four, or of two for the largest lanes.
unsigned picked(const Vectors& v, unsigned i) {
  return v.size == 8 ? v.immediate() >> (2 * v.half() + i) & 1 : v.immediate() >> 2 * i & 3;
}

// The four lanes from the row's options up are shuffled, and any others stay.
Value permute(Vectors& v, Value a, Value /*b*/) {
  const unsigned first = v.row.options;
  return v.shuffle(v.size, {a}, [&](unsigned i) { return i - first < 4 ? first + picked(v, i - first) : i; });
}

// The high half is dropped. Most permutes treat it like the low one, but a broadcast fills it from there.
Value permute_mmx(Vectors& v, Value a, Value /*b*/) {
  const bool broadcasts = v.immediate() == picked(v, 0) * 0x55;
  return v.shuffle(v.size, {a}, [&](unsigned i) { return picked(v, i % 4) + (broadcasts ? 0 : i & 4); });
}

Value shuffle_two(Vectors& v, Value a, Value b) {
  return v.shuffle(v.size, {a, b},
                   [&](unsigned i) { return (2 * i < v.lanes() ? 0 : v.lanes()) + picked(v, i); });
}

Value duplicate(Vectors& v, Value a, Value /*b*/) {
  return v.shuffle(v.size, {a}, [&](unsigned i) { return (i & ~1U) + v.row.options; });
}

Value shuffle_bytes(Vectors& v, Value a, Value b) {
  return v(kLookup, {a, v(kVAnd, {b, v.splat(1, 0x80 | (v.lanes() - 1))})});
}

Value shift_bytes_down(Vectors& v, Value value, unsigned count) {
  return v.window({value, v.zero()}, std::min(count, kVectorBytes));
}

Value align(Vectors& v, Value a, Value b) {
  const unsigned count = v.immediate();
  if (v.is_mmx()) return shift_bytes_down(v, v.zip(8, {b, a}), count);
  return count < kVectorBytes ? v.window({b, a}, count) : shift_bytes_down(v, a, count - kVectorBytes);
}

void shift_bytes_right(Vectors& v) {
  v.write(
      v.each_half([&](unsigned half) { return shift_bytes_down(v, v.read(v.first(), half), v.immediate()); }));
}

void shift_bytes_left(Vectors& v) {
  const unsigned kept = kVectorBytes - std::min<unsigned>(v.immediate(), kVectorBytes);
  v.write(v.each_half([&](unsigned half) { return v.window({v.zero(), v.read(v.first(), half)}, kept); }));
}

Value blend(Vectors& v, Value a, Value b) {
  return v.blend(v.size, {a, b}, v.immediate() >> v.half() * v.lanes() % 8);
}

Value blend_by_signs(Vectors& v, Value a, Value b) {
  const Value signs = v.d.instruction().vex ? v.read(v.d.operand(3), v.half()) : v.xmm(0);
  return v(kVSelect, {v.sign_mask(v.size, signs), b, a});
}

// The numbers of the bytes of the 32-bit lanes that `indices` number, modulo `count`.
Value byte_indices(Vectors& v, Value indices, unsigned count) {
  const Value lanes = v(kVAnd, {indices, v.splat(4, count - 1)});
  return v(kVAdd, {v(kVMul, {lanes, v.splat(1, 4)}), v.splat(4, 0x0302'0100)});
}

Value permute_by_indices(Vectors& v, Value a, Value b) {
  if (v.size == 4) return v(kLookup, {a, byte_indices(v, b, 4)});
  return v(kVSelect, {v.sign_mask(8, v(kVShl, {b}, 62)), v.broadcast(8, a, 1), v.broadcast(8, a, 0)});
}

void permute_within_halves(Vectors& v) {
  v.second().is_immediate() ? unary_form(v, permute) : binary_form(v, permute_by_indices);
}

void permute_all_by_indices(Vectors& v) {
  const Pair table = v.read_halves(v.second());
  v.write(v.each_half([&](unsigned half) {
    const Value indices = byte_indices(v, v.read(v.first(), half), 8);
    return v(kVOr, {v(kLookup, {table[0], indices}),
                    v(kLookup, {table[1], v(kVXor, {indices, v.splat(1, kVectorBytes)})})});
  }));
}

void permute_quarters(Vectors& v) {
  const Pair source = v.read_halves(v.d.operand(1));
  v.write(v.each_half([&](unsigned half) {
    return v.shuffle(8, source, [&](unsigned i) { return v.immediate() >> (4 * half + 2 * i) & 3; });
  }));
}

void permute_halves(Vectors& v) {
  const std::array sources = {v.read_halves(v.first()), v.read_halves(v.second())};
  v.write(v.each_half([&](unsigned half) {
    const unsigned control = v.immediate() >> 4 * half;
    return (control & 8) != 0 ? v.zero() : sources[control >> 1 & 1][control & 1];
  }));
}

constexpr Row kRows[] = {
    {BOTH(PUNPCKLBW), binary<unpack_low>, 1},
    {BOTH(PUNPCKLWD), binary<unpack_low>, 2},
    {BOTH(PUNPCKLDQ), binary<unpack_low>, 4},
    {BOTH(PUNPCKLQDQ), binary<unpack_low>, 8},
    {BOTH(UNPCKLPS), binary<unpack_low>, 4},
    {BOTH(UNPCKLPD), binary<unpack_low>, 8},
    {BOTH(PUNPCKHBW), binary<unpack_high>, 1},
    {BOTH(PUNPCKHWD), binary<unpack_high>, 2},
    {BOTH(PUNPCKHDQ), binary<unpack_high>, 4},
    {BOTH(PUNPCKHQDQ), binary<unpack_high>, 8},
    {BOTH(UNPCKHPS), binary<unpack_high>, 4},
    {BOTH(UNPCKHPD), binary<unpack_high>, 8},

    {ONLY(PSHUFW), unary<permute_mmx>, 2},
    {BOTH(PSHUFLW), unary<permute>, 2},
    {BOTH(PSHUFHW), unary<permute>, 2, kNop, 4},
    {BOTH(PSHUFD), unary<permute>, 4},
    {BOTH(SHUFPS), binary<shuffle_two>, 4},
    {BOTH(SHUFPD), binary<shuffle_two>, 8},
    {BOTH(MOVSLDUP), unary<duplicate>, 4},
    {BOTH(MOVSHDUP), unary<duplicate>, 4, kNop, 1},
    {BOTH(MOVDDUP), unary<duplicate>, 8},
    {BOTH(PSHUFB), binary<shuffle_bytes>, 1},
    {BOTH(PALIGNR), binary<align>},
    {BOTH(PSRLDQ), shift_bytes_right},
    {BOTH(PSLLDQ), shift_bytes_left},

    {BOTH(PBLENDW), binary<blend>, 2},
    {ONLY(VPBLENDD), binary<blend>, 4},
    {BOTH(BLENDPS), binary<blend>, 4},
    {BOTH(BLENDPD), binary<blend>, 8},
    {BOTH(PBLENDVB), binary<blend_by_signs>, 1},
    {BOTH(BLENDVPS), binary<blend_by_signs>, 4},
    {BOTH(BLENDVPD), binary<blend_by_signs>, 8},

    {ONLY(VPERMILPS), permute_within_halves, 4},
    {ONLY(VPERMILPD), permute_within_halves, 8},
    {ONLY(VPERMD), permute_all_by_indices, 4},
    {ONLY(VPERMPS), permute_all_by_indices, 4},
    {ONLY(VPERMQ), permute_quarters},
    {ONLY(VPERMPD), permute_quarters},
    {ONLY(VPERM2F128), permute_halves},
    {ONLY(VPERM2I128), permute_halves},
};

}  // namespace

std::span<const Row> shuffle_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
