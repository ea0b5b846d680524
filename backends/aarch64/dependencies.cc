#include "backends/aarch64/dependencies.h"

namespace transom::aarch64 {
namespace {

using ir::Op;
using ir::Value;

// Only through ops whose selection always reads its operands' registers.
bool is_computed_from(const ir::Function& function, Value value, Value source, unsigned depth) {
  if (value == source) return true;
  const ir::Instruction& step = function[value];
  const bool is_plain = step.op == Op::kAdd || step.op == Op::kSub || step.op == Op::kMul ||
                        (step.op >= Op::kAnd && step.op <= Op::kSar) || step.op == Op::kExtract ||
                        step.op == Op::kExtractSigned;
  return is_plain && depth > 0 &&
         (is_computed_from(function, step.args[0], source, depth - 1) ||
          is_computed_from(function, step.args[1], source, depth - 1));
}

}  // namespace

bool is_ordered_by_dependency(const ir::Function& function, const ir::Instruction& load) {
  constexpr unsigned kReach = 48;  // IR instructions
  constexpr unsigned kDeepest = 5;
  const Value value = function.value_of(load);
  for (const ir::Instruction* next = &load + 1; next < &load + kReach; ++next) {
    if (has(next->op, ir::kEnds | ir::kSeesState)) return false;
    if (!has(next->op, ir::kFaults)) continue;
    const auto access = ir::Access(next->aux);
    if (next->op > Op::kStoreVector || access == ir::Access::kString) return false;
    if (access == ir::Access::kShared && !has(next->op, ir::kWrites))
      return is_computed_from(function, next->args[0], value, kDeepest);
  }
  return false;
}

}  // namespace transom::aarch64
