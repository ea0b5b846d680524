#include "backends/aarch64/barriers.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

namespace transom::aarch64 {
namespace {

using enum Opcode;
using ir::BlockId;

using Debts = uint8_t;
constexpr Debts kLaneLoads = 1 << 0;    // owed before any load or plain store, unless that is a lane access
constexpr Debts kOtherLoads = 1 << 1;   // owed before any load or plain store
constexpr Debts kOtherStores = 1 << 2;  // owed before any plain store
// A store of any kind, or an access to a frame that a later store may hand out. Owed before a fence, or a plain
// store that is no lane access.
constexpr Debts kUnfenced = 1 << 3;
constexpr Debts kAnyLoads = kLaneLoads | kOtherLoads;
constexpr Debts kOfOtherCode = kOtherStores | kUnfenced;
constexpr Debts kAllDebts = kAnyLoads | kOfOtherCode;

struct Demand {
  Debts due = 0;  // before the instruction
  Debts left = 0;
};

Demand demand_of(const Inst& inst) {
  const bool stores = has(inst.opcode, kStores);
  switch (inst.order) {
    case Order::kAcquire: return {.due = kAnyLoads};
    case Order::kRelease: return {.left = kOtherStores | kUnfenced};
    case Order::kLocked:
    case Order::kLook: return {};
    case Order::kPlain:
      return stores ? Demand{kAllDebts, kOtherStores | kUnfenced} : Demand{kAnyLoads, kOtherLoads};
    case Order::kLanes:
      return stores ? Demand{kOtherLoads | kOtherStores, kUnfenced} : Demand{kOtherLoads, kLaneLoads};
    case Order::kNone: break;
  }
  if (inst.opcode == kDmbAll) return {.due = kAllDebts};
  if (leaves_function(inst)) return {kAnyLoads, kOfOtherCode};
  return {.left = inst.point != 0 && has(inst.opcode, kLoads | kStores) ? kUnfenced : Debts{0}};
}

// Whether `access` is another part of the operand that `previous` is part of.
bool continues(const Inst* previous, const Inst& access) {
  return access.is_later_part && previous != nullptr && previous->order == access.order;
}

bool is_shared_access(const Inst& inst) { return inst.order != Order::kNone && inst.order != Order::kLook; }

// A plain load can order itself without a barrier. That is no gain if one is about to come anyway.
bool should_tie_to_acquire(const Inst& load, std::span<const Inst> rest) {
  if (load.order != Order::kPlain || has(load.opcode, kStores)) return false;
  const auto next = std::ranges::find_if(
      rest, [](const Inst& inst) { return is_shared_access(inst) || inst.opcode == kDmbAll; });
  return next == rest.end() ||
         !(continues(&load, *next) || next->order == Order::kLocked || demand_of(*next).due == kAllDebts);
}

// Whether two loads are all of one vector operand, and the first's value is still in its register.
bool are_halves(const Inst& first, const Inst& second) {
  return first.opcode == kLdr && second.opcode == kLdr && !first.is_later_part && first.size == second.size &&
         std::none_of(&first + 1, &second + 1, [&](const Inst& inst) { return writes(inst, first.d); });
}

// Writes one block's code with its barriers.
class BlockWriter {
 public:
  BlockWriter(std::vector<Inst>& out, Debts debts) : out_(out), debts_(debts) {}

  [[nodiscard]] Debts debts() const { return debts_; }

  void pay(Debts due, int32_t guest) {
    const Debts owed = debts_ & due;
    if (owed == 0) return;
    if (last_barrier_ && (owed & since_barrier_) == 0) {
      out_[*last_barrier_].opcode = kDmbAll;
      debts_ &= since_barrier_;
      return;
    }
    const Opcode opcode = (owed & ~kAnyLoads) == 0 ? kDmbLoads : owed == kOtherStores ? kDmbStores : kDmbAll;
    debts_ &= ~(opcode == kDmbLoads ? kAnyLoads : opcode == kDmbStores ? kOtherStores : kAllDebts);
    last_barrier_ = out_.size();
    since_barrier_ = 0;
    out_.push_back({.opcode = opcode, .guest = guest});
  }

