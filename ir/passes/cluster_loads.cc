// Every load that can fault needs the whole guest context in place, and for ymm registers that means writing
// their upper halves to memory. A CLUSTER is a stretch of a block from one load to a later one, in which the
// stores to the context wait until the end. A fault in any of its loads is replayed from the first, so a value
// that the guest overwrites meanwhile is never stored.
#include <algorithm>
#include <tuple>

#include "ir/passes/copier.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// What waits to be stored takes temporary registers.
constexpr unsigned kMostVectors = 10;
constexpr unsigned kMostIntegers = 3;
// How many further loads are tried for a better end. It keeps the work linear.
constexpr unsigned kPatience = 6;

// Both are loads.
struct Cluster {
  uint32_t first;
  uint32_t last;
};

// A pop is better left to pair with its neighbour.
bool is_repeatable_load(const Instruction& instruction) {
  return has(instruction.op, kPlainAccess) && !has(instruction.op, kWrites) &&
         Access(instruction.aux) != Access::kStack;
}

// Looks ahead from one load. Costs are in halves of a host instruction.
class Planner {
 public:
  Planner(const Function& function, uint32_t first) : f_(function), first_(Value(first)), last_(first_) {}

  // The last load of the cluster that saves most, which is the first if none does.
  uint32_t plan() {
    Value best = first_;
    int best_saving = 0;
    unsigned patience = kPatience;
    bool is_past_instruction = false;  // of the last load, which must have no other part that can fault
    for (auto value = Value(first_ + 1);; value = Value(value + 1)) {
      const Instruction& instruction = f_[value];
      is_past_instruction |= instruction.is_first;
      if (instruction.op == Op::kStoreContext) {
        note_store(value);
      } else if (!can_be_repeated(instruction)) {
        if (is_past_instruction && saving_ > best_saving)
          std::tie(best, best_saving, patience) = std::tuple(last_, saving_, kPatience);
        if (is_past_instruction && patience-- == 0) return best;
        if (!is_repeatable_load(instruction) || !postpone_stores()) return best;
        last_ = value;
        is_past_instruction = false;
      }
    }
  }

 private:
  [[nodiscard]] bool can_be_repeated(const Instruction& instruction) const {
    if (instruction.op == Op::kStoreFlags) return f_[first_].live_flags == 0;
    return is_pure(instruction.op) || is_float(instruction.op);
  }

  [[nodiscard]] const Instruction& source_of(Value store) const { return f_[f_[store].args[0]]; }
  [[nodiscard]] bool is_copy(Value store) const {
    const Op op = source_of(store).op;
    return op == Op::kLoadContext || op == Op::kConstant || op == Op::kVectorConstant;
  }

  // A result that could have been made in its home may need a move.
  [[nodiscard]] int cost_of_waiting(Value store) const {
    return f_[store].aux >= kFirstStateSlot || is_copy(store) ? 0 : 2;
  }

  [[nodiscard]] int cost_of_storing(Value store) const {
    if (f_[store].aux >= kFirstStateSlot) return source_of(store).op == Op::kVectorConstant ? 1 : 2;
    // A shuffle often melts into its user.
    return is_copy(store) || source_of(store).op == Op::kShuffle ? 2 : 0;
  }

  void note_store(Value store) {
    const Value earlier = std::exchange(stores_[f_[store].aux], store);
    if (earlier != kNoValue && earlier < last_) saving_ += cost_of_waiting(earlier) + cost_of_storing(earlier);
  }

  // Past another load. False if too many would wait.
  bool postpone_stores() {
    unsigned vectors = 0;
    unsigned integers = 0;
    for (const Value store : stores_) {
      if (store == kNoValue) continue;
      if (store > last_) saving_ -= cost_of_waiting(store);
      if (!is_copy(store)) ++(source_of(store).type == Type::kVector ? vectors : integers);
    }
    return vectors <= kMostVectors && integers <= kMostIntegers;
  }

  const Function& f_;
  Value first_;
  Value last_;
  int saving_ = 0;                         // if the cluster ends at last_
  std::array<Value, kSlots> stores_ = {};  // the latest to each slot
};

class Rewriter {
 public:
  explicit Rewriter(Function& function) : code_(function) {}

  void run(std::span<const Cluster> clusters) {
    Scratch<BlockId> ids(code_.f.layout.begin(), code_.f.layout.end());
    std::ranges::sort(ids, {}, [&](BlockId id) { return code_.f.blocks[id].begin; });
    for (const BlockId id : ids) {
      const Block block = code_.f.blocks[id];
      for (uint32_t index = block.begin; index < block.end; ++index) {
        code_.copy(index);
        if (clusters.empty() || clusters.front().first != index) continue;
        copy_rest(clusters.front());
        index = clusters.front().last;
        clusters = clusters.subspan(1);
      }
      code_.close(id);
    }
  }

 private:
  // An earlier load of the same constant, or kNoValue. In ordered code another thread could tell.
  [[nodiscard]] Value twin_of(const Instruction& load, std::span<const Value> earlier) const {
    const Instruction& address = code_.old[load.args[0]];
    if (code_.f.is_ordered || !has(address.op, kLiteral)) return kNoValue;
    const auto twin = std::ranges::find_if(earlier, [&](Value value) {
      const Instruction& other = code_.f[value];
      const Instruction& other_address = code_.f[other.args[0]];
      return other.op == load.op && other.size == load.size && other.imm == load.imm &&
             other_address.op == address.op && other_address.imm == address.imm;
    });
    return twin != earlier.end() ? *twin : kNoValue;
  }

  void copy_rest(Cluster cluster) {
    constexpr size_t kRememberedLoads = 6;
    const Instruction& first = code_.old[cluster.first];
    Scratch<Value> loads = {code_.end_before(1)};
    Scratch<Instruction> stores;
    std::array<Value, kSlots> waiting = {};
    for (uint32_t index = cluster.first + 1; index <= cluster.last; ++index) {
      const Instruction& old = code_.old[index];
      const bool is_load = is_repeatable_load(old);
      const size_t remembered = std::min(loads.size(), kRememberedLoads);
      const Value known = is_load ? twin_of(old, {&*(loads.end() - remembered), remembered})
                          : old.op == Op::kLoadContext ? waiting[old.aux]
                                                       : kNoValue;
      if (known != kNoValue) {
        code_.place(index, known);
        continue;
      }
      Instruction& copy = old.op == Op::kStoreContext ? code_.copy_to(stores, index) : code_.copy(index);
      if (old.op == Op::kStoreContext) waiting[old.aux] = copy.args[0];
      if (is_load) loads.push_back(code_.end_before(1));
      copy.replay |= is_load && old.guest != first.guest;
      copy.live_flags = first.live_flags | (is_load ? 0 : old.live_flags);
      copy.guest = first.guest;
      copy.is_first = false;
    }
    code_.append_stores({stores.data(), stores.size()});
  }

  Copier code_;
};

}  // namespace

void cluster_loads(Function& function) {
  if (!function.may_replay || !function.has_vectors) return;
  Scratch<Cluster> clusters;
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    if (!block.has_vector_loads) continue;
    for (uint32_t index = block.begin; index < block.end; ++index) {
      if (!is_repeatable_load(function.instructions[index])) continue;
      const uint32_t last = Planner(function, index).plan();
      if (last != index) clusters.push_back({std::exchange(index, last), last});
    }
  }
  std::ranges::sort(clusters, {}, &Cluster::first);
  if (!clusters.empty()) Rewriter(function).run({clusters.data(), clusters.size()});
}

}  // namespace transom::ir
