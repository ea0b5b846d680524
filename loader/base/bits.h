#pragma once

#include <cstdint>

namespace transom {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;
inline constexpr uint64_t kGuestPageSize = 4096;
inline constexpr uint64_t kGuestAddressLimit = (uint64_t{1} << 47) - kGuestPageSize;

constexpr uint64_t align_down(uint64_t value, uint64_t power_of_two) { return value & -power_of_two; }
constexpr uint64_t align_up(uint64_t value, uint64_t power_of_two) {
  return align_down(value + power_of_two - 1, power_of_two);
}

template <typename T = void>
T* to_pointer(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): guests name memory by number
}

template <typename T>
uint64_t to_address(T* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  [[nodiscard]] constexpr uint64_t size() const { return end - begin; }
  [[nodiscard]] constexpr bool empty() const { return begin >= end; }
  [[nodiscard]] constexpr bool contains(uint64_t address) const { return address - begin < end - begin; }
  [[nodiscard]] constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  [[nodiscard]] constexpr bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  [[nodiscard]] constexpr Range intersection(Range other) const {
    return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
  }
  // The least range that holds both.
  [[nodiscard]] constexpr Range joined(Range other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {begin < other.begin ? begin : other.begin, end > other.end ? end : other.end};
  }
  [[nodiscard]] constexpr Range widened(uint64_t page) const {
    return {align_down(begin, page), align_up(end, page)};
  }
  friend constexpr bool operator==(const Range&, const Range&) = default;
};

}  // namespace transom