  // Adds the first instruction of `code`.
  void add(std::span<const Inst> code) {
    const Inst& inst = code.front();
    const Demand demand = demand_of(inst);
    const bool is_later_part = continues(last_access_, inst);
    if (!is_later_part) pay(demand.due, inst.guest);
    if (inst.opcode != kDmbAll) out_.push_back(inst);
    const Inst* const previous = last_access_;
    if (is_shared_access(inst)) last_access_ = &inst;

    if (inst.order == Order::kLocked) {
      debts_ = 0;
    } else if (inst.order == Order::kLook) {
      if ((debts_ & kLaneLoads) != 0) incur(kOtherLoads);
    } else if (should_tie_to_acquire(inst, code.subspan(1)) &&
               (!is_later_part || are_halves(*previous, inst))) {
      const Reg other = is_later_part ? previous->d : inst.opcode == kLdp ? inst.a : kNoReg;
      out_.push_back(
          {.opcode = kAcquireAfter, .size = inst.size, .n = inst.d, .m = other, .guest = inst.guest});
      debts_ &= ~kOtherLoads;
    } else {
      incur(demand.left);
    }
  }

 private:
  void incur(Debts debts) {
    debts_ |= debts;
    since_barrier_ |= debts;
  }

  std::vector<Inst>& out_;
  Debts debts_;
  std::optional<size_t> last_barrier_;  // which can be made stronger, in place of another
  Debts since_barrier_ = 0;
  const Inst* last_access_ = nullptr;
};

// Decides which debts are paid on the way into each block, so that no busy path pays for those of a rare one.
// A loop is taken to be the blocks that lie between the two ends of a backward branch. A wrong guess costs only
// time.
class TollPlanner {
 public:
  explicit TollPlanner(const Function& function)
      : f_(function), facts_(function.blocks.size()), before_(function.layout.size() + 1) {}

  ir::Scratch<Debts> plan() {
    for (uint32_t position = 0; position < f_.layout.size(); ++position) survey(position);
    ir::Scratch<Debts> tolls(f_.blocks.size());
    ir::Scratch<uint32_t> lane_loop_ends(f_.layout.size());
    for (const BlockId id : f_.layout) {
      for (const Inst& inst : f_.code_of(id)) {
        if (!has(inst.opcode, kToBlock)) continue;
        // A block that only one other leads to may have been moved out of the way.
        const uint32_t begin = facts_[inst.imm].position;
        const Facts& source = facts_[id];
        const bool is_detour =
            source.predecessors == 1 && facts_[source.predecessor].position + 1 < source.position;
        const uint32_t end = facts_[is_detour ? source.predecessor : id].position + 1;
        if (begin >= end) continue;
        const auto loop_has = [&](uint32_t Counts::* kind) {
          return before_[end].*kind != before_[begin].*kind;
        };
        if (loop_has(&Counts::lane_stores) && !loop_has(&Counts::other_stores)) tolls[inst.imm] |= kOtherStores;
        if (loop_has(&Counts::lane_loads) && !loop_has(&Counts::other_loads))
          lane_loop_ends[begin] = std::max(lane_loop_ends[begin], end);
      }
    }
    for (const BlockId id : std::views::reverse(f_.layout)) facts_[id].loads_lanes_next = loads_lanes_next(id);
    uint32_t lane_loop_end = 0;
    for (const BlockId id : f_.layout) {
      const Facts& block = facts_[id];
      lane_loop_end = std::max(lane_loop_end, lane_loop_ends[block.position]);
      if (block.predecessors == 1 && f_.blocks[id].entry == ir::Entry::kNone) continue;
      tolls[id] |= block.loads_lanes_next || block.position < lane_loop_end ? kOtherLoads : kAnyLoads;
    }
    return tolls;
  }

 private:
  struct Facts {
    uint32_t position = 0;
    uint32_t predecessors = 0;
    BlockId predecessor = ir::kNoBlock;
    bool loads_lanes_next = false;  // on every path, before the debt of earlier lane loads falls due
  };
  // Of instructions. Leaving the function counts as both other kinds.
  struct Counts {
    uint32_t lane_loads = 0;
    uint32_t lane_stores = 0;
    uint32_t other_loads = 0;
    uint32_t other_stores = 0;
  };

