#include "backends/aarch64/scheduler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace transom::aarch64 {
namespace {

using enum Opcode;

constexpr unsigned kWindow = 32;  // instructions
using Set = uint32_t;             // of instructions in the window
using Order = std::array<uint8_t, kWindow>;
// Stands for the flags among the registers.
constexpr Reg kFlags = Reg(1);

Set bit(unsigned index) { return Set{1} << index; }

bool can_move(const Inst& inst) {
  const Latency latency = info(inst.opcode).latency;
  return (latency == Latency::kSimple || latency == Latency::kMultiply) &&
         (inst.opcode == kMoveImmediate || !has(inst.opcode, kEffect | kMacro)) && !is_vector(inst.d) &&
         !is_vector(inst.n);
}

// Cycles from a producer's issue until its result can be used, on Cortex-A53 and A55. Only arithmetic takes a
// result of other arithmetic early.
uint8_t delay(const Inst& producer, const Inst& user, Reg reg) {
  const Latency latency = info(producer.opcode).latency;
  const bool is_forwarded = info(user.opcode).latency == Latency::kSimple;
  if (writes_back(producer) && reg == producer.n) return is_forwarded ? 1 : 3;
  if (latency != Latency::kSimple) return 4;
  if (!is_forwarded) return 3;
  return reg == user.m && (user.amount != 0 || user.modifier != Modifier::kLsl) ? 2 : 1;
}

// A part of the guest's state. Each function gives what the instruction must come after.
struct Observed {
  Set changes = 0;
  Set last_look = 0;

  Set change(unsigned index) {
    changes |= bit(index);
    return last_look;
  }
  Set look(unsigned index) {
    last_look = bit(index);
    return changes;
  }
};

class Window {
 public:
  explicit Window(std::span<Inst> code) : code_(code) {}

  // Says how much of the code the window covers.
  size_t run() {
    size_t covered = 0;
    for (; covered < code_.size() && count_ < kWindow; ++covered) {
      if (code_[covered].opcode != kNop) add(covered);
    }
    if (count_ < 3 || movable_ == 0) return covered;
    find_heights();
    Order old = {};
    for (unsigned i = 0; i < count_; ++i) old[i] = i;
    const Order order = choose_order();
    if (order == old || cycles(order) >= cycles(old)) return covered;
    ir::Scratch<Inst> ordered;
    for (unsigned i = 0; i < count_; ++i) ordered.push_back(code_[nodes_[order[i]].position]);
    for (unsigned i = 0; i < count_; ++i) code_[nodes_[i].position] = ordered[i];
    return covered;
  }

 private:
  struct Input {
    uint8_t producer;
    uint8_t delay;
  };
  struct Node {
    uint32_t position;
    Set after;  // what must come earlier
    std::array<Input, 4> inputs;
    uint8_t input_count;
    uint8_t height;  // cycles from its issue until all that needs it is done
    uint8_t tail;    // the same, with only the later blocks in mind
    bool is_access;
  };
  struct Pipeline {
    std::array<unsigned, kWindow> issued = {};
    unsigned cycle = 0;
    unsigned slots_taken = 0;
    bool has_access = false;
  };

  void read(Node& node, Reg reg) {
    if (reg == kNoReg || reg == kZeroReg) return;
    users_[reg] |= bit(count_);
    if (writer_[reg] == 0) return;
    const uint8_t producer = writer_[reg] - 1;
    node.after |= bit(producer);
    node.inputs[node.input_count++] = {producer,
                                       delay(code_[nodes_[producer].position], code_[node.position], reg)};
  }

  void write(Node& node, Reg reg) {
    if (reg == kNoReg || reg == kZeroReg) return;
    node.after |= std::exchange(users_[reg], bit(count_)) & ~bit(count_);
    writer_[reg] = count_ + 1;
  }

