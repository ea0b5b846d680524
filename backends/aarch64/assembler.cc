#include "backends/aarch64/assembler.h"

#include <bit>

#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {

void Assembler::link(uint32_t from, uint32_t to) {
  uint32_t& word = word_at(from);
  const bool is_unconditional = (word & 0x7c000000) == 0x14000000;
  const bool tests_bit = (word & 0x7e000000) == 0x36000000;
  const unsigned bits = is_unconditional ? 26 : tests_bit ? 14 : 19;
  const int64_t distance = (int64_t{to} - from) / 4;
  out_of_reach_ |= ir::sign_extend(distance, bits) != distance;
  word |= (distance & ir::low_bits(bits)) << (is_unconditional ? 0 : 5);
}

uint32_t Assembler::extend_reach() {
  const uint32_t branch = offset() - 4;
  if (!far_) return branch;
  // The opposite condition skips an unconditional branch.
  uint32_t& word = word_at(branch);
  word ^= (word >> 24) == 0x54 ? 1 : 1 << 24;
  link(branch, branch + 8);
  b(int64_t{0});
  return branch + 4;
}

void Assembler::branch_to(uint32_t to) {
  b(int64_t{0});
  link(offset() - 4, to);
}

void Assembler::cold_path(const std::function<void()>& branch, std::function<void()> path) {
  branch();
  const uint32_t from = extend_reach();
  cold_paths_.push_back({from, offset(), std::move(path)});
}

void Assembler::move(Reg destination, uint64_t number) {
  const unsigned size = number >> 32 == 0 ? 4 : 8;
  const vx::Register reg = general(destination, size);
  const auto half = [&](unsigned i) { return number >> (16 * i) & 0xffff; };
  int zeros = 0;
  int ones = 0;
  for (unsigned i = 0; i < size / 2; ++i) {
    zeros += static_cast<int>(half(i) == 0);
    ones += static_cast<int>(half(i) == 0xffff);
  }
  if (std::max(zeros, ones) + 1 < static_cast<int>(size / 2) && is_logical_immediate(number, size)) {
    return orr(reg, general(kZeroReg, size), number);
  }
  const uint64_t background = ones > zeros ? 0xffff : 0;
  bool is_first = true;
  for (unsigned i = size / 2; i-- > 0;) {
    if (half(i) == background && (i > 0 || !is_first)) continue;
    const int shift = static_cast<int>(16 * i);
    if (!is_first) {
      movk(reg, half(i), shift);
    } else if (background == 0) {
      movz(reg, half(i), shift);
    } else {
      movn(reg, half(i) ^ 0xffff, shift);
    }
    is_first = false;
  }
}

}  // namespace transom::aarch64
