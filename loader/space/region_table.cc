#include "loader/space/region_table.h"

#include <algorithm>

#include "loader/base/assert.h"

namespace transom::memory {
namespace {

bool continues(const Region& low, const Region& high) {
  return low.range.end == high.range.begin && low.protection == high.protection && low.role == high.role &&
         low.shared == high.shared && low.file == high.file && low.grows_down == high.grows_down &&
         low.not_inherited == high.not_inherited && low.segment == high.segment &&
         low.to_original == high.to_original;
}

}  // namespace

Region* RegionTable::first_ending_above(uint64_t address) const {
  return std::partition_point(regions_.begin(), regions_.end(),
                              [&](const Region& region) { return region.range.end <= address; });
}

const Region* RegionTable::find(uint64_t address) const {
  const Region* region = first_ending_above(address);
  return region != regions_.end() && region->range.begin <= address ? region : nullptr;
}

std::span<const Region> RegionTable::overlapping(Range range) const {
  const Region* first = first_ending_above(range.begin);
  const Region* last = first;
  while (last != regions_.end() && last->range.begin < range.end) ++last;
  return {first, last};
}

uint64_t RegionTable::reach(Range range, int protection) const {
  uint64_t reached = range.begin;
  for (const Region* region = first_ending_above(reached); region != regions_.end() && reached < range.end;
       ++region) {
    if (region->range.begin > reached || region->role == Role::kImage || !region->allows(protection)) break;
    reached = region->range.end;
  }
  return std::min(reached, range.end);
}

uint64_t RegionTable::find_gap(Range bounds, uint64_t size, uint64_t slack, uint64_t alignment) const {
  uint64_t top = bounds.end;
  const Region* above = first_ending_above(top);
  if (above != regions_.end()) top = std::min(top, above->range.begin);
  for (;; top = (--above)->range.begin) {
    if (top < bounds.begin || top - bounds.begin < size) return 0;
    const bool lowest = above == regions_.begin();
    const uint64_t bottom = std::max(bounds.begin, lowest ? 0 : above[-1].range.end);
    const uint64_t address = align_down(top - size, alignment);
    if (address >= bottom + slack) return address;
    if (lowest) return 0;
  }
}

size_t RegionTable::split(uint64_t address) {
  Region* region = first_ending_above(address);
  const size_t index = region - regions_.begin();
  if (region == regions_.end() || region->range.begin >= address) return index;
  Region upper = *region;
  upper.range.begin = region->range.end = address;
  regions_.insert_at(index + 1, upper);
  return index + 1;
}

// Joins what is alike among the regions from `first` to just before `last`, and their two neighbours.
void RegionTable::merge(size_t first, size_t last) {
  if (regions_.empty()) return;
  Region* kept = regions_.begin() + (first == 0 ? 0 : first - 1);
  Region* end = regions_.begin() + std::min(last + 1, regions_.size());
  for (const Region* next = kept + 1; next < end; ++next) {
    if (continues(*kept, *next)) {
      kept->range.end = next->range.end;
      kept->imitated |= next->imitated;
    } else {
      *++kept = *next;
    }
  }
  regions_.erase_at(kept + 1 - regions_.begin(), end - regions_.begin());
}

void RegionTable::assign(const Region& region) {
  TRANSOM_ASSERT(!region.range.empty());
  const size_t first = split(region.range.begin);
  const size_t last = split(region.range.end);
  if (first == last) {
    regions_.insert_at(first, region);
  } else {
    regions_[first] = region;
    regions_.erase_at(first + 1, last);
  }
  merge(first, first + 1);
}

void RegionTable::erase(Range range) {
  const size_t first = split(range.begin);
  const size_t last = split(range.end);
  regions_.erase_at(first, last);
}

template <typename Change>
void RegionTable::change_each(Range range, Change change) {
  const size_t first = split(range.begin);
  const size_t last = split(range.end);
  for (size_t i = first; i < last; ++i) change(regions_[i]);
  merge(first, last);
}

void RegionTable::protect(Range range, int protection) {
  change_each(range, [&](Region& region) { region.protection = protection; });
}

void RegionTable::set_inherited(Range range, bool inherited) {
  change_each(range, [&](Region& region) { region.not_inherited = !inherited; });
}

}  // namespace transom::memory
