// An operand that must be aligned is reached through a PROBE, an Aligned. Once that access has succeeded the
// low bits of its address are known, and often they are known from how the address was made.
#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "ir/passes/passes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

constexpr unsigned kMostBits = 5;
constexpr unsigned kMostRounds = 8;
constexpr unsigned kSearchDepth = 3;
constexpr unsigned kRegisters = vector_slot(0);

// The low bits of an integer, as far as they are known.
struct Residue {
  uint8_t bits = 0;
  uint8_t value = 0;

  Residue() = default;
  Residue(unsigned count, uint64_t number) : bits(std::min(count, kMostBits)), value(number & low_bits(bits)) {}
  bool operator==(const Residue&) const = default;

  [[nodiscard]] unsigned zeros() const { return std::countr_zero(value | 1U << bits); }
  [[nodiscard]] bool is_multiple_of(unsigned alignment) const { return 1U << zeros() >= alignment; }
};

Residue operator+(Residue a, Residue b) { return {std::min(a.bits, b.bits), uint64_t{a.value} + b.value}; }
Residue operator-(Residue a, Residue b) { return {std::min(a.bits, b.bits), uint64_t{a.value} - b.value}; }
Residue common(Residue a, Residue b) { return {(a - b).zeros(), a.value}; }

using Registers = std::array<Residue, kRegisters>;

class Finder {
 public:
  explicit Finder(Function& function)
      : f_(function), residues_(function.instructions.size()), at_heads_(function.blocks.size()) {}

  // A head starts with what first arrives there, and its tree is walked again whenever that has to give way.
  void run() {
    for (const BlockId id : f_.layout) {
      if (!f_.blocks[id].is_head()) continue;
      heads_.push_back(id);
      at_heads_[id].is_reached = at_heads_[id].is_due = f_.blocks[id].entry != Entry::kNone;
    }
    for (unsigned round = 1; sweep(); ++round) {
      if (round != kMostRounds) continue;
      for (const BlockId id : heads_) at_heads_[id] = {.is_reached = true};
    }
    count_uses();
    for (const BlockId id : heads_) walk(id);
  }

 private:
  struct Head {
    Registers registers = {};
    bool is_reached = false;
    bool is_due = false;
  };
  struct State {
    std::array<Value, kRegisters> bound = {};
    uint32_t lessons = 0;
    Value last_probe = kNoValue;  // if the last access went through one
  };

  // Says whether any tree was due.
  bool sweep() {
    bool found = false;
    for (const BlockId id : heads_) {
      if (!std::exchange(at_heads_[id].is_due, false)) continue;
      found = true;
      walk(id);
    }
    return found;
  }

  void count_uses() {
    uses_.resize(f_.instructions.size());
    for (const BlockId id : f_.layout) {
      for (const Instruction& instruction : f_.code_of(id)) {
        if (!belongs_to_block(instruction.op)) continue;
        for (const Value argument : instruction.args) ++uses_[argument];
      }
    }
  }

  void walk(BlockId head) {
    State state;
    entering_ = at_heads_[head].registers;
    lessons_.clear();
    for (Value phi = f_.blocks[head].last_phi; phi != kNoValue; phi = Value(f_[phi].imm)) {
      if (f_[phi].aux >= kRegisters) continue;
      state.bound[f_[phi].aux] = phi;
      residues_[phi] = entering_[f_[phi].aux];
    }
    walk_tree(f_, head, state, [&](BlockId id, State& inherited) { visit(id, inherited); });
  }

  void visit(BlockId id, State& state) {
    for (; lessons_.size() > state.lessons; lessons_.pop_back())
      residues_[lessons_.back().first] = lessons_.back().second;
    for (Instruction& instruction : f_.code_of(id)) {
      if (!belongs_to_block(instruction.op)) continue;
      resolve_arguments(f_, instruction);
      const Value value = f_.value_of(instruction);
      if (instruction.op == Op::kStoreContext && instruction.aux < kRegisters)
        state.bound[instruction.aux] = instruction.args[0];
      residues_[value] = computed(instruction, 0);
      if (instruction.op == Op::kAligned && !uses_.empty()) simplify(instruction, state.last_probe);
      if (has(instruction.op, kPlainAccess)) state.last_probe = learn_from(instruction);
    }
    state.lessons = lessons_.size();
    for (const BlockId next : f_.blocks[id].successors) {
      if (next != kNoBlock && f_.blocks[next].is_head() && uses_.empty()) arrive(at_heads_[next], state);
    }
  }

