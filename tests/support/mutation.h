// Seeded damage to valid input, for fuzzing parsers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>
#include <span>
#include <vector>

namespace transom::test {

class Mutator {
 public:
  // TRANSOM_FUZZ_SCALE multiplies the rounds of every such test.
  static size_t rounds(size_t usual) {
    const char* scale = std::getenv("TRANSOM_FUZZ_SCALE");
    return usual * (scale != nullptr ? std::strtoul(scale, nullptr, 10) : 1);
  }

  uint64_t below(uint64_t limit) { return random_() % limit; }

  // The result is exactly as large as its allocation, so that a sanitizer sees any read past it.
  std::vector<uint8_t> mutate(std::span<const uint8_t> original) {
    constexpr std::array<uint64_t, 8> kEdges = {0, 1, 0x7f, 0xffff, 0x7fff'ffff, 1ULL << 32, 1ULL << 63, ~0ULL};
    const size_t size = below(16) == 0 ? 1 + below(original.size()) : original.size();
    std::vector<uint8_t> bytes(original.begin(), original.begin() + static_cast<ptrdiff_t>(size));
    for (uint64_t edits = 1 + below(6); edits > 0; --edits) {
      // Padding is most of a small file, so look for a byte that means something.
      size_t offset = below(size);
      for (int tries = 0; tries < 8 && bytes[offset] == 0; ++tries) offset = below(size);
      const size_t width = size_t{1} << below(4);
      offset -= offset % width;
      const uint64_t value = below(2) == 0 ? kEdges[below(kEdges.size())] : random_() >> below(64);
      std::memcpy(&bytes[offset], &value, std::min(width, size - offset));
    }
    return bytes;
  }

 private:
  std::mt19937_64 random_{1};
};

}  // namespace transom::test
