// The loader's record of the guest's address space. It makes no system call.
#pragma once

#include <cstdint>
#include <span>

#include "loader/base/array.h"
#include "loader/base/bits.h"

namespace transom::memory {

enum class Role : uint8_t {
  kOrdinary,
  kStack,
  kHeap,
  kBuiltin,
  kImage,  // not the guest's: the translations beside a module
};

struct Region {
  Range range;
  uint8_t protection = 0;  // as the guest set it
  Role role = Role::kOrdinary;
  bool shared = false;
  bool file = false;
  bool grows_down = false;
  bool not_inherited = false;  // MADV_DONTFORK
  bool imitated = false;       // the host's pages behind it may be of another kind: see large_pages.h
  uint32_t segment = 0;        // tells one shmat from another; 0 for all else
  uint64_t to_original = 0;    // added to an address, finds its byte in the file; 0 for none: see originals.h

  [[nodiscard]] bool allows(int wanted) const { return (protection & wanted) == wanted; }
};

// Disjoint regions in ascending order; neighbours that are alike are one.
class RegionTable {
 public:
  [[nodiscard]] const Region* find(uint64_t address) const;
  // Valid until the next change.
  [[nodiscard]] std::span<const Region> overlapping(Range range) const;
  [[nodiscard]] std::span<const Region> from(uint64_t address) const {
    return {first_ending_above(address), regions_.end()};
  }
  [[nodiscard]] bool is_free(Range range) const {
    const auto above = from(range.begin);
    return above.empty() || above[0].range.begin >= range.end;
  }
  // The end of the unbroken run of the guest's regions that starts at range.begin and allows `protection`, or
  // range.end if that comes first.
  [[nodiscard]] uint64_t reach(Range range, int protection) const;
  // The highest multiple of `alignment` in `bounds` with `size` free bytes above it and `slack` below, or 0.
  [[nodiscard]] uint64_t find_gap(Range bounds, uint64_t size, uint64_t slack, uint64_t alignment) const;

  // Replaces whatever was there.
  void assign(const Region& region);
  void erase(Range range);
  void protect(Range range, int protection);
  void set_inherited(Range range, bool inherited);

 private:
  [[nodiscard]] Region* first_ending_above(uint64_t address) const;
  // Makes `address` a boundary, and returns the first region that starts at or above it.
  size_t split(uint64_t address);
  void merge(size_t first, size_t last);
  template <typename Change>
  void change_each(Range range, Change change);

  Array<Region> regions_;
};

}  // namespace transom::memory
