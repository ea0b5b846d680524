// A set of addresses. Like an Array, it must be reset().
#pragma once

#include <algorithm>
#include <span>

#include "loader/base/array.h"
#include "loader/base/bits.h"

namespace transom::code {

class RangeSet {
 public:
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  // Ascending, and apart from each other.
  [[nodiscard]] std::span<const Range> ranges() const { return {ranges_.begin(), ranges_.size()}; }
  [[nodiscard]] bool overlaps(Range range) const {
    const Range* next = first_ending_from(range.begin + 1);
    return next != ranges_.end() && next->begin < range.end;
  }

  [[nodiscard]] bool contains(Range range) const {
    const Range* next = first_ending_from(range.end);
    return next != ranges_.end() && next->begin <= range.begin;
  }

  void add(Range range) {
    if (range.empty()) return;
    Range* const first = first_ending_from(range.begin);
    Range* last = first;
    for (; last != ranges_.end() && last->begin <= range.end; ++last) range = range.joined(*last);
    ranges_.insert(ranges_.erase(first, last), range);
  }

  void remove(Range range) {
    if (range.empty()) return;
    add(range);
    Range* position = first_ending_from(range.end);
    const Range whole = *position;
    position = ranges_.erase(position);
    for (const Range rest : {Range{range.end, whole.end}, Range{whole.begin, range.begin}}) {
      if (!rest.empty()) position = ranges_.insert(position, rest);
    }
  }

  void reset() { ranges_.reset(); }

 private:
  [[nodiscard]] Range* first_ending_from(uint64_t address) const {
    return std::ranges::lower_bound(ranges_, address, {}, &Range::end);
  }

  Array<Range> ranges_ = {};
};

}  // namespace transom::code
