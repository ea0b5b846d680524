#include "backends/aarch64/immediates.h"

#include <bit>

#include "aarch64/assembler-aarch64.h"

namespace transom::aarch64 {

bool is_logical_immediate(uint64_t number, unsigned size) {
  return vixl::aarch64::Assembler::IsImmLogical(size == 4 ? number & 0xffffffff : number, 8 * size);
}

bool is_long_constant(uint64_t number) {
  const auto is_one_half = [](uint64_t bits) {
    return bits == 0 || bits >> (std::countr_zero(bits) & ~15) <= 0xffff;
  };
  const unsigned size = number >> 32 == 0 ? 4 : 8;
  return !is_one_half(number) && !is_one_half(size == 4 ? number ^ 0xffffffff : ~number) &&
         !is_logical_immediate(number, size);
}

}  // namespace transom::aarch64
