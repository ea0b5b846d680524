#include "backends/aarch64/hoisting.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <ranges>
#include <set>
#include <utility>

#include "backends/aarch64/edge_blocks.h"
#include "backends/aarch64/invariants.h"
#include "backends/aarch64/loops.h"
#include "loader/abi/thread_state.h"
#include "loader/abi/unit.h"

namespace transom::aarch64 {
namespace {

using ir::BlockId;
using enum Opcode;

// One instruction may need this many temporaries at once.
constexpr unsigned kLeastUnpinned = 4;

static_assert(offsetof(abi::ThreadState, ymm_high) == 0);
constexpr int64_t offset_of_half(unsigned half) { return half * sizeof(abi::Vector); }

std::optional<unsigned> half_accessed(const Inst& inst) {
  const auto offset = slot_accessed(inst);
  return offset && *offset < offset_of_half(abi::kGuestRegisters) ? std::optional(*offset / sizeof(abi::Vector))
                                                                  : std::nullopt;
}

// Appends a load or a store for each half.
void transfer_halves(Function& function, Opcode opcode, uint16_t held, int32_t guest) {
  for (uint16_t left = held; left != 0; left &= left - 1) {
    const unsigned half = std::countr_zero(left);
    Inst inst = {.opcode = opcode, .size = 16, .n = kStateReg, .imm = offset_of_half(half), .guest = guest};
    (opcode == kLdr ? inst.d : inst.a) = vector(abi::register_of_half(held, half));
    function.instructions.push_back(inst);
  }
}

// Selection leaves instructions whose results nobody wants. They must not pass for users.
void drop_unused(Function& function) {
  std::vector<bool> is_used(function.register_limit / 2);
  for (Inst& inst : std::views::reverse(function.instructions)) {
    if (is_virtual(inst.d) && !is_used[inst.d / 2] && only_gives_result(inst)) inst = {};
    for (const Reg source : {inst.n, inst.m, inst.a}) is_used[source / 2] = true;
  }
}

class Hoister {
 public:
  Hoister(Function& function, const Loops& loops, std::span<const Pressure> pressures)
      : f_(function),
        loops_(loops),
        plans_(loops.all().size()),
        definitions_(function.register_limit / 2),
        pins_(function.register_limit / 2),
        heads_(function.blocks.size()) {
    for (const Inst& inst : f_.instructions) definitions_[inst.d / 2] = &inst;
    // A pinned register stays so to the end of each tree that starts in the loop.
    for (const BlockId id : f_.order) {
      const BlockId parent = f_.blocks[id].parent;
      heads_[id] = parent == ir::kNoBlock ? id : heads_[parent];
      if (const LoopId loop = loops_.innermost(heads_[id]); loop != kNoLoop)
        raise(plans_[loop].pressure, pressures[id]);
    }
  }

  void run() {
    for (LoopId loop = 0; loop < plans_.size(); ++loop) plan(loop);
    for (LoopId loop = plans_.size(); loop-- > 0;) {
      if (const LoopId parent = loops_.all()[loop].parent; parent != kNoLoop)
        plans_[loop].reserved |= plans_[parent].reserved;
    }
    for (const BlockId id : f_.order) rewrite(id);
    split_edges(
        f_, [&](BlockId from, BlockId to) { return outermost_entered(from, to); },
        [&](Block& block, BlockId to, LoopId outermost) { set_up(block, to, outermost); });
  }

 private:
  struct Hoisted {
    Invariants::Id value;
    Reg pin;
  };
  struct Use {
    bool needs_copy = false;  // from its pin
    bool is_certain = false;
  };
  // The first three cover the loops inside too.
  struct Plan {
    Changes changes;
    Pressure pressure = {};
    Pressure pin_counts = {};
    uint64_t reserved = 0;
    uint16_t held_halves = 0;
    std::vector<Hoisted> hoisted;
    std::optional<Invariants> invariants;
  };

  static void raise(Pressure& most, const Pressure& other) {
    for (unsigned i = 0; i < most.size(); ++i) most[i] = std::max(most[i], other[i]);
  }

