// Every load that can fault needs the whole guest context in place, and for ymm registers that means writing
// their upper halves to memory. A CLUSTER is a vector load with the next few moved up behind it. A fault in any
// of them is replayed from the first, so what the instructions between them leave in the context need not be
// stored.
#include <tuple>
#include <vector>

#include "ir/passes/copier.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// Each waits in a temporary register.
constexpr size_t kMostLoads = 6;
constexpr uint32_t kReach = 400;

struct Cluster {
  uint32_t head;
  std::vector<uint32_t> followers;
};

bool is_whole_load(const Instruction& instruction) {
  return instruction.op == Op::kLoadVector && instruction.size == kVectorBytes;
}

// Looks ahead from one load.
class Planner {
 public:
  Planner(const Function& function, uint32_t head) : f_(function), head_(head) {}

  // The loads to move up, if that saves anything.
  std::vector<uint32_t> followers(uint32_t block_end) {
    std::vector<uint32_t> loads;
    int saving = 0;
    int best_saving = 0;
    size_t best_count = 0;
    for (auto value = Value(head_ + 1); value < std::min(block_end, head_ + kReach); value = Value(value + 1)) {
      const Instruction& instruction = f_[value];
      if (is_whole_load(instruction) && is_known_early(instruction.args[0])) {
        // The halves of a ymm operand stay together.
        const bool starts_operand = instruction.guest != f_[Value(loads.empty() ? head_ : loads.back())].guest;
        if (starts_operand && loads.size() + 2 > kMostLoads) break;
        loads.push_back(value);
      } else if (instruction.op == Op::kStoreContext) {
        saving += saving_of(instruction, loads.empty() ? head_ : loads.back());
        stores_[instruction.aux] = value;
        if (saving > best_saving) std::tie(best_saving, best_count) = std::pair(saving, loads.size());
      } else if (!is_pure(instruction.op) && instruction.op != Op::kStoreFlags && !is_float(instruction.op)) {
        break;
      }
    }
    loads.resize(best_count);
    return loads;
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

  void run(const std::vector<Cluster>& clusters) {
    auto next = clusters.begin();
    for (const BlockId id : code_.blocks()) {
      const Block block = code_.f.blocks[id];
      for (uint32_t index = block.begin; index < block.end; ++index) {
        if (!moved_[index]) code_.copy(index);
        if (next != clusters.end() && next->head == index) gather(*next++);
      }
      code_.close(id);
    }
  }

 private:
  void gather(const Cluster& cluster) {
    std::vector<Value> loads = {code_.end_before(1)};
    for (const uint32_t follower : cluster.followers) {
      const Instruction& address = code_.old[code_.old[follower].args[0]];
      const auto twin = std::ranges::find_if(loads, [&](Value load) {
        const Instruction& other = code_.f[code_.f[load].args[0]];
        return address.op <= Op::kAddress && other.op == address.op && other.imm == address.imm;
      });
      if (twin != loads.end()) {
        code_.place(follower, *twin);
        moved_[follower] = true;
      } else {
        move_up(follower, cluster.head);
        loads.push_back(code_.end_before(1));
      }
    }
  }

  // With what it depends on.
  void move_up(uint32_t index, uint32_t head) {
    if (index <= head || moved_[index]) return;
    for (const Value argument : code_.old[index].args) move_up(argument, head);
    moved_[index] = true;
    code_.copy(index);
    Instruction& moved = code_.f.instructions.back();
    moved.replay = is_whole_load(moved) && (moved.guest != code_.old[head].guest || moved.replay);
    moved.guest = code_.old[head].guest;
    moved.live_flags = code_.old[head].live_flags;
    moved.is_first = false;
  }

  Copier code_;
  std::vector<bool> moved_;
};

}  // namespace

void cluster_loads(Function& function) {
  if (!function.may_replay || !function.has_vectors) return;
  std::vector<Cluster> clusters;
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    for (uint32_t index = block.begin; index < block.end; ++index) {
      if (!is_whole_load(function.instructions[index])) continue;
      Cluster cluster = {index, Planner(function, index).followers(block.end)};
      if (cluster.followers.empty()) continue;
      index = cluster.followers.back();
      clusters.push_back(std::move(cluster));
    }
  }
  std::ranges::sort(clusters, {}, &Cluster::head);
  if (!clusters.empty()) Mover(function).run(clusters);
}

}  // namespace transom::ir
