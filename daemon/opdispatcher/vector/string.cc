// SSE4.2's string comparisons. The first operand is a set, some ranges or a needle; the second is the text.
#include "daemon/opdispatcher/vector/vectors.h"
#include "loader/abi/vector_constants.h"

namespace transom::opdispatcher::vector {
namespace {

enum Variety : uint8_t { kExplicitLengths = 1, kGivesMask = 2 };

enum Control : uint8_t {
  kWords = 1 << 0,
  kSigned = 1 << 1,
  kNegated = 1 << 4,
  kOnlyValid = 1 << 5,    // of the negation
  kLastOrLanes = 1 << 6,  // the last match for an index; whole lanes for a mask
};

struct String {
  Value characters;
  Value length;
  Value valid;  // a mask of the lanes below the length
};

class Comparison {
 public:
  explicit Comparison(Vectors& v)
      : v_(v),
        d_(v.d),
        size_(has(kWords) ? 2 : 1),
        count_(kVectorBytes / size_),
        pattern_(read(0, abi::kRax)),
        text_(read(1, abi::kRdx)) {}

  void finish() {
    Value matches = aggregate();
    if (has(kNegated)) matches = has(kOnlyValid) ? op(kVXor, {matches, text_.valid}) : v_.complement(matches);
    const Value bits = v_.mask_bits(size_, {matches});
    if ((v_.row.options & kGivesMask) != 0) {
      Operand xmm0 = d_.operand(0);
      xmm0.number = 0;
      v_.write(xmm0, {has(kLastOrLanes) ? matches : v_.emit(kVectorFromInteger, 4, {bits})});
    } else {
      d_.set_gpr(abi::kRcx, 4, has(kLastOrLanes) ? last_set(bits) : first_set(bits));
    }
    const Value one = d_.constant(1);
    d_.store_flags(ir::kParity | ir::kAdjust, d_.emit(kParityFlags, 4, {one, one}));
    d_.store_flag(ir::kOverflow, d_.bit_and(4, bits, one));
    d_.store_flag(ir::kSign, d_.compare(Condition::kBelow, 4, pattern_.length, d_.constant(count_)));
    d_.store_flag(ir::kZero, d_.compare(Condition::kBelow, 4, text_.length, d_.constant(count_)));
    d_.store_flag(ir::kCarry, d_.compare(Condition::kNotEqual, 4, bits, d_.constant(0)));
  }

 private:
  [[nodiscard]] bool has(Control control) const { return (v_.immediate() & control) != 0; }
  Value op(Op which, std::array<Value, 3> args) { return v_.emit(which, size_, args); }
  Value lane(Value value, unsigned index) { return v_.broadcast(size_, value, index); }

  // Both give the number of lanes if no bit is set.
  Value first_set(Value bits) {
    const Value marked = d_.bit_or(4, bits, d_.constant(1U << count_));
    return d_.emit(kLeadingZeros, 4, {d_.emit(kReverseBits, 4, {marked})});
  }
  Value last_set(Value bits) {
    return d_.select(4, bits, d_.bit_xor(4, d_.emit(kLeadingZeros, 4, {bits}), d_.constant(31)),
                     d_.constant(count_));
  }

  Value explicit_length(abi::Gpr where) {
    const Value given = d_.sign_extend(d_.gpr(where), d_.instruction().operand_size == 8 ? 8 : 4);
    const Value sign = d_.sar(8, given, d_.constant(63));
    const Value magnitude = d_.sub(8, d_.bit_xor(8, given, sign), sign);
    const Value limit = d_.constant(count_);
    return d_.select(8, d_.compare(Condition::kBelow, 8, magnitude, limit), magnitude, limit);
  }

  String read(unsigned operand, abi::Gpr length_register) {
    const Value characters = v_.read(d_.operand(operand));
    const Value length = (v_.row.options & kExplicitLengths) != 0
                             ? explicit_length(length_register)
                             : first_set(v_.mask_bits(size_, {op(kVEqual, {characters, v_.zero()})}));
    const Value bytes = d_.shl(4, length, d_.constant(size_ - 1));
    const Value limit = v_.broadcast(1, v_.emit(kVectorFromInteger, 4, {bytes}));
    return {characters, length, v_.emit(kVAbove, 1, {limit, v_.constant(abi::kByteNumbers)})};
  }

  Value aggregate() {
    switch (v_.immediate() >> 2 & 3) {
      case 0: return in_set();
      case 1: return in_ranges();
      case 2: return same_in_place();
      default: return starts_of_needle();
    }
  }

  Value in_set() {
    // Lanes past the end repeat the first.
    const Value set = op(kVSelect, {pattern_.valid, pattern_.characters, lane(pattern_.characters, 0)});
    Value found = v_.zero();
    for (unsigned i = 0; i < count_; ++i)
      found = op(kVOr, {found, op(kVEqual, {text_.characters, lane(set, i)})});
    return op(kVAnd, {found, op(kVAnd, {text_.valid, lane(pattern_.valid, 0)})});
  }

  Value in_ranges() {
    const Op greater = has(kSigned) ? kVGreater : kVAbove;
    Value found = v_.zero();
    for (unsigned i = 0; i < count_; i += 2) {
      const Value outside = op(kVOr, {op(greater, {lane(pattern_.characters, i), text_.characters}),
                                      op(greater, {text_.characters, lane(pattern_.characters, i + 1)})});
      found = op(kVOr, {found, op(kVAndNot, {lane(pattern_.valid, i + 1), outside})});
    }
    return op(kVAnd, {found, text_.valid});
  }

  Value same_in_place() {
    const Value same = op(kVAnd, {op(kVEqual, {pattern_.characters, text_.characters}), text_.valid});
    return op(kVSelect, {pattern_.valid, same, v_.complement(text_.valid)});
  }

  // The part of the needle that lies past the end of the register counts as found.
  Value starts_of_needle() {
    const Value zero = v_.zero();
    Value failed = zero;
    for (unsigned i = 0; i < count_; ++i) {
      const Value same =
          op(kVAnd, {op(kVEqual, {text_.characters, lane(pattern_.characters, i)}), text_.valid});
      failed = op(kVOr, {failed, v_.window({op(kVAndNot, {lane(pattern_.valid, i), same}), zero}, i * size_)});
    }
    return v_.complement(failed);
  }

  Vectors& v_;
  Dispatcher& d_;
  unsigned size_;
  unsigned count_;
  String pattern_;
  String text_;
};

void compare_strings(Vectors& v) { Comparison(v).finish(); }

constexpr Row kRows[] = {
    {BOTH(PCMPISTRI), compare_strings},
    {BOTH(PCMPISTRM), compare_strings, 0, kNop, kGivesMask},
    {BOTH(PCMPESTRI), compare_strings, 0, kNop, kExplicitLengths},
    {BOTH(PCMPESTRM), compare_strings, 0, kNop, kExplicitLengths | kGivesMask},
};

}  // namespace

std::span<const Row> string_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
