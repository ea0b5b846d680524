// Integer arithmetic, logic, comparisons and shifts.
#include <algorithm>

#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

Value bitwise(Vectors& v, Value a, Value b) { return v.emit(v.row.op, kVectorBytes, {a, b}); }
Value and_not(Vectors& v, Value a, Value b) { return v.emit(kVAndNot, kVectorBytes, {b, a}); }

Value apply_sign(Vectors& v, Value a, Value b) {
  const Value at_least = v(kVMaxSigned, {b, v.ones()});
  return v(kVMul, {a, v(kVMinSigned, {at_least, v.splat(v.size, 1)})});
}

// An MMX register has only the low ones.
Pair wide_products(Vectors& v, Value a, Value b) {
  const Value low = v(v.row.op, {a, b});
  return {low, v.is_mmx() ? low : v(v.row.op, {a, b}, ir::kUpper)};
}

Value multiply_high(Vectors& v, Value a, Value b) { return v.unzip(2, wide_products(v, a, b), 1); }

Value multiply_high_rounded(Vectors& v, Value a, Value b) {
  const auto [low, high] = wide_products(v, a, b);
  return v.emit(kVPackRounded, 4, {low, v.is_mmx() ? v.zero() : high}, 15);
}

Value multiply_add_words(Vectors& v, Value a, Value b) {
  const auto [low, high] = wide_products(v, a, b);
  return v.emit(kVAddPairs, 4, {low, high});
}

// Unsigned bytes by signed ones.
Value multiply_add_bytes(Vectors& v, Value a, Value b) {
  const Value even = v(kVMul, {v(kVAnd, {a, v.splat(2, 0xff)}), v(kVSar, {v(kVShl, {b}, 8)}, 8)});
  const Value odd = v(kVMul, {v(kVShr, {a}, 8), v(kVSar, {b}, 8)});
  return v(kVAddSaturateSigned, {even, odd});
}

Value pack(Vectors& v, Value a, Value b) { return v(v.row.op, {a, v.is_mmx() ? v.zero() : b}); }

Value multiply_even(Vectors& v, Value a, Value b) {
  return v(v.row.op, {v.unzip(4, {a, a}, 0), v.unzip(4, {b, b}, 0)});
}

Value sum_of_distances(Vectors& v, Value a, Value b) {
  Value sums = v(kVDistance, {a, b});
  for (const unsigned size : {1, 2, 4}) sums = v.emit(kVAddPairsWide, size, {sums});
  return sums;
}

Value sliding_sums_of_distances(Vectors& v, Value a, Value b) {
  const unsigned control = v.immediate() >> 3 * v.half();
  Value sums = v.zero();
  for (unsigned i = 0; i < 4; ++i) {
    const Value distances =
        v(kVDistance, {v.window({a, a}, (control & 4) + i), v.broadcast(1, b, 4 * (control & 3) + i)});
    sums = v.emit(kVAdd, 2, {sums, v(kVWiden, {distances})});
  }
  return sums;
}

// With its position below each word, the least of all is the answer, the wrong way round.
Value minimum_and_position(Vectors& v, Value a, Value /*b*/) {
  const Value positions = v.constant({0x0003'0002'0001'0000, 0x0007'0006'0005'0004});
  const Value lesser = v.emit(kVMin, 4, {v.zip(2, {positions, a}, 0), v.zip(2, {positions, a}, 1)});
  return v.shuffle(2, {v.emit(kVMinAcross, 4, {lesser})}, [](unsigned i) { return i ^ 1; });
}

// A count for VShift that does what the row's op would do with each lane of `counts`, however large.
Value signed_counts(Vectors& v, unsigned size, Value counts) {
  const unsigned spare_bits = 8 * size - 7;
  const Value limited = v.emit(kVShr, size, {v.emit(kVShlSaturate, size, {counts}, spare_bits)}, spare_bits);
  return v.row.op == kVShl ? limited : v.emit(kVSub, size, {v.zero(), limited});
}

