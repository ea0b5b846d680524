#include "backends/aarch64/dependencies.h"

namespace transom::aarch64 {
namespace {

using ir::Value;

bool is_computed_from(const ir::Function& function, Value value, Value source, unsigned depth) {
  if (value == source) return true;
  const ir::Instruction& step = function[value];
  return has(step.op, ir::kCarriesDependency) && depth > 0 &&
         (is_computed_from(function, step.args[0], source, depth - 1) ||
          is_computed_from(function, step.args[1], source, depth - 1));
}

}  // namespace

bool has_ordered_form(const ir::Function& function, const ir::Instruction& access) {
  return access.size <= 8 && !access.is_lane_access && !function.is_often_misaligned(access);
}

bool is_ordered_by_dependency(const ir::Function& function, const ir::Instruction& load) {
  constexpr unsigned kReach = 48;  // IR instructions
  constexpr unsigned kDeepest = 5;
  const Value value = function.value_of(load);
  for (const ir::Instruction* next = &load + 1; next < &load + kReach; ++next) {
    if (has(next->op, ir::kEnds | ir::kSeesState)) return false;
    if (!has(next->op, ir::kFaults)) continue;
    const auto access = ir::Access(next->aux);
    if (!has(next->op, ir::kPlainAccess) || access == ir::Access::kString) return false;
    if (access != ir::Access::kShared) continue;
    if (!has(next->op, ir::kWrites))
      return !next->is_lane_access && is_computed_from(function, next->args[0], value, kDeepest);
    if (!has_ordered_form(function, *next)) return false;
  }
  return false;
}

}  // namespace transom::aarch64
