#include "backends/aarch64/barriers.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

bool is_barrier(const Inst& inst) { return inst.opcode == kDmbLoads || inst.opcode == kDmbAll; }

void merge(std::span<Inst> code) {
  Inst* previous = nullptr;
  // What lies between that barrier and here.
  bool any_access = false;
  bool only_own_stores = true;
  bool only_own_loads = true;
  for (Inst& inst : code) {
    if (has(inst.opcode, kBranches)) previous = nullptr;
    if (previous != nullptr && inst.point != 0) {
      any_access = true;
      only_own_stores &= inst.opcode == kStr && inst.guest == previous->guest;
      only_own_loads &= inst.opcode == kLdr && inst.guest == previous->guest;
    }
    if (!is_barrier(inst)) continue;
    if (previous != nullptr) {
      const bool is_same_access =
          inst.guest == previous->guest && inst.opcode == previous->opcode && inst.narrow;
      if (previous->opcode == kDmbAll && (!any_access || (is_same_access && only_own_stores))) {
        inst = {};
        continue;
      }
      if (previous->opcode == kDmbLoads && (!any_access || (is_same_access && only_own_loads))) *previous = {};
    }
    previous = &inst;
    any_access = false;
    only_own_stores = only_own_loads = true;
  }
}

}  // namespace

void merge_barriers(Function& function) {
  for (const ir::BlockId id : function.layout) merge(function.code_of(id));
}

void drop_access_barriers(Function& function) {
  for (Inst& inst : function.instructions) {
    if (is_barrier(inst) && inst.narrow) inst = {};
  }
}

}  // namespace transom::aarch64
