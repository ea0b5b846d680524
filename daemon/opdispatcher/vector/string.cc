// SSE4.2's string comparisons. The first operand is a set, some ranges or a needle; the second is the text.
#include "daemon/opdispatcher/two_ways.h"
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

enum Aggregation : uint8_t { kInSet, kInRanges, kSameInPlace, kNeedle };

Aggregation aggregation_of(const Vectors& v) { return Aggregation(v.immediate() >> 2 & 3); }

struct String {
  Value characters;
  Value length;
  Value valid;  // a mask of the lanes below the length
};

struct Findings {
  Value first_matches;
  Value pattern_ends;
  Value text_ends;
  Value any_matches;  // as a carry flag
};

void set_flags(Dispatcher& d, const Findings& findings) {
  const Value one = d.constant(1);
  d.store_flags(ir::kParity | ir::kAdjust, d.emit(kParityFlags, 4, {one, one}));
  d.store_flags(ir::kCarry, findings.any_matches);
  d.store_flag(ir::kOverflow, findings.first_matches);
  d.store_flag(ir::kSign, findings.pattern_ends);
  d.store_flag(ir::kZero, findings.text_ends);
}

class Comparison {
 public:
  Comparison(Vectors& v, Value pattern, Value text)
      : v_(v),
        d_(v.d),
        size_(has(kWords) ? 2 : 1),
        count_(kVectorBytes / size_),
        pattern_(measure(pattern, abi::kRax)),
        text_(measure(text, abi::kRdx)) {}

  // Most patterns are short, and their other lanes need no look.
  void emit() {
    constexpr unsigned kShort = 4;
    if (aggregation_of(v_) == kSameInPlace) return finish(count_);
    finish_either_way(
        d_, d_.compare(Condition::kAbove, 4, pattern_.length, d_.constant(kShort)), [&] { finish(count_); },
        [&] { finish(kShort); });
  }

 private:
  void finish(unsigned pattern_lanes) {
    Value matches = aggregate(pattern_lanes);
    if (has(kNegated)) matches = has(kOnlyValid) ? op(kVXor, {matches, text_.valid}) : v_.complement(matches);
    const Value bits = v_.mask_bits(size_, {matches});
    if ((v_.row.options & kGivesMask) != 0) {
      Operand xmm0 = d_.operand(0);
      xmm0.number = 0;
      v_.write(xmm0, {has(kLastOrLanes) ? matches : v_.emit(kVectorFromInteger, 4, {bits})});
    } else {
      d_.set_gpr(abi::kRcx, 4, has(kLastOrLanes) ? last_set(bits) : first_set(bits));
    }
    set_flags(d_, {.first_matches = d_.bit_and(4, bits, d_.constant(1)),
                   .pattern_ends = d_.compare(Condition::kBelow, 4, pattern_.length, d_.constant(count_)),
                   .text_ends = d_.compare(Condition::kBelow, 4, text_.length, d_.constant(count_)),
                   .any_matches = d_.emit(kSubFlags, 4, {d_.constant(0), bits})});
  }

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

  String measure(Value characters, abi::Gpr length_register) {
    const Value length = (v_.row.options & kExplicitLengths) != 0
                             ? explicit_length(length_register)
                             : first_set(v_.mask_bits(size_, {op(kVEqual, {characters, v_.zero()})}));
    const Value bytes = d_.shl(4, length, d_.constant(size_ - 1));
    const Value limit = v_.broadcast(1, v_.emit(kVectorFromInteger, 4, {bytes}));
    return {characters, length, v_.emit(kVAbove, 1, {limit, v_.constant(abi::kByteNumbers)})};
  }

  Value aggregate(unsigned pattern_lanes) {
    switch (aggregation_of(v_)) {
      case kInSet: return in_set(pattern_lanes);
      case kInRanges: return in_ranges(pattern_lanes);
      case kSameInPlace: return same_in_place();
      default: return starts_of_needle(pattern_lanes);
    }
  }

  Value in_set(unsigned pattern_lanes) {
    // Lanes past the end repeat the first.
    const Value set = op(kVSelect, {pattern_.valid, pattern_.characters, lane(pattern_.characters, 0)});
    Value found = v_.zero();
    for (unsigned i = 0; i < pattern_lanes; ++i)
      found = op(kVOr, {found, op(kVEqual, {text_.characters, lane(set, i)})});
    return op(kVAnd, {found, op(kVAnd, {text_.valid, lane(pattern_.valid, 0)})});
  }

  Value in_ranges(unsigned pattern_lanes) {
    const Op greater = has(kSigned) ? kVGreater : kVAbove;
    Value found = v_.zero();
    for (unsigned i = 0; i < pattern_lanes; i += 2) {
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
  Value starts_of_needle(unsigned pattern_lanes) {
    const Value zero = v_.zero();
    Value failed = zero;
    for (unsigned i = 0; i < pattern_lanes; ++i) {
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

// What strspn, strcspn and strpbrk ask.
void find_in_set(Vectors& v, Value set, Value text) {
  using enum ir::SetSearch;
  Dispatcher& d = v.d;
  const ir::SetSearch search = (v.immediate() & kNegated) == 0     ? kMember
                               : (v.immediate() & kOnlyValid) != 0 ? kOther
                                                                   : kOtherOrEnd;
  const Value index = v.emit(kFindInSet, 1, {text, set}, static_cast<unsigned>(search));
  const auto ends = [&](Value string) {
    const Value least = v.emit(kExtractLane, 4, {v.emit(kVMinAcross, 1, {string})});
    return d.compare(Condition::kEqual, 4, least, d.constant(0));
  };
  d.set_gpr(abi::kRcx, 8, index);
  set_flags(d, {.first_matches = d.compare(Condition::kEqual, 4, index, d.constant(0)),
                .pattern_ends = ends(set),
                .text_ends = ends(text),
                .any_matches = d.emit(kSubFlags, 4, {index, d.constant(kVectorBytes)})});
}

void compare_strings(Vectors& v) {
  const Value pattern = v.read(v.d.operand(0));
  const Value text = v.read(v.d.operand(1));
  const auto in_general = [&] { Comparison(v, pattern, text).emit(); };
  if (v.row.options != 0 || aggregation_of(v) != kInSet || (v.immediate() & (kWords | kLastOrLanes)) != 0)
    return in_general();
  with_sve2_or_without(v.d, [&] { find_in_set(v, pattern, text); }, in_general);
}

constexpr Row kRows[] = {
    {BOTH(PCMPISTRI), compare_strings},
    {BOTH(PCMPISTRM), compare_strings, 0, kNop, kGivesMask},
    {BOTH(PCMPESTRI), compare_strings, 0, kNop, kExplicitLengths},
    {BOTH(PCMPESTRM), compare_strings, 0, kNop, kExplicitLengths | kGivesMask},
};

}  // namespace

std::span<const Row> string_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
