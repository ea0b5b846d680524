#include <limits>
#include <ranges>

#include "ir/passes/passes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

// False if there is no such argument.
bool count_use(Instruction* all, Value& argument) {
  if (argument == kNoValue) return false;
  while (all[argument].op == Op::kAlias) [[unlikely]]
    argument = all[argument].args[0];
  uint16_t& uses = all[argument].uses;
  if (uses < std::numeric_limits<uint16_t>::max()) ++uses;
  return true;
}

}  // namespace

void eliminate_dead_code(Function& function) {
  // No value outlives its tree, so going backwards through each meets all uses before the definition.
  Scratch<BlockId> order;
  struct Nothing {};
  walk_trees<Nothing>(function, [&](BlockId id, Nothing&) { order.push_back(id); });

  Instruction* const all = function.instructions.data();
  for (const BlockId id : std::views::reverse(order)) {
    for (Instruction& instruction : std::views::reverse(function.code_of(id))) {
      if (instruction.uses == 0 && !has(instruction.op, kEffect | kFaults | kEnds)) {
        remove(instruction);
      } else if (count_use(all, instruction.args[0]) && count_use(all, instruction.args[1])) {
        count_use(all, instruction.args[2]);
      }
    }
  }
}

}  // namespace transom::ir
