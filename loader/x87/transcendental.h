// The transcendental instructions. Each is worked out to about 80 bits and then rounded once.
#pragma once

#include "loader/x87/arithmetic.h"
#include "loader/x87/extended.h"

namespace transom::x87 {

// From 2^63 up the circular functions decline their operand.
constexpr bool is_beyond_reduction(Extended angle) {
  return angle.is_normal() && angle.biased_exponent() >= kBias + 63;
}

Extended sine(Context& context, Extended angle);
Extended cosine(Context& context, Extended angle);
ResultPair sine_and_cosine(Context& context, Extended angle);
ResultPair tangent_and_one(Context& context, Extended angle);
// The angle of the point (x, y).
Extended arctangent(Context& context, Extended x, Extended y);

// 2^x - 1, for |x| <= 1.
Extended exp2_minus_one(Context& context, Extended x);
// y * log2(x), and y * log2(x + 1).
Extended scaled_log2(Context& context, Extended x, Extended y);
Extended scaled_log2_of_successor(Context& context, Extended x, Extended y);

}  // namespace transom::x87
