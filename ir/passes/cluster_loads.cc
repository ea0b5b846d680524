// Every load that can fault needs the whole guest context in place, and for ymm registers that means writing
// their upper halves to memory. A CLUSTER is a vector load with the next few moved up behind it. A fault in any
// of them is replayed from the first, so what the instructions between them leave in the context need not be
// stored.
#include <algorithm>
#include <tuple>

#include "ir/passes/copier.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// Each waits in a temporary register.
constexpr size_t kMostLoads = 6;
constexpr uint32_t kReach = 400;

// A load to move up, and the first of its cluster.
struct Follower {
  uint32_t load;
  uint32_t head;
};

constexpr OpSet kCanBePassed([](Op op) { return is_pure(op) || op == Op::kStoreFlags || is_float(op); });

// Looks ahead from one load.
class Planner {
 public:
  Planner(const Function& function, uint32_t head) : f_(function), head_(head) {}

  // Adds the loads to move up, if that saves anything. Gives the last load of the cluster.
  uint32_t plan(uint32_t block_end, Scratch<Follower>& followers) {
    const uint32_t first = followers.size();
    uint32_t last = head_;
    int saving = 0;
    int best_saving = 0;
    uint32_t best_size = first;
    const uint32_t end = std::min(block_end, head_ + kReach);
    for (auto value = Value(head_ + 1); value < end; value = Value(value + 1)) {
      const Instruction& instruction = f_[value];
      if (kCanBePassed.contains(instruction.op)) continue;
      if (is_whole_load(instruction) && is_known_early(instruction.args[0])) {
        // The halves of a ymm operand stay together.
        const bool starts_operand = instruction.guest != f_[Value(last)].guest;
        if (starts_operand && followers.size() - first + 2 > kMostLoads) break;
        followers.push_back({value, head_});
        last = value;
      } else if (instruction.op == Op::kStoreContext) {
        saving += saving_of(instruction, last);
        stores_[instruction.aux] = value;
        if (saving > best_saving) std::tie(best_saving, best_size) = std::pair(saving, followers.size());
      } else {
        break;
      }
    }
    followers.resize(best_size);
    return best_size == first ? head_ : followers.back().load;
  }

 private:
  // Whether it can be computed at the head.
  [[nodiscard]] bool is_known_early(Value value) const {
    const Instruction& instruction = f_[value];
    if (value < head_) return true;
    if (instruction.op == Op::kLoadContext)
      return instruction.aux != kFlagsSlot && stores_[instruction.aux] == kNoValue;
    return is_pure(instruction.op) &&
           std::ranges::all_of(instruction.args, [&](Value argument) { return is_known_early(argument); });
  }

  // In host instructions.
  [[nodiscard]] int saving_of(const Instruction& store, uint32_t last_load) const {
    const bool has_home = store.aux < kFirstStateSlot;
    const Value source = store.args[0];
    // A load that could have gone straight to its home will need a move. One of a pair needs that anyway.
    const bool needs_move = has_home && source == last_load && source != head_;
    const Value earlier = stores_[store.aux];
    if (earlier == kNoValue || earlier > last_load) return needs_move ? -1 : 0;
    const Op lost = f_[f_[earlier].args[0]].op;
    const int spared = !has_home ? (lost != Op::kVectorConstant ? 1 : 0) : lost == Op::kShuffle ? 2 : 0;
    return spared - (needs_move ? 1 : 0);
  }

  const Function& f_;
  uint32_t head_;
  std::array<Value, kSlots> stores_ = {};
};

class Mover {
 public:
  explicit Mover(Function& function) : code_(function), moved_(code_.old.size()) {}

  void run(std::span<const Follower> followers) {
    Scratch<BlockId> ids;
    for (const BlockId id : code_.f.layout) ids.push_back(id);
    std::ranges::sort(ids, {}, [&](BlockId id) { return code_.f.blocks[id].begin; });
    for (const BlockId id : ids) {
      const Block block = code_.f.blocks[id];
      for (uint32_t index = block.begin; index < block.end; ++index) {
        if (!moved_[index]) code_.copy(index);
        if (!followers.empty() && followers.front().head == index) followers = gather(followers);
      }
      code_.close(id);
    }
  }

 private:
  // Takes the first cluster, and gives the rest.
  std::span<const Follower> gather(std::span<const Follower> followers) {
    Scratch<Value> loads;
    loads.push_back(code_.end_before(1));
    const uint32_t head = followers.front().head;
    for (; !followers.empty() && followers.front().head == head; followers = followers.subspan(1)) {
      const uint32_t follower = followers.front().load;
      const Instruction& address = code_.old[code_.old[follower].args[0]];
      const auto twin = std::ranges::find_if(loads, [&](Value load) {
        const Instruction& other = code_.f[code_.f[load].args[0]];
        return has(address.op, kLiteral) && other.op == address.op && other.imm == address.imm;
      });
      // Another thread could tell if a repeated load kept its value from before the loads in between.
      if (twin != loads.end() && !code_.f.is_ordered) {
        code_.place(follower, *twin);
        moved_[follower] = true;
      } else {
        move_up(follower, head);
        loads.push_back(code_.end_before(1));
      }
    }
    return followers;
  }

  // With what it depends on.
  void move_up(uint32_t index, uint32_t head) {
    if (index <= head || moved_[index]) return;
    for (const Value argument : code_.old[index].args) move_up(argument, head);
    moved_[index] = true;
    Instruction& moved = code_.copy(index);
    moved.replay = is_whole_load(moved) && (moved.guest != code_.old[head].guest || moved.replay);
    moved.guest = code_.old[head].guest;
    moved.live_flags = code_.old[head].live_flags;
    moved.is_first = false;
  }

  Copier code_;
  Scratch<bool> moved_;
};

}  // namespace

void cluster_loads(Function& function) {
  if (!function.may_replay || !function.has_vectors) return;
  Scratch<Follower> followers;
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    if (!block.has_whole_loads) continue;
    // The last has nothing to gather.
    uint32_t last = block.end - 1;
    while (last > block.begin && !is_whole_load(function.instructions[last])) --last;
    for (uint32_t index = block.begin; index < last; ++index) {
      if (is_whole_load(function.instructions[index]))
        index = Planner(function, index).plan(block.end, followers);
    }
  }
  std::ranges::sort(followers, {}, &Follower::load);
  if (!followers.empty()) Mover(function).run(followers);
}

}  // namespace transom::ir