Value shift_by_signed(Vectors& v, Value a, Value counts) {
  return v(v.row.op == kVSar ? kVShiftSigned : kVShift, {a, counts});
}

Value shift_each(Vectors& v, Value a, Value counts) {
  return shift_by_signed(v, a, signed_counts(v, v.size, counts));
}

Value shift_by_immediate(Vectors& v, Value a, Value /*b*/) {
  const unsigned count = std::min<unsigned>(v.immediate(), 8 * v.size - 1);
  if (count == 0) return a;
  return count < v.immediate() && v.row.op != kVSar ? v.zero() : v(v.row.op, {a}, count);
}

void shift(Vectors& v) {
  const Pair a = v.read_halves(v.first());
  if (v.second().is_immediate()) return v.apply(shift_by_immediate, a, a);
  const Value counts = v.broadcast(1, signed_counts(v, 8, v.read(v.second())));
  v.apply(shift_by_signed, a, {counts, counts});
}

constexpr auto kSimple = binary<op_of_two>;
constexpr auto kBitwise = binary<bitwise>;

constexpr Row kRows[] = {
    {BOTH(PAND), kBitwise, 8, kVAnd},
    {BOTH(ANDPS), kBitwise, 8, kVAnd},
    {BOTH(ANDPD), kBitwise, 8, kVAnd},
    {BOTH(POR), kBitwise, 8, kVOr},
    {BOTH(ORPS), kBitwise, 8, kVOr},
    {BOTH(ORPD), kBitwise, 8, kVOr},
    {BOTH(PXOR), kBitwise, 8, kVXor},
    {BOTH(XORPS), kBitwise, 8, kVXor},
    {BOTH(XORPD), kBitwise, 8, kVXor},
    {BOTH(PANDN), binary<and_not>, 8},
    {BOTH(ANDNPS), binary<and_not>, 8},
    {BOTH(ANDNPD), binary<and_not>, 8},

    {BOTH(PADDB), kSimple, 1, kVAdd},
    {BOTH(PADDW), kSimple, 2, kVAdd},
    {BOTH(PADDD), kSimple, 4, kVAdd},
    {BOTH(PADDQ), kSimple, 8, kVAdd},
    {BOTH(PADDSB), kSimple, 1, kVAddSaturateSigned},
    {BOTH(PADDSW), kSimple, 2, kVAddSaturateSigned},
    {BOTH(PADDUSB), kSimple, 1, kVAddSaturate},
    {BOTH(PADDUSW), kSimple, 2, kVAddSaturate},
    {BOTH(PSUBB), kSimple, 1, kVSub},
    {BOTH(PSUBW), kSimple, 2, kVSub},
    {BOTH(PSUBD), kSimple, 4, kVSub},
    {BOTH(PSUBQ), kSimple, 8, kVSub},
    {BOTH(PSUBSB), kSimple, 1, kVSubSaturateSigned},
    {BOTH(PSUBSW), kSimple, 2, kVSubSaturateSigned},
    {BOTH(PSUBUSB), kSimple, 1, kVSubSaturate},
    {BOTH(PSUBUSW), kSimple, 2, kVSubSaturate},
    {BOTH(PAVGB), kSimple, 1, kVAverage},
    {BOTH(PAVGW), kSimple, 2, kVAverage},
    {BOTH(PMINUB), kSimple, 1, kVMin},
    {BOTH(PMINUW), kSimple, 2, kVMin},
    {BOTH(PMINUD), kSimple, 4, kVMin},
    {BOTH(PMINSB), kSimple, 1, kVMinSigned},
    {BOTH(PMINSW), kSimple, 2, kVMinSigned},
    {BOTH(PMINSD), kSimple, 4, kVMinSigned},
    {BOTH(PMAXUB), kSimple, 1, kVMax},
    {BOTH(PMAXUW), kSimple, 2, kVMax},
    {BOTH(PMAXUD), kSimple, 4, kVMax},
    {BOTH(PMAXSB), kSimple, 1, kVMaxSigned},
    {BOTH(PMAXSW), kSimple, 2, kVMaxSigned},
    {BOTH(PMAXSD), kSimple, 4, kVMaxSigned},
    {BOTH(PCMPEQB), kSimple, 1, kVEqual},
    {BOTH(PCMPEQW), kSimple, 2, kVEqual},
    {BOTH(PCMPEQD), kSimple, 4, kVEqual},
    {BOTH(PCMPEQQ), kSimple, 8, kVEqual},
    {BOTH(PCMPGTB), kSimple, 1, kVGreater},
    {BOTH(PCMPGTW), kSimple, 2, kVGreater},
    {BOTH(PCMPGTD), kSimple, 4, kVGreater},
    {BOTH(PCMPGTQ), kSimple, 8, kVGreater},
    {BOTH(PMULLW), kSimple, 2, kVMul},
    {BOTH(PMULLD), kSimple, 4, kVMul},
    {BOTH(PABSB), unary<op_of_one>, 1, kVAbs},
    {BOTH(PABSW), unary<op_of_one>, 2, kVAbs},
    {BOTH(PABSD), unary<op_of_one>, 4, kVAbs},
    {BOTH(PSIGNB), binary<apply_sign>, 1},
    {BOTH(PSIGNW), binary<apply_sign>, 2},
    {BOTH(PSIGND), binary<apply_sign>, 4},

    {BOTH(PSLLW), shift, 2, kVShl},
    {BOTH(PSLLD), shift, 4, kVShl},
    {BOTH(PSLLQ), shift, 8, kVShl},
    {BOTH(PSRLW), shift, 2, kVShr},
    {BOTH(PSRLD), shift, 4, kVShr},
    {BOTH(PSRLQ), shift, 8, kVShr},
    {BOTH(PSRAW), shift, 2, kVSar},
    {BOTH(PSRAD), shift, 4, kVSar},
    {ONLY(VPSLLVD), binary<shift_each>, 4, kVShl},
    {ONLY(VPSLLVQ), binary<shift_each>, 8, kVShl},
    {ONLY(VPSRLVD), binary<shift_each>, 4, kVShr},
    {ONLY(VPSRLVQ), binary<shift_each>, 8, kVShr},
    {ONLY(VPSRAVD), binary<shift_each>, 4, kVSar},

    {BOTH(PMULHW), binary<multiply_high>, 2, kVMulWideSigned},
    {BOTH(PMULHUW), binary<multiply_high>, 2, kVMulWide},
    {BOTH(PMULHRSW), binary<multiply_high_rounded>, 2, kVMulWideSigned},
    {BOTH(PMULDQ), binary<multiply_even>, 4, kVMulWideSigned},
    {BOTH(PMULUDQ), binary<multiply_even>, 4, kVMulWide},
    {BOTH(PMADDWD), binary<multiply_add_words>, 2, kVMulWideSigned},
    {BOTH(PMADDUBSW), binary<multiply_add_bytes>, 2},
    {BOTH(PSADBW), binary<sum_of_distances>, 1},
    {BOTH(MPSADBW), binary<sliding_sums_of_distances>, 1},
    {BOTH(PHMINPOSUW), unary<minimum_and_position>, 2},

    {BOTH(PHADDW), packing<op_of_two>, 2, kVAddPairs},
    {BOTH(PHADDD), packing<op_of_two>, 4, kVAddPairs},
    {BOTH(PHADDSW), packing<op_of_neighbours>, 2, kVAddSaturateSigned},
    {BOTH(PHSUBW), packing<op_of_neighbours>, 2, kVSub},
    {BOTH(PHSUBD), packing<op_of_neighbours>, 4, kVSub},
    {BOTH(PHSUBSW), packing<op_of_neighbours>, 2, kVSubSaturateSigned},
    {BOTH(PACKSSWB), packing<pack>, 2, kVPackSigned},
    {BOTH(PACKSSDW), packing<pack>, 4, kVPackSigned},
    {BOTH(PACKUSWB), packing<pack>, 2, kVPack},
    {BOTH(PACKUSDW), packing<pack>, 4, kVPack},
};

}  // namespace

std::span<const Row> integer_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
