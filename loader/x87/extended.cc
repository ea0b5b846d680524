#include "loader/x87/extended.h"

namespace transom::x87 {

std::optional<Extended> propagate_nan(Context& context, Extended a, Extended b) {
  if (a.is_unsupported() || b.is_unsupported()) return context.invalid();
  if (!a.is_nan() && !b.is_nan()) return std::nullopt;
  if (a.is_signalling() || b.is_signalling()) context.raised |= abi::kX87Invalid;
  // Of two, the greater significand wins, so quiet beats signalling; then the positive one.
  const bool b_wins =
      !a.is_nan() ||
      (b.is_nan() && (b.significand > a.significand || (b.significand == a.significand && a.negative())));
  const Extended chosen = b_wins ? b : a;
  return Extended{chosen.significand | kQuietBit, chosen.head};
}

}  // namespace transom::x87
