// The loader's record of the guest's address space. It makes no system call.
#pragma once

#include <cstdint>

#include "loader/base/bits.h"
#include "loader/space/region_tree.h"

namespace transom::memory {

// Valid until the next change.
using Regions = RegionTree::View;

// Disjoint regions in ascending order; neighbours that are alike are one.
class RegionTable {
 public:
  [[nodiscard]] const Region* find(uint64_t address) const;
  [[nodiscard]] Regions overlapping(Range range) const {
    return {tree_.first_ending_above(range.begin), range.end};
  }
  [[nodiscard]] Regions from(uint64_t address) const { return overlapping({address, UINT64_MAX}); }
  [[nodiscard]] bool is_free(Range range) const { return overlapping(range).empty(); }
  // The end of the unbroken run of the guest's regions that starts at range.begin and allows `protection`, or
  // range.end if that comes first.
  [[nodiscard]] uint64_t reach(Range range, int protection) const;
  // The highest multiple of `alignment` in `bounds` with `size` free bytes above it and `slack` below, or 0.
  [[nodiscard]] uint64_t find_gap(Range bounds, uint64_t size, uint64_t slack, uint64_t alignment) const {
    return tree_.find_gap({bounds, size, slack, alignment});
  }

  // Where to start in a copy of another process's table.
  [[nodiscard]] const RegionTree::Node* highest_node() const { return tree_.highest(); }

  // Replaces whatever was there.
  void assign(const Region& region);
  void erase(Range range);
  void protect(Range range, int protection);
  void set_inherited(Range range, bool inherited);

 private:
  using Node = RegionTree::Node;

  // Makes `address` a boundary, and returns the first region that starts at or above it.
  Node* split(uint64_t address);
  // Returns the first region above the range.
  Node* clear(Range range);
  void absorb_below(Node* node);
  template <typename Change>
  void change_each(Range range, Change change);

  RegionTree tree_;
};

}  // namespace transom::memory
