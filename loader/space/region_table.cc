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

const Region* RegionTable::find(uint64_t address) const {
  const Node* node = tree_.first_ending_above(address);
  return node != nullptr && node->region.range.begin <= address ? &node->region : nullptr;
}

uint64_t RegionTable::reach(Range range, int protection) const {
  uint64_t reached = range.begin;
  for (const Region& region : overlapping(range)) {
    if (region.range.begin > reached || region.role == Role::kImage || !region.allows(protection)) break;
    reached = region.range.end;
  }
  return std::min(reached, range.end);
}

RegionTable::Node* RegionTable::split(uint64_t address) {
  Node* const node = tree_.first_ending_above(address);
  if (node == nullptr || node->region.range.begin >= address) return node;
  Region upper = node->region;
  upper.range.begin = node->region.range.end = address;
  return tree_.insert_before(node->above, upper);
}

RegionTable::Node* RegionTable::clear(Range range) {
  Node* node = tree_.first_ending_above(range.begin);
  if (node != nullptr && node->region.range.begin < range.begin) {
    if (node->region.range.end > range.end) split(range.end);
    node->region.range.end = range.begin;
    node = node->above;
  }
  while (node != nullptr && node->region.range.end <= range.end) node = tree_.remove(node);
  if (node != nullptr) node->region.range.begin = std::max(node->region.range.begin, range.end);
  RegionTree::note_wider_gap(node);
  return node;
}

// If the two are alike.
void RegionTable::absorb_below(Node* node) {
  if (node == nullptr || node->below == nullptr || !continues(node->below->region, node->region)) return;
  const Region& lower = node->below->region;
  node->region.range.begin = lower.range.begin;
  node->region.imitated |= lower.imitated;
  tree_.remove(node->below);
}

void RegionTable::assign(const Region& region) {
  TRANSOM_ASSERT(!region.range.empty());
  // The argument may be one of the table's own.
  const Region added = region;
  Node* const above = clear(added.range);
  absorb_below(tree_.insert_before(above, added));
  absorb_below(above);
}

void RegionTable::erase(Range range) {
  if (!range.empty()) clear(range);
}

template <typename Change>
void RegionTable::change_each(Range range, Change change) {
  if (range.empty()) return;
  Node* node = split(range.begin);
  Node* const above = split(range.end);
  for (; node != above; node = node->above) {
    change(node->region);
    absorb_below(node);
  }
  absorb_below(above);
}

void RegionTable::protect(Range range, int protection) {
  change_each(range, [&](Region& region) { region.protection = protection; });
}

void RegionTable::set_inherited(Range range, bool inherited) {
  change_each(range, [&](Region& region) { region.not_inherited = !inherited; });
}

}  // namespace transom::memory
