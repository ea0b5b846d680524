// Regions in order of address. Finding, adding or removing one, or finding a gap, takes logarithmic time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <utility>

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

struct GapRequest {
  Range bounds;
  uint64_t size;
  uint64_t slack;  // to leave free below
  uint64_t alignment;
};

// A treap whose nodes are also a list. It has no destructor, so that it can be a global.
class RegionTree {
 public:
  struct Node {
    Region region;
    Node* below;
    Node* above;
    Node* parent;
    Node* children[2];
    // No region of this subtree has a larger gap below it. Changes raise this, and searches lower it.
    uint64_t gap_bound;
    uint32_t priority;
  };

  // The regions from one on that start below an address.
  class View : public std::ranges::view_interface<View> {
   public:
    struct Iterator {
      using difference_type = ptrdiff_t;
      using value_type = Region;

      const Region& operator*() const { return node->region; }
      const Region* operator->() const { return &node->region; }
      Iterator& operator++() { return *this = View(node->above, limit).begin(); }
      Iterator operator++(int) { return std::exchange(*this, View(node->above, limit).begin()); }
      bool operator==(const Iterator& other) const { return node == other.node; }

      const Node* node = nullptr;
      uint64_t limit = 0;
    };

    View(const Node* first, uint64_t limit)
        : first_{first != nullptr && first->region.range.begin < limit ? first : nullptr, limit} {}
    [[nodiscard]] Iterator begin() const { return first_; }
    [[nodiscard]] static Iterator end() { return {}; }

   private:
    Iterator first_;
  };

  // Or null.
  [[nodiscard]] Node* first_ending_above(uint64_t address) const;
  // The highest address that suits, or 0.
  [[nodiscard]] uint64_t find_gap(const GapRequest& request) const;

  [[nodiscard]] const Node* highest() const { return highest_; }

  // Null stands for the end.
  Node* insert_before(Node* above, const Region& region);
  // Gives the next.
  Node* remove(Node* node);
  // Must follow any other change that widens the gap below a node, which may be null.
  static void note_wider_gap(Node* node);

 private:
  [[nodiscard]] Node* node_below(const Node* above) const { return above != nullptr ? above->below : highest_; }
  Node*& link_to(const Node* node);
  void rotate_up(Node* node);
  Node* new_node();

  Node* root_ = nullptr;
  Node* highest_ = nullptr;
  mutable Node* recent_ = nullptr;  // the last that was found, which is often the next too
  Node* free_ = nullptr;            // linked through `above`
  uint32_t random_ = 0;
};

}  // namespace transom::memory

template <>
inline constexpr bool std::ranges::enable_borrowed_range<transom::memory::RegionTree::View> = true;
