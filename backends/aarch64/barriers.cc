#include "backends/aarch64/barriers.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

bool is_barrier(const Inst& inst) { return inst.opcode == kDmbLoads || inst.opcode == kDmbAll; }

void merge(std::span<Inst> code) {
  Inst* previous = nullptr;
  bool any_access = false;  // between that barrier and here
  for (Inst& inst : code) {
    if (has(inst.opcode, kBranches)) previous = nullptr;
    any_access |= inst.point != 0;
    if (!is_barrier(inst)) continue;
    const bool serves_later_part = inst.imm != 0;
    if (previous != nullptr && (!any_access || (serves_later_part && inst.opcode == previous->opcode))) {
      if (previous->opcode == kDmbAll) {
        inst = {};
        continue;
      }
      *previous = {};
    }
    previous = &inst;
    any_access = false;
  }
}

}  // namespace

void merge_barriers(Function& function) {
  for (const ir::BlockId id : function.layout) merge(function.code_of(id));
}

void drop_access_barriers(Function& function) {
  for (Inst& inst : function.instructions) {
    if (inst.is_access_barrier) inst = {};
  }
}

}  // namespace transom::aarch64