  void arrive(Head& head, const State& state) const {
    Registers arriving = entering_;
    for (unsigned i = 0; i < kRegisters; ++i) {
      if (state.bound[i] != kNoValue) arriving[i] = residue_of(state.bound[i]);
      if (head.is_reached) arriving[i] = common(arriving[i], head.registers[i]);
    }
    if (!head.is_reached || arriving != head.registers) head = {arriving, true, true};
  }

  // More may have been learnt of its arguments since it was made.
  [[nodiscard]] Residue residue_of(Value value, unsigned depth = kSearchDepth) const {
    const Instruction& instruction = f_[value];
    // An image lies at a multiple of the page size.
    if (instruction.op == Op::kConstant || instruction.op == Op::kAddress) return {kMostBits, instruction.imm};
    const Residue fresh = depth == 0 ? Residue() : computed(instruction, depth - 1);
    return fresh.bits > residues_[value].bits ? fresh : residues_[value];
  }

  [[nodiscard]] Residue computed(const Instruction& instruction, unsigned depth) const {
    const auto argument = [&](unsigned index) { return residue_of(instruction.args[index], depth); };
    switch (instruction.op) {
      case Op::kAdd: return argument(0) + argument(1);
      case Op::kSub: return argument(0) - argument(1);
      case Op::kMul: return {argument(0).zeros() + argument(1).zeros(), 0};
      case Op::kAnd: return {std::max(argument(0).zeros(), argument(1).zeros()), 0};
      case Op::kShl: {
        const Instruction& count = f_[instruction.args[1]];
        const unsigned places = count.op == Op::kConstant ? count.imm % (8 * instruction.size) : 0;
        return {argument(0).zeros() + places, 0};
      }
      case Op::kExtract:
      case Op::kExtractSigned:
        return instruction.aux == 0 && instruction.imm >= kMostBits ? argument(0) : Residue();
      default: return {};
    }
  }

  void learn(Value value, Residue residue, unsigned depth = kSearchDepth) {
    if (residue.bits <= residue_of(value).bits) return;
    lessons_.emplace_back(value, std::exchange(residues_[value], residue));
    if (f_[value].op != Op::kAdd || depth == 0) return;
    const auto [a, b, unused] = f_[value].args;
    learn(a, residue - residue_of(b), depth - 1);
    learn(b, residue - residue_of(a), depth - 1);
  }

  [[nodiscard]] std::pair<Value, uint64_t> base_and_offset(Value address) const {
    const Instruction& sum = f_[address];
    if (sum.op != Op::kAdd || sum.size != 8 || f_[sum.args[1]].op != Op::kConstant) return {address, 0};
    return {sum.args[0], f_[sum.args[1]].imm};
  }

  // Gives the probe that an access goes through, if it does.
  Value learn_from(const Instruction& access) {
    Value probe = base_and_offset(access.args[0]).first;
    if (f_[probe].op == Op::kAdd) probe = f_[probe].args[0];
    if (f_[probe].op != Op::kAligned) return kNoValue;
    learn(f_[probe].args[0], Residue(std::countr_zero(f_[probe].aux), 0));
    return probe;
  }

  void simplify(Instruction& probe, Value last_probe) {
    const Value address = probe.args[0];
    if (residue_of(address).is_multiple_of(probe.aux)) {
      // Neighbours can be paired only if they have one base.
      const bool repeats =
          last_probe != kNoValue && base_and_offset(f_[last_probe].args[0]) == base_and_offset(address);
      return replace(probe, repeats ? last_probe : address);
    }
    // If one term of a sum is aligned, probe the other alone. The access can then add the two, and in a loop
    // the probe is often invariant.
    Instruction& sum = f_[address];
    if (sum.op != Op::kAdd || sum.size != 8 || uses_[address] != 1) return;
    auto [unknown, aligned, unused] = sum.args;
    if (residue_of(unknown).is_multiple_of(probe.aux)) std::swap(unknown, aligned);
    if (!residue_of(aligned).is_multiple_of(probe.aux)) return;
    sum.op = Op::kAligned;
    sum.aux = std::exchange(probe.aux, 0);
    sum.args = {unknown};
    sum.width = 64;
    probe.op = Op::kAdd;
    probe.args = {address, aligned};
  }

  Function& f_;
  Scratch<Residue> residues_;
  Scratch<std::pair<Value, Residue>> lessons_;  // what was known before each, for where it does not hold
  Scratch<BlockId> heads_;
  Scratch<Head> at_heads_;
  Scratch<uint32_t> uses_;  // empty until the heads have settled
  Registers entering_ = {};
};

}  // namespace

void drop_alignment_probes(Function& function) {
  if (function.has_vectors && std::ranges::count(function.instructions, Op::kAligned, &Instruction::op) != 0)
    Finder(function).run();
}

}  // namespace transom::ir
