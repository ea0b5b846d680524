#include <doctest/doctest.h>

#include <array>
#include <cstring>
#include <random>
#include <string>

#include "loader/abi/guest_processor.h"
#include "loader/abi/helpers.h"
#include "loader/base/wide_divide.h"

namespace transom::helpers {
namespace {

__extension__ using Int128 = __int128;

// Runs of ones and zeros, where the digit estimates of long division go wrong.
uint64_t awkward(std::mt19937_64& random) {
  const uint64_t bits = random() % 2 ? random() : UINT64_MAX << random() % 64;
  const uint64_t shortened = bits >> random() % 2 * (random() % 64);
  return (random() % 2 ? shortened : ~shortened) + random() % 3;
}

std::array<uint32_t, 4> ask(uint32_t leaf, uint32_t subleaf = 0) {
  abi::ThreadState state;
  state.operands[0] = {leaf, subleaf};
  cpuid(state, 0);
  return {static_cast<uint32_t>(state.operands[0].low), static_cast<uint32_t>(state.operands[0].high),
          static_cast<uint32_t>(state.operands[1].low), static_cast<uint32_t>(state.operands[1].high)};
}

TEST_CASE("divide agrees with 128-bit arithmetic, and reports a quotient that does not fit") {
  std::mt19937_64 random(1);
  abi::ThreadState state;
  for (int i = 0; i < 200'000; ++i) {
    const bool is_signed = i % 2 != 0;
    const Uint128 dividend = join(awkward(random), awkward(random));
    const uint64_t divisor = awkward(random);
    state.operands[0] = {low_half(dividend), high_half(dividend)};
    state.operands[1].low = divisor;
    divide(state, is_signed);

    bool fits = divisor != 0 && !(is_signed && dividend == Uint128{1} << 127);
    Uint128 quotient = 0;
    if (fits) {
      quotient = is_signed ? static_cast<Int128>(dividend) / static_cast<int64_t>(divisor) : dividend / divisor;
      fits = high_half(quotient + (is_signed ? uint64_t{1} << 63 : 0)) == 0;
    }
    REQUIRE(state.operands[1].low == !fits);
    if (!fits) continue;
    REQUIRE(state.operands[0].low == low_half(quotient));
    REQUIRE(state.operands[0].high == low_half(dividend) - low_half(quotient) * divisor);
  }
}

TEST_CASE("cpuid spells the vendor and the name") {
  const auto vendor = ask(0);
  CHECK(vendor[1] == 0x6874'7541);
  CHECK(vendor[3] == 0x6974'6e65);
  CHECK(vendor[2] == 0x444d'4163);
  const std::array parts = {ask(0x8000'0002), ask(0x8000'0003), ask(0x8000'0004)};
  CHECK(std::string(reinterpret_cast<const char*>(parts.data())) == abi::kProcessorName);
}

TEST_CASE("has_subleaves names just the leaves that look at the subleaf") {
  for (uint32_t i = 0; i < 0x80; ++i) {
    const uint32_t leaf = i % 2 * 0x8000'0000 + i / 2;
    CHECK(abi::has_subleaves(leaf) == (ask(leaf, 0) != ask(leaf, 1)));
  }
}

TEST_CASE("both descriptions of the caches give the same sizes") {
  const auto kib = [](uint32_t subleaf) {
    const auto cache = ask(0x8000'001d, subleaf);
    return ((cache[1] >> 22) + 1) * ((cache[1] & 0xfff) + 1) * (cache[2] + 1) / 1024;
  };
  CHECK(kib(0) == ask(0x8000'0005)[2] >> 24);
  CHECK(kib(2) == ask(0x8000'0006)[2] >> 16);
  CHECK(kib(3) == (ask(0x8000'0006)[3] >> 18) * 512);
  CHECK(ask(0x8000'001d, 4)[0] == 0);
}

}  // namespace
}  // namespace transom::helpers
