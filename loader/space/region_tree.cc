#include "loader/space/region_tree.h"

#include <algorithm>

#include "loader/base/heap.h"

namespace transom::memory {
namespace {

using Node = RegionTree::Node;

constexpr uint64_t kUnknown = UINT64_MAX;

uint64_t end_of(const Node* node) { return node != nullptr ? node->region.range.end : 0; }
Range gap_below(const Node* node) { return {end_of(node->below), node->region.range.begin}; }
uint64_t gap_bound(const Node* node) { return node != nullptr ? node->gap_bound : 0; }

uint64_t place_in(Range gap, const GapRequest& request) {
  const uint64_t bottom = std::max(gap.begin, request.bounds.begin);
  if (gap.end < bottom || gap.end - bottom < request.size) return 0;
  const uint64_t address = align_down(gap.end - request.size, request.alignment);
  return address >= bottom + request.slack ? address : 0;
}

// Among the gaps below the regions that end within the bounds.
uint64_t search(Node* node, const GapRequest& request) {
  if (node == nullptr || node->gap_bound < request.size + request.slack) return 0;
  if (node->region.range.end <= request.bounds.end) {
    if (const uint64_t address = search(node->children[1], request)) return address;
    if (const uint64_t address = place_in(gap_below(node), request)) return address;
  }
  if (node->region.range.begin > request.bounds.begin) {
    if (const uint64_t address = search(node->children[0], request)) return address;
  }
  node->gap_bound =
      std::max({gap_below(node).size(), gap_bound(node->children[0]), gap_bound(node->children[1])});
  return 0;
}

}  // namespace

Node* RegionTree::first_ending_above(uint64_t address) const {
  if (recent_ != nullptr && recent_->region.range.contains(address)) return recent_;
  Node* found = nullptr;
  for (Node* node = root_; node != nullptr;) {
    const bool is_below = node->region.range.end <= address;
    if (!is_below) found = node;
    node = node->children[is_below];
  }
  return recent_ = found;
}

uint64_t RegionTree::find_gap(const GapRequest& request) const {
  const Node* above = first_ending_above(request.bounds.end);
  const uint64_t top = std::min(request.bounds.end, above != nullptr ? above->region.range.begin : kUnknown);
  const uint64_t address = place_in({end_of(node_below(above)), top}, request);
  return address != 0 ? address : search(root_, request);
}

void RegionTree::note_wider_gap(Node* node) {
  for (; node != nullptr && node->gap_bound != kUnknown; node = node->parent) node->gap_bound = kUnknown;
}

Node*& RegionTree::link_to(const Node* node) {
  return node->parent != nullptr ? node->parent->children[node->parent->children[1] == node] : root_;
}

void RegionTree::rotate_up(Node* node) {
  Node* const parent = node->parent;
  const bool side = parent->children[1] == node;
  Node* const inner = std::exchange(node->children[!side], parent);
  link_to(parent) = node;
  node->parent = std::exchange(parent->parent, node);
  node->gap_bound = parent->gap_bound;
  parent->children[side] = inner;
  if (inner != nullptr) inner->parent = parent;
}

Node* RegionTree::new_node() {
  constexpr size_t kBatchSize = 1024;
  if (free_ == nullptr) {
    Node* const batch = static_cast<Node*>(allocate(kBatchSize));
    for (size_t i = 0; i < kBatchSize / sizeof(Node); ++i) batch[i].above = std::exchange(free_, &batch[i]);
  }
  return std::exchange(free_, free_->above);
}

Node* RegionTree::insert_before(Node* above, const Region& region) {
  Node* const node = new_node();
  Node* const below = node_below(above);
  // One of its two neighbours has no child on its side.
  const bool hangs_from_above = above != nullptr && above->children[0] == nullptr;
  Node* const parent = hangs_from_above ? above : below;
  random_ = (random_ * 1'664'525) + 1'013'904'223;
  *node = {region, below, above, parent, {}, kUnknown, random_};
  (parent != nullptr ? parent->children[!hangs_from_above] : root_) = node;
  (above != nullptr ? above->below : highest_) = node;
  if (below != nullptr) below->above = node;
  note_wider_gap(parent);
  while (node->parent != nullptr && node->parent->priority < node->priority) rotate_up(node);
  return node;
}

Node* RegionTree::remove(Node* node) {
  recent_ = nullptr;
  auto& [left, right] = node->children;
  while (left != nullptr && right != nullptr) rotate_up(left->priority > right->priority ? left : right);
  Node* const child = left != nullptr ? left : right;
  link_to(node) = child;
  if (child != nullptr) child->parent = node->parent;
  Node* const above = node->above;
  (above != nullptr ? above->below : highest_) = node->below;
  if (node->below != nullptr) node->below->above = above;
  note_wider_gap(above);
  node->above = std::exchange(free_, node);
  return above;
}

}  // namespace transom::memory