  static bool can_pin(const Plan& plan, bool for_vector) {
    const unsigned needed = std::max<unsigned>(plan.pressure[for_vector] + 1, kLeastUnpinned);
    return plan.pin_counts[for_vector] + needed < temporary_count(for_vector);
  }

  // From the last temporary down.
  static Reg pin(Plan& plan, bool for_vector) {
    const unsigned taken = plan.pin_counts[for_vector]++;
    const Reg reg = for_vector ? vector(abi::kLastVectorTemporary - taken) : gpr(abi::kLastTemporary - taken);
    plan.reserved |= bit_of(reg);
    return reg;
  }

  template <typename Visit>
  void for_each_own(const Loop& loop, Visit visit) const {
    for (const BlockId id : loop.own_blocks) std::ranges::for_each(f_.code_of(id), visit);
  }

  void plan(LoopId id) {
    const Loop& loop = loops_.all()[id];
    Plan& plan = plans_[id];
    for_each_own(loop, [&](const Inst& inst) { plan.changes.add(inst); });
    if (loop.height == 1) hold_halves(loop, plan);
    hoist_invariants(id, plan);
    if (loop.parent == kNoLoop) return;
    Plan& outer = plans_[loop.parent];
    outer.changes.add(plan.changes);
    raise(outer.pressure, plan.pressure);
    raise(outer.pin_counts, plan.pin_counts);
  }

  void hold_halves(const Loop& loop, Plan& plan) const {
    std::array<unsigned, abi::kGuestRegisters> savings = {};
    uint16_t changed = 0;
    bool has_helper = false;
    for_each_own(loop, [&](const Inst& inst) {
      has_helper |= inst.opcode == kCallHelper;
      if (const auto half = half_accessed(inst)) {
        if (inst.opcode != kLdr) changed |= 1 << *half;
        // Clearing a half takes one instruction in either place.
        if (inst.opcode != kStp) ++savings[*half];
      }
    });
    while (!has_helper && can_pin(plan, true)) {
      const unsigned half = std::ranges::max_element(savings) - savings.begin();
      if (std::exchange(savings[half], 0) == 0) break;
      if ((changed >> half & 1) == 0) continue;
      plan.held_halves |= 1 << half;
      pin(plan, true);
    }
  }

  // The blocks that run each time round: those from the header up to where the loop first forks.
  [[nodiscard]] std::set<BlockId> trunk_of(LoopId loop) const {
    std::set<BlockId> trunk;
    for (BlockId id = loops_.all()[loop].own_blocks.front(); trunk.insert(id).second;) {
      const auto stays = [&](const Inst& inst) {
        return has(inst.opcode, kToBlock) && loops_.contains(loop, inst.imm);
      };
      if (std::ranges::count_if(f_.code_of(id), stays) != 1) break;
      id = std::ranges::find_if(f_.code_of(id), stays)->imm;
    }
    return trunk;
  }

  // The invariants that the rest of a loop uses.
  std::map<Reg, Use> find_uses(LoopId loop, Invariants& invariants) const {
    std::map<Reg, Use> uses;
    const std::set<BlockId> trunk = trunk_of(loop);
    for (const BlockId id : loops_.all()[loop].own_blocks) {
      for (const Inst& inst : f_.code_of(id)) {
        if (invariants.number(inst.d) != Invariants::kVaries) continue;
        for (const Reg source : {inst.n, inst.m, inst.a}) {
          if (invariants.number(source) == Invariants::kVaries || pins_[source / 2] != kNoReg) continue;
          uses[source].needs_copy |= inst.opcode == kAssign || (has(inst.opcode, kTied) && source == inst.a);
          uses[source].is_certain |= trunk.contains(id);
        }
      }
    }
    return uses;
  }

