// The loops of machine code in which temporaries can keep their values: those with no call and no entry.
#pragma once

#include <vector>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

using LoopId = uint32_t;
inline constexpr LoopId kNoLoop = ~LoopId{0};

struct Loop {
  std::vector<ir::BlockId> own_blocks;  // those in no loop inside it, the header first
  LoopId parent = kNoLoop;
  unsigned height = 1;  // 1 for an innermost loop
};

// Control may enter a loop at any of its heads. A block that is no head is in its parent's loop, or outside it.
class Loops {
 public:
  // Only the innermost few levels of a nest count, which keeps all work on them linear.
  static constexpr unsigned kMostLevels = 3;

  explicit Loops(const Function& function);

  // Each comes before its parent.
  [[nodiscard]] const std::vector<Loop>& all() const { return loops_; }
  // kNoLoop also for a block that was added later.
  [[nodiscard]] LoopId innermost(ir::BlockId block) const {
    return block < innermost_.size() ? innermost_[block] : kNoLoop;
  }
  [[nodiscard]] bool contains(LoopId loop, ir::BlockId block) const;

 private:
  class Finder;

  std::vector<Loop> loops_;
  std::vector<LoopId> innermost_;
};

}  // namespace transom::aarch64
