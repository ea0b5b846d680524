#include "backends/aarch64/vector/permutes.h"

#include <algorithm>
#include <span>
#include <utility>

namespace transom::aarch64 {
namespace {

using ir::kVectorBytes;
using enum Opcode;

// Those that are common or cheap come first.
template <typename Add>
constexpr void list_permutes(Add add) {
  for (const unsigned size : {8, 4, 2, 1}) {
    const unsigned count = kVectorBytes / size;
    const auto permute = [&](Opcode opcode, Permute::Operands operands, unsigned amount, auto pick,
                             unsigned from = 0) {
      add(Permute{opcode, operands, static_cast<uint8_t>(size), static_cast<uint8_t>(amount),
                  static_cast<uint8_t>(from), ir::lane_pattern(size, pick)});
    };
    for (unsigned lane = 0; lane < count; ++lane) {
      permute(kVMoveLane, Permute::kOneAndZeros, lane, [&](unsigned i) { return i == 0 ? lane : count; });
      permute(kVDup, Permute::kOne, lane, [&](unsigned) { return lane; });
    }
    for (const unsigned second : {0, 1}) {
      const auto zip = [&](unsigned i) { return i % 2 * count + (second * count + i) / 2; };
      if (size < 8) permute(second ? kVUxtl2 : kVUxtl, Permute::kOneAndZeros, 0, zip);
      permute(second ? kVZip2 : kVZip1, Permute::kTwo, 0, zip);
      if (size == 8) continue;
      permute(second ? kVUzp2 : kVUzp1, Permute::kTwo, 0, [&](unsigned i) { return 2 * i + second; });
      permute(second ? kVTrn2 : kVTrn1, Permute::kTwo, 0,
              [&](unsigned i) { return i % 2 * count + (i & ~1U) + second; });
    }
    for (unsigned first = 1; first < count; first += 2) {
      permute(kVExt, Permute::kTwo, first * size, [&](unsigned i) { return first + i; });
    }
    for (const auto& [opcode, group] : {std::pair{kVRev16, 2U}, {kVRev32, 4U}, {kVRev64, 8U}}) {
      const unsigned flipped = group / size - 1;
      if (group > size) permute(opcode, Permute::kOne, 0, [&](unsigned i) { return i ^ flipped; });
    }
    for (unsigned to = 0; to < count && size > 1; ++to) {
      for (unsigned from = 0; from < count; ++from) {
        permute(kVIns, Permute::kInto, to, [&](unsigned i) { return i == to ? count + from : i; }, from);
      }
    }
  }
}

constexpr size_t kCount = [] {
  size_t count = 0;
  list_permutes([&](const Permute&) { ++count; });
  return count;
}();

constexpr std::array<Permute, kCount> kPermutes = [] {
  std::array<Permute, kCount> all = {};
  size_t count = 0;
  list_permutes([&](const Permute& permute) { all[count++] = permute; });
  return all;
}();

// A pattern of 32-bit lanes, with three bits for each.
using Words = unsigned;
constexpr std::array<Words, 2> kSources = {03210, 07654};

constexpr Words permute_words(const Permute& permute, Words first, Words second) {
  const unsigned both = first | second << 12;
  Words result = 0;
  for (unsigned i = 0; i < 4; ++i) result |= (both >> permute.pattern[4 * i] / 4 * 3 & 7) << 3 * i;
  return result;
}

// A Step with no pointer, which a table would need relocated.
struct ListedStep {
  uint8_t permute = kCount;
  std::array<uint8_t, 2> inputs = {};

  [[nodiscard]] Step step() const { return {&kPermutes[permute], inputs}; }
};

// Calls `visit` with each step on 32-bit lanes that can be taken from these inputs, and its result.
template <typename Visit>
constexpr void for_each_step(std::span<const Words> inputs, Visit visit) {
  const auto count = static_cast<uint8_t>(inputs.size());
  for (uint8_t index = 0;; ++index) {
    const Permute& permute = kPermutes[index];
    if (permute.size < 4) return;
    if (permute.operands == Permute::kOneAndZeros) continue;
    for (uint8_t x = 0; x < count; ++x) {
      for (uint8_t y = 0; y < count; ++y) {
        visit(ListedStep{index, {x, y}}, permute_words(permute, inputs[x], inputs[y]));
      }
    }
  }
}

constexpr auto kPlans = [] {
  std::array<std::array<ListedStep, 2>, 010000> plans = {};
  std::array<bool, 010000> is_tried = {};
  for_each_step(kSources, [&](ListedStep first, Words made) {
    if (std::exchange(is_tried[made], true)) return;
    for_each_step(std::array{kSources[0], kSources[1], made}, [&](ListedStep second, Words result) {
      if (plans[result][0].permute == kCount) plans[result] = {first, second};
    });
  });
  return plans;
}();

}  // namespace

std::optional<Step> find_one_step(const ir::Bytes& pattern, bool second_is_zero) {
  const auto canonical = [&](unsigned byte) { return second_is_zero ? std::min(byte, kVectorBytes) : byte; };
  // Whichever vector a byte comes from, its place there must agree, unless it is a zero.
  const ir::Halves halves = ir::halves_of(pattern);
  const auto places = [&](uint64_t half) {
    const uint64_t zeros = second_is_zero ? half / kVectorBytes & ir::repeat(1, 1) : 0;
    return (ir::repeat(1, 1) - zeros) * (kVectorBytes - 1);
  };
  const ir::Halves that_matter = {places(halves[0]), places(halves[1])};
  for (const Permute& permute : kPermutes) {
    const auto [low, high] = ir::halves_of(permute.pattern);
    if (((low ^ halves[0]) & that_matter[0]) != 0 || ((high ^ halves[1]) & that_matter[1]) != 0) continue;
    std::array<uint8_t, 2> inputs = {};
    for (unsigned i = 0; i < kVectorBytes; ++i)
      inputs[permute.pattern[i] / kVectorBytes] = pattern[i] / kVectorBytes;
    if (permute.operands == Permute::kOneAndZeros && !(second_is_zero && inputs[1] == 1)) continue;
    const bool matches = std::ranges::equal(permute.pattern, pattern, [&](unsigned made, unsigned wanted) {
      return canonical(inputs[made / kVectorBytes] * kVectorBytes + made % kVectorBytes) == canonical(wanted);
    });
    if (matches) return Step{&permute, inputs};
  }
  return std::nullopt;
}

std::optional<std::array<Step, 2>> find_two_steps(const ir::Bytes& pattern) {
  if (!ir::moves_lanes(pattern, 4)) return std::nullopt;
  Words wanted = 0;
  for (unsigned i = 0; i < 4; ++i) wanted |= pattern[4 * i] / 4 << 3 * i;
  const auto [first, second] = kPlans[wanted];
  if (first.permute == kCount) return std::nullopt;
  return std::array{first.step(), second.step()};
}

}  // namespace transom::aarch64