  void add(size_t position) {
    const Inst& inst = code_[position];
    Node& node = nodes_[count_] = {};
    node.position = position;
    node.after = last_fence_;
    node.is_access = has(inst.opcode, kLoads | kStores);
    const bool moves = can_move(inst);
    const bool is_opaque = !moves && has(inst.opcode, kMacro);
    read(node, inst.n);
    read(node, inst.m);
    if (inst.opcode != kLdp) read(node, inst.a);
    if (has(inst.opcode, kReadsNzcv) || is_opaque) read(node, kFlags);
    write(node, inst.d);
    if (inst.opcode == kLdp) write(node, inst.a);
    if (node.is_access && writes_back(inst)) write(node, inst.n);
    if (has(inst.opcode, kSetsNzcv) || is_opaque) write(node, kFlags);
    if (is_opaque) write(node, gpr(abi::kScratch0));

    const bool sets_register = inst.d != kNoReg && inst.d != kZeroReg && !is_temporary(inst.d);
    const bool sets_flags = has(inst.opcode, kSetsNzcv);
    if (sets_register || sets_flags) node.tail = info(inst.opcode).latency == Latency::kSimple ? 2 : 4;
    if (moves) {
      movable_ |= bit(count_);
      if (sets_register) node.after |= registers_.change(count_);
      if (sets_flags) node.after |= flags_.change(count_);
    } else {
      node.after |= std::exchange(last_fixed_, bit(count_));
      if (inst.point != 0 || has(inst.opcode, kEffect)) {
        node.after |= registers_.look(count_);
        if ((inst.point & kNzcvIsDead) == 0) node.after |= flags_.look(count_);
      }
      if (has(inst.opcode, kBranches) || inst.opcode == kStatePoint) {
        node.after = bit(count_) - 1;
        last_fence_ = bit(count_);
      }
    }
    ++count_;
  }

  void find_heights() {
    for (unsigned i = count_; i-- > 0;) {
      Node& node = nodes_[i];
      node.height = std::max(node.height, node.tail);
      const auto raise = [&](unsigned earlier, unsigned height) {
        nodes_[earlier].height = std::max<unsigned>(nodes_[earlier].height, height);
      };
      for (Set left = node.after; left != 0; left &= left - 1) raise(std::countr_zero(left), node.height);
      for (const Input& input : std::span(node.inputs).first(node.input_count))
        raise(input.producer, node.height + input.delay);
    }
  }

  [[nodiscard]] unsigned earliest(const Pipeline& pipeline, const Node& node) const {
    unsigned cycle =
        pipeline.cycle + (pipeline.slots_taken == 2 || (pipeline.has_access && node.is_access) ? 1 : 0);
    for (const Input& input : std::span(node.inputs).first(node.input_count))
      cycle = std::max(cycle, pipeline.issued[input.producer] + input.delay);
    return cycle;
  }

  void issue(Pipeline& pipeline, unsigned index) const {
    const unsigned cycle = pipeline.issued[index] = earliest(pipeline, nodes_[index]);
    if (std::exchange(pipeline.cycle, cycle) != cycle) {
      pipeline.slots_taken = 0;
      pipeline.has_access = false;
    }
    ++pipeline.slots_taken;
    pipeline.has_access |= nodes_[index].is_access;
  }

  // Always what can issue first, and of those what heads the longest chain.
  [[nodiscard]] Order choose_order() const {
    Order order = {};
    Pipeline pipeline;
    Set waiting = ir::low_bits(count_);
    for (unsigned i = 0; i < count_; ++i) {
      unsigned best = ~0U;
      for (Set left = waiting; left != 0; left &= left - 1) {
        const unsigned index = std::countr_zero(left);
        const Node& node = nodes_[index];
        if ((node.after & waiting) == 0)
          best = std::min(best, earliest(pipeline, node) << 16 | (0xffU - node.height) << 8 | index);
      }
      order[i] = best & 0xff;
      issue(pipeline, order[i]);
      waiting &= ~bit(order[i]);
    }
    return order;
  }

  // In halves of a cycle.
  [[nodiscard]] unsigned cycles(const Order& order) const {
    Pipeline pipeline;
    for (unsigned i = 0; i < count_; ++i) issue(pipeline, order[i]);
    return (2 * pipeline.cycle) + pipeline.slots_taken;
  }

  std::span<Inst> code_;
  std::array<Node, kWindow> nodes_;
  unsigned count_ = 0;
  std::array<uint8_t, kFirstVirtual> writer_ = {};  // of each register, counted from 1
  std::array<Set, kFirstVirtual> users_ = {};       // that one, and the readers since
  Set movable_ = 0;
  Observed registers_;
  Observed flags_;
  Set last_fixed_ = 0;
  Set last_fence_ = 0;
};

}  // namespace

void schedule(std::span<Inst> code) {
  while (code.size() >= 3 && std::ranges::any_of(code, can_move)) code = code.subspan(Window(code).run());
}

}  // namespace transom::aarch64
