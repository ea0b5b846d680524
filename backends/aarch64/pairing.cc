#include "backends/aarch64/pairing.h"

#include <algorithm>
#include <memory>
#include <span>

#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

constexpr size_t kReach = 6;  // instructions

bool is_plain_access(const Inst& inst) {
  return (inst.opcode == kLdr || inst.opcode == kLdrs || inst.opcode == kStr) && inst.m == kNoReg;
}
Reg data_of(const Inst& access) { return access.opcode == kStr ? access.a : access.d; }

// Whether a later instruction may move above this one, registers aside.
bool can_be_passed(const Inst& inst) {
  return inst.point == 0 && !has(inst.opcode, kEffect | kLoads | kStores);
}

void fold_writeback(std::span<Inst> code) {
  Inst& access = code.front();
  if (access.n == kStateReg || data_of(access) == access.n) return;
  for (Inst& update : code.subspan(1, std::min(kReach, code.size() - 1))) {
    if (update.opcode == kNop) continue;
    if (!can_be_passed(update)) return;
    if (!touches(update, access.n)) continue;
    const bool steps = (update.opcode == kAdd || update.opcode == kSub) && update.size == 8 &&
                       update.d == access.n && update.n == access.n && update.m == kNoReg;
    if (!steps) return;
    const int64_t step = update.opcode == kAdd ? update.imm : -update.imm;
    if (!is_unscaled_offset(step) || (access.imm != 0 && access.imm != step)) return;
    access.modifier = access.imm == 0 ? Modifier::kPostIndex : Modifier::kPreIndex;
    access.imm = step;
    update = {};
    return;
  }
}

int64_t address_of(const Inst& access) { return access.modifier == Modifier::kPostIndex ? 0 : access.imm; }
int64_t step_of(const Inst& access) { return writes_back(access) ? access.imm : 0; }

// The first takes over the work of the second, if one instruction can do both.
bool join(Inst& first, const Inst& second) {
  const int64_t first_at = address_of(first);
  const int64_t second_at = step_of(first) + address_of(second);
  const int64_t lower = std::min(first_at, second_at);
  const int64_t step = step_of(first) + step_of(second);
  if (std::max(first_at, second_at) - lower != first.size || (step != 0 && lower != 0 && lower != step))
    return false;
  if (!is_pair_offset(step != 0 ? step : lower, first.size)) return false;
  const bool loads = first.opcode == kLdr;
  if (loads && (first.d == first.n || first.d == second.d)) return false;
  if (step != 0 && (data_of(first) == first.n || data_of(second) == first.n)) return false;

  const Reg low = data_of(lower == first_at ? first : second);
  const Reg high = data_of(lower == first_at ? second : first);
  first.opcode = loads ? kLdp : kStp;
  (loads ? first.d : first.a) = low;
  (loads ? first.a : first.m) = high;
  first.modifier = step == 0 ? Modifier::kLsl : lower == 0 ? Modifier::kPostIndex : Modifier::kPreIndex;
  first.imm = step != 0 ? step : lower;
  if (first.point != 0 && (second.guest != first.guest || (second.point & kReplay) != 0))
    first.point |= kReplay;
  return true;
}

// The two halves of a pair have no order.
bool needs_no_order(const Inst& first, const Inst& second) {
  return first.order == second.order &&
         (first.order == Order::kNone || first.order == Order::kLanes || second.is_later_part);
}

// The code runs from one plain access, unless that has just been paired, to the next.
void pair(std::span<Inst> code, const Target& target) {
  Inst& first = code.front();
  Inst& second = code.back();
  if (second.n != first.n || second.opcode != first.opcode || second.size != first.size ||
      first.opcode == kLdrs || first.size < 4 || code.size() > kReach + 1 || !needs_no_order(first, second) ||
      is_vector(data_of(second)) != is_vector(data_of(first)) ||
      (target.precise && second.guest != first.guest)) {
    return;
  }
  const auto is_in_the_way = [&](const Inst& between) {
    if (!can_be_passed(between) || between.d == second.n || between.d == data_of(second)) return true;
    return (writes_back(second) && touches(between, second.n)) ||
           (second.opcode == kLdr && touches(between, second.d));
  };
  if (std::ranges::none_of(code.subspan(1, code.size() - 2), is_in_the_way) && join(first, second)) second = {};
}

}  // namespace

void pair_accesses(Function& function, const Target& target) {
  // Nothing moves above the last instruction of a block, so the blocks need not be told apart.
  Inst* const end = std::to_address(function.instructions.end());
  ir::Scratch<Inst*> accesses;
  for (Inst& inst : function.instructions) {
    if (!is_plain_access(inst)) continue;
    accesses.push_back(&inst);
    fold_writeback({&inst, end});
  }
  for (uint32_t i = 1; i < accesses.size(); ++i) pair({accesses[i - 1], accesses[i] + 1}, target);
}

}  // namespace transom::aarch64
