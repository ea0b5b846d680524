// Conversions between floating-point formats, and to and from integers.
#include "daemon/opdispatcher/two_ways.h"
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

using ir::kScalar;
using ir::kTruncate;

constexpr auto kCurrentRounding = static_cast<uint64_t>(ir::Rounding::kCurrent);

void scalar_from_integer(Vectors& v) {
  const Value converted = v.emit(kFloatFromInteger, v.size, {v.d.read(v.second())}, 0, v.second().size);
  v.write_scalar(converted, v.size);
}

void scalar_to_integer(Vectors& v) {
  const Value source = v.read(v.d.operand(1));
  const Value converted = v.emit(kFloatToInteger, v.size, {source}, v.row.options, v.destination().size);
  v.conclude();
  v.d.write(0, converted);
}

void resize_scalar(Vectors& v) {
  const Value converted = v.emit(v.row.op, v.size, {v.read(v.second())}, kScalar, kCurrentRounding);
  v.write_scalar(converted, v.row.op == kFloatWiden ? 8 : 4);
}

void widen(Vectors& v) {
  const Value source = v.read(v.d.operand(1));
  v.write(v.each_half([&](unsigned half) { return v(kFloatWiden, {source}, half * ir::kUpper); }));
}

void doubles_from_integers(Vectors& v) {
  const Value source = v.read(v.d.operand(1));
  v.write(v.each_half([&](unsigned half) {
    return v.emit(kFloatFromLanes, 8, {v.emit(kVWidenSigned, 4, {source}, half * ir::kUpper)});
  }));
}

// The row's op makes 64 bits of each half.
Value narrowed(Vectors& v, Pair source, unsigned options, uint64_t rounding) {
  const Pair parts =
      v.each_half([&](unsigned half) { return v.emit(v.row.op, v.size, {source[half]}, options, rounding); });
  return v.halves() == 2 ? v.zip(8, parts) : parts[0];
}

void narrow(Vectors& v) {
  v.write({narrowed(v, v.read_halves(v.d.operand(1)), v.row.options, kCurrentRounding)});
}

void narrow_to_halves(Vectors& v) {
  Dispatcher& d = v.d;
  // A store that faults must leave MXCSR's flags as they were, so it is tried before the conversion sets them.
  if (v.destination().is_memory()) v.write({v.read(v.destination())});
  const uint64_t rounding = (v.immediate() & 4) != 0 ? kCurrentRounding : v.immediate() & 3;
  const Pair source = v.read_halves(d.operand(1));
  const auto convert = [&] { v.write({narrowed(v, source, 0, rounding)}); };
  if (!d.is_slow_path()) return convert();

  // No run can hold a store, so this makes its own attempt. The host flushes no half, and so does not report a
  // tiny one that is exact, which traps if underflow is unmasked.
  const Value attempt = narrowed(v, source, ir::kUnchecked, rounding);
  const Value events = d.emit(kFloatEvents, 8, {}, 1);
  const Value unmasked = d.bit_not(4, d.load_state(4, offsetof(abi::ThreadState, mxcsr)));
  const Value traps = d.bit_and(4, unmasked, d.constant(abi::kMxcsrUnderflow << abi::kMxcsrMaskShift));
  finish_either_way(d, d.bit_or(4, events, traps), convert, [&] { v.write({attempt}); });
}

void two_singles_from_integers(Vectors& v) { v.write_scalar(v(kFloatFromLanes, {v.read(v.second())}), 8); }

void two_singles_to_integers(Vectors& v) {
  v.write({v(kFloatToLanes, {v.keep_low(8, v.read(v.second()))}, v.row.options)});
}

constexpr Row kRows[] = {
    {BOTH(CVTSI2SS), scalar_from_integer, 4},
    {BOTH(CVTSI2SD), scalar_from_integer, 8},
    {BOTH(CVTSS2SI), scalar_to_integer, 4},
    {BOTH(CVTSD2SI), scalar_to_integer, 8},
    {BOTH(CVTTSS2SI), scalar_to_integer, 4, kNop, kTruncate},
    {BOTH(CVTTSD2SI), scalar_to_integer, 8, kNop, kTruncate},

    {BOTH(CVTSS2SD), resize_scalar, 4, kFloatWiden},
    {BOTH(CVTSD2SS), resize_scalar, 8, kFloatNarrow},
    {BOTH(CVTPS2PD), widen, 4},
    {BOTH(CVTPD2PS), narrow, 8, kFloatNarrow},
    {ONLY(VCVTPH2PS), widen, 2},
    {ONLY(VCVTPS2PH), narrow_to_halves, 4, kFloatNarrow},

    {BOTH(CVTDQ2PS), unary<op_of_one>, 4, kFloatFromLanes},
    {BOTH(CVTPS2DQ), unary<op_of_one>, 4, kFloatToLanes},
    {BOTH(CVTTPS2DQ), unary<op_of_one>, 4, kFloatToLanes, kTruncate},
    {BOTH(CVTDQ2PD), doubles_from_integers},
    {BOTH(CVTPD2DQ), narrow, 8, kFloatToLanes},
    {BOTH(CVTTPD2DQ), narrow, 8, kFloatToLanes, kTruncate},

    {ONLY(CVTPI2PS), two_singles_from_integers, 4},
    {ONLY(CVTPS2PI), two_singles_to_integers, 4},
    {ONLY(CVTTPS2PI), two_singles_to_integers, 4, kNop, kTruncate},
    {ONLY(CVTPI2PD), doubles_from_integers},
    {ONLY(CVTPD2PI), narrow, 8, kFloatToLanes},
    {ONLY(CVTTPD2PI), narrow, 8, kFloatToLanes, kTruncate},
};

}  // namespace

std::span<const Row> conversion_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
