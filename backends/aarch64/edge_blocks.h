// New blocks on the edges of machine code.
#pragma once

#include <functional>
#include <optional>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Nothing for an edge that is to stay as it is. Edges of one kind to one block share their new block.
using KindOfEdge = std::function<std::optional<uint32_t>(ir::BlockId from, ir::BlockId to)>;
// Appends the instructions of a new block, but for its branch.
using FillEdge = std::function<void(Block& block, ir::BlockId to, uint32_t kind)>;

// Lays each new block out where it costs no further branch, if it can. The block inherits registers if its
// target does, so before allocation the target must be a head.
void split_edges(Function& function, const KindOfEdge& kind_of, const FillEdge& fill);

}  // namespace transom::aarch64