  void survey(uint32_t position) {
    const BlockId id = f_.layout[position];
    facts_[id].position = position;
    Counts counts = before_[position];
    for (const Inst& inst : f_.code_of(id)) {
      const Demand demand = demand_of(inst);
      if (inst.order == Order::kLanes) ++(has(inst.opcode, kStores) ? counts.lane_stores : counts.lane_loads);
      if ((demand.due & kLaneLoads) != 0) ++counts.other_loads;
      if ((demand.left & kOtherStores) != 0) ++counts.other_stores;
      if (!has(inst.opcode, kToBlock)) continue;
      ++facts_[inst.imm].predecessors;
      facts_[inst.imm].predecessor = id;
    }
    before_[position + 1] = counts;
  }

  [[nodiscard]] bool loads_lanes_next(BlockId id) const {
    for (const Inst& inst : f_.code_of(id)) {
      const Demand demand = demand_of(inst);
      if ((demand.left & kLaneLoads) != 0) return true;
      if ((demand.due & kLaneLoads) != 0) return false;
      if (has(inst.opcode, kToBlock) && !facts_[inst.imm].loads_lanes_next) return false;
    }
    return f_.code_of(id).back().opcode == kB;
  }

  const Function& f_;
  ir::Scratch<Facts> facts_;
  ir::Scratch<Counts> before_;  // each position of the layout
};

class Placer {
 public:
  explicit Placer(Function& function)
      : f_(function),
        tolls_(TollPlanner(function).plan()),
        debts_(function.blocks.size()),
        is_pending_(function.blocks.size(), true),
        pending_(function.layout.rbegin(), function.layout.rend()) {}

  void run() {
    for (const BlockId id : f_.layout) debts_[id] = f_.blocks[id].entry != ir::Entry::kNone ? kOfOtherCode : 0;
    while (!pending_.empty()) {
      const BlockId id = pending_.back();
      pending_.pop_back();
      is_pending_[id] = false;
      write(id);
      out_.clear();
    }
    for (const BlockId id : f_.layout) {
      const uint32_t begin = out_.size();
      write(id);
      f_.blocks[id].begin = begin;
      f_.blocks[id].end = out_.size();
    }
    f_.instructions.swap(out_);
  }

 private:
  void branch(BlockWriter& writer, const Inst& inst) {
    const auto target = static_cast<BlockId>(inst.imm);
    writer.pay(tolls_[target], inst.guest);
    out_.push_back(inst);
    if ((writer.debts() & ~debts_[target]) == 0) return;
    debts_[target] |= writer.debts();
    if (!std::exchange(is_pending_[target], true)) pending_.push_back(target);
  }

  void write(BlockId id) {
    BlockWriter writer(out_, debts_[id]);
    for (std::span<const Inst> code = f_.code_of(id); !code.empty(); code = code.subspan(1)) {
      const Inst& inst = code.front();
      if (inst.opcode == kNop) continue;
      if (!has(inst.opcode, kToBlock)) {
        writer.add(code);
      } else if (code.size() == 2 && has(inst.opcode, kConditional) && code[1].opcode == kB &&
                 (writer.debts() & tolls_[inst.imm] & ~tolls_[code[1].imm]) != 0) {
        // The other way leaves first, and so passes no barrier that it does not need.
        Inst opposite = inverse(inst);
        opposite.imm = code[1].imm;
        branch(writer, opposite);
        return branch(writer, {.opcode = kB, .imm = inst.imm, .guest = inst.guest});
      } else {
        branch(writer, inst);
      }
    }
  }

  Function& f_;
  ir::Scratch<Debts> tolls_;
  ir::Scratch<Debts> debts_;  // at the start of each block
  ir::Scratch<bool> is_pending_;
  ir::Scratch<BlockId> pending_;
  std::vector<Inst> out_;
};

}  // namespace

void place_barriers(Function& function) {
  const auto may_need_barrier = [](const Inst& inst) {
    return inst.order == Order::kPlain || inst.order == Order::kLanes || inst.opcode == kDmbAll;
  };
  if (std::ranges::any_of(function.instructions, may_need_barrier)) Placer(function).run();
}

}  // namespace transom::aarch64
