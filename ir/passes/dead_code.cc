#include <limits>
#include <ranges>
#include <vector>

#include "ir/passes/passes.h"
#include "ir/trees.h"

namespace transom::ir {

void eliminate_dead_code(Function& function) {
  // No value outlives its tree, so going backwards through each meets all uses before the definition.
  std::vector<BlockId> order;
  order.reserve(function.layout.size());
  struct Nothing {};
  walk_trees<Nothing>(function, [&](BlockId id, Nothing&) { order.push_back(id); });

  for (const BlockId id : std::views::reverse(order)) {
    const Block& block = function.blocks[id];
    for (uint32_t i = block.end; i-- > block.begin;) {
      Instruction& instruction = function.instructions[i];
      if (instruction.uses == 0 && !has(instruction.op, kEffect | kFaults | kEnds)) {
        remove(instruction);
        continue;
      }
      for (Value& argument : instruction.args) {
        if (argument == kNoValue) break;
        while (function[argument].op == Op::kAlias) argument = function[argument].args[0];
        uint16_t& uses = function[argument].uses;
        if (uses < std::numeric_limits<uint16_t>::max()) ++uses;
      }
    }
  }
}

}  // namespace transom::ir
