// Arithmetic on more than 64 bits, for the loader and the translator alike.
//
// A Word is a uint64_t, or the translator's Term, which stands for code that computes one. So nothing here
// branches on a Word, and a truth is a Word that is not zero.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::abi {

// What a Word has beside its operators. The counts of these shifts are taken modulo 64.
constexpr uint64_t is_below(uint64_t a, uint64_t b) { return a < b ? 1 : 0; }
constexpr uint64_t choose(uint64_t truth, uint64_t a, uint64_t b) { return truth != 0 ? a : b; }
constexpr uint64_t shift_up(uint64_t a, uint64_t count) { return a << count % 64; }
constexpr uint64_t shift_down(uint64_t a, uint64_t count) { return a >> count % 64; }
constexpr uint64_t count_leading_zeros(uint64_t a) { return std::countl_zero(a); }
constexpr uint64_t high_product(uint64_t a, uint64_t b) {
  return __extension__ static_cast<unsigned __int128>(a) * b >> 64;
}

template <typename Word>
struct Long {
  Word high;
  Word low;
};

template <typename Word>
constexpr Long<Word> shift_long_up(const Long<Word>& a, Word count) {
  return {shift_up(a.high, count) | shift_down(a.low >> 1, ~count), shift_up(a.low, count)};
}

template <typename Word>
struct Division {
  Word quotient;
  Word remainder;
};

// Long division in two 32-bit digits. The divisor's top bit is set, and the quotient fits.
template <typename Word>
constexpr Division<Word> divide_normalized(const Long<Word>& dividend, Word divisor) {
  const Word leading = divisor >> 32;
  const Word trailing = divisor & 0xffff'ffff;
  const auto next_digit = [&](Word remainder, Word brought_down) -> Division<Word> {
    // This estimate is at most two too large.
    const Word digit = remainder / leading;
    const Word available = (remainder - digit * leading) << 32 | brought_down;
    const Word needed = digit * trailing;
    const Word shortfall = needed - available;
    const Word error = choose(is_below(available, needed), is_below(divisor, shortfall) + 1, 0);
    return {digit - error, error * divisor - shortfall};
  };
  const Division<Word> upper = next_digit(dividend.high, dividend.low >> 32);
  const Division<Word> lower = next_digit(upper.remainder, dividend.low & 0xffff'ffff);
  return {upper.quotient << 32 | lower.quotient, lower.remainder};
}

// The divisor is greater than the dividend's upper half.
template <typename Word>
constexpr Division<Word> divide_long(const Long<Word>& dividend, Word divisor) {
  const Word shift = count_leading_zeros(divisor);
  const Division<Word> scaled = divide_normalized(shift_long_up(dividend, shift), shift_up(divisor, shift));
  return {scaled.quotient, shift_down(scaled.remainder, shift)};
}

// The rest works on x87 significands, whose top bit is set unless they are zero. So is that of a result.
template <typename Word>
struct Unrounded {
  Long<Word> significand;  // what does not fit leaves its mark in the lowest bits
  Word shift;              // to take from the exponent that each function names
  Word step;               // what rounding to the nearest of 64 bits adds to the high word
};

template <typename Word>
constexpr Word step_to_nearest(const Long<Word>& exact) {
  const Word odd_breaks_tie = exact.low | (exact.high & 1);
  // Over a half: the top bit, and another.
  return (odd_breaks_tie & (odd_breaks_tie - 1)) >> 63;
}

template <typename Word>
constexpr Unrounded<Word> unrounded(const Long<Word>& significand, Word shift) {
  return {significand, shift, step_to_nearest(significand)};
}

// The exponent is one more than the sum of the two.
template <typename Word>
constexpr Unrounded<Word> multiply_significands(Word a, Word b) {
  const Word high = high_product(a, b);
  const Word low = a * b;
  const Word zeros = count_leading_zeros(high);
  return unrounded<Word>({shift_up(high, zeros) | (zeros & low >> 63), shift_up(low, zeros)}, zeros);
}

// The divisor is not zero. The exponent is the difference of the two.
template <typename Word>
constexpr Unrounded<Word> divide_significands(Word a, Word b) {
  const Word is_below_one = is_below(a, b);
  // The first bit of the quotient is known to be 1, unless all are zero.
  const Word rest = choose(is_below_one, a << 1, a) - b;
  const auto [fraction, remainder] = divide_normalized<Word>({choose(a, rest, 0), 0}, b);
  // A tie cannot occur.
  return {{(a & uint64_t{1} << 63) | fraction >> 1, fraction << 63 | is_below(0, remainder)},
          is_below_one,
          fraction & 1};
}

// The sum, or the difference if `subtracts` is all ones and not zero. The exponent of the number of smaller
// magnitude is less by `distance`. The result's is one more than the larger's.
template <typename Word>
constexpr Unrounded<Word> add_significands(Word larger, Word smaller, Word distance, Word subtracts) {
  // Both move down a bit, to leave room for a carry.
  const Word count = choose(is_below(distance, 128), distance, ~uint64_t{0});
  const Word kept = shift_down(smaller >> 1, count);
  const Word lost = shift_up(smaller, ~count);
  const Word is_near = is_below(count, 64);
  const Long<Word> term = {choose(is_near, kept, 0), choose(is_near, lost, kept | is_below(0, lost))};

  // A difference is the complement of a sum: x - y = ~(~x + y).
  const Word partial = (subtracts ^ larger << 63) + term.low;
  const Word low = partial ^ subtracts;
  const Word high = ((subtracts ^ larger >> 1) + term.high + is_below(partial, term.low)) ^ subtracts;

  const Long<Word> top = {choose(high, high, low), choose(high, low, 0)};
  const Word zeros = count_leading_zeros(top.high);
  return unrounded(shift_long_up(top, zeros), zeros + (count_leading_zeros(high) & 64));
}

}  // namespace transom::abi