  void hoist_invariants(LoopId loop, Plan& plan) {
    Invariants& invariants = plan.invariants.emplace(definitions_, plan.changes);
    const std::map<Reg, Use> uses = find_uses(loop, invariants);
    // In halves of an instruction, each time round.
    std::map<Invariants::Id, unsigned> savings;
    for (const auto& [value, use] : uses) {
      const Invariants::Id id = invariants.number(value);
      const unsigned cost = invariants.cost(id);
      savings[id] += (cost - std::min(cost, use.needs_copy ? 1U : 0U)) * (use.is_certain ? 2 : 1);
    }
    std::vector<std::pair<Invariants::Id, unsigned>> ranking(savings.begin(), savings.end());
    std::ranges::stable_sort(ranking, std::greater(), [](const auto& each) { return each.second; });
    for (const auto& [id, saving] : ranking) {
      if (saving >= 2 && can_pin(plan, invariants.is_vector(id)))
        plan.hoisted.push_back({id, pin(plan, invariants.is_vector(id))});
    }
    for (const Reg value : std::views::keys(uses)) {
      const auto hoisted = std::ranges::find(plan.hoisted, invariants.number(value), &Hoisted::value);
      if (hoisted != plan.hoisted.end()) pins_[value / 2] = hoisted->pin;
    }
  }

  // The hoisted values' definitions are left without users.
  void rewrite(BlockId id) {
    Block& block = f_.blocks[id];
    const LoopId around_head = loops_.innermost(heads_[id]);
    if (around_head == kNoLoop) return;
    block.reserved = plans_[around_head].reserved;
    if (const LoopId loop = loops_.innermost(id); loop != kNoLoop) block.held_halves = plans_[loop].held_halves;
    for (Inst& inst : f_.code_of(id)) {
      for (Reg* source : {&inst.n, &inst.m, &inst.a}) {
        if (is_virtual(*source) && pins_[*source / 2] != kNoReg) *source = pins_[*source / 2];
      }
      const auto half = half_accessed(inst);
      if (!half || (block.held_halves >> *half & 1) == 0) continue;
      inst = {.opcode = inst.opcode == kLdr ? kBind : kAssign,
              .d = inst.d,
              .n = inst.a,
              .imm = vector(abi::register_of_half(block.held_halves, *half)),
              .guest = inst.guest};
    }
  }

  // Of the loops that have anything to set up.
  [[nodiscard]] std::optional<LoopId> outermost_entered(BlockId from, BlockId to) const {
    std::optional<LoopId> outermost;
    for (LoopId loop = loops_.innermost(to); loop != kNoLoop && !loops_.contains(loop, from);
         loop = loops_.all()[loop].parent) {
      if (!plans_[loop].hoisted.empty() || plans_[loop].held_halves != 0) outermost = loop;
    }
    return outermost;
  }

  void set_up(Block& block, BlockId to, LoopId outermost) {
    block.reserved = f_.blocks[to].reserved;
    for (LoopId loop = loops_.innermost(to); loop <= outermost; loop = loops_.all()[loop].parent) {
      const Plan& plan = plans_[loop];
      transfer_halves(f_, kLdr, plan.held_halves, block.guest);
      std::map<Invariants::Id, Reg> done;
      for (const auto [value, pin] : plan.hoisted) {
        const Reg result = plan.invariants->compute(value, f_, block.guest, done);
        f_.instructions.push_back({.opcode = kAssign, .n = result, .imm = pin, .guest = block.guest});
      }
    }
  }

  Function& f_;
  const Loops& loops_;
  std::vector<Plan> plans_;
  std::vector<const Inst*> definitions_;  // until the first new instruction
  std::vector<Reg> pins_;                 // that take the place of virtual registers
  std::vector<BlockId> heads_;
};

}  // namespace

void hoist_from_loops(Function& function, Allocator& allocator) {
  const Loops loops(function);
  if (loops.all().empty()) return;
  drop_unused(function);
  Hoister(function, loops, allocator.measure(function)).run();
}

void store_held_halves(Function& function) {
  if (std::ranges::all_of(function.blocks, [](const Block& block) { return block.held_halves == 0; })) return;
  // The way from one loop to another leads through that one's new block, which holds none.
  const auto left_behind = [&](BlockId from, BlockId to) -> std::optional<uint32_t> {
    const uint16_t held = function.blocks[from].held_halves;
    return held != 0 && function.blocks[to].held_halves == 0 ? std::optional(held) : std::nullopt;
  };
  split_edges(function, left_behind, [&](Block& block, BlockId /*to*/, uint32_t held) {
    transfer_halves(function, kStr, held, block.guest);
  });
}

}  // namespace transom::aarch64
