#include <algorithm>
#include <utility>

#include "ir/passes/passes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

constexpr OpSet kMayShare([](Op op) {
  return is_computation(op) && info(op).result != 'f' && op != Op::kTest;
});

// What its user absorbs for nothing, or costs no more than a copy, is not worth a register.
bool is_worth_sharing(const Function& function, const Instruction& instruction) {
  if (instruction.op == Op::kExtract) return false;
  const bool by_constant = function[instruction.args[1]].op == Op::kConstant;
  // No access absorbs a sum that wraps at 32 bits. Such a one is the high part of a displacement.
  if (by_constant && instruction.op == Op::kAdd)
    return instruction.size == 4 && function[instruction.args[1]].imm % 0x1000 == 0;
  return !(by_constant && (instruction.op == Op::kShl || instruction.op == Op::kAnd));
}

// In computations. A value that was last used longer ago would be spilled in the meantime.
constexpr uint32_t kIntegerReach = 32;
constexpr uint32_t kVectorReach = 256;

class Numberer {
 public:
  explicit Numberer(Function& function) : f_(function), numbers_(function.instructions.size()), known_(1) {}

  // `inherited` counts the computations of the blocks that lead here.
  void visit(BlockId id, uint32_t& inherited) {
    while (known_.size() > inherited + 1) {
      newest_[known_.back().bucket] = known_.back().older;
      known_.pop_back();
    }
    for (Instruction& instruction : f_.code_of(id)) {
      if (kMayShare.contains(instruction.op)) number(instruction);
    }
    inherited = known_.size() - 1;
  }

 private:
  static constexpr unsigned kBucketBits = 8;

  // Literals are not shared, so they count by what they are.
  using Identity = std::pair<Op, uint64_t>;
  using Operands = std::array<Identity, 3>;

  struct Computation {
    Value value;
    uint32_t bucket;
    uint32_t older;  // the one before in its bucket, or 0
  };

  [[nodiscard]] Value number_of(Value value) const {
    return numbers_[value] != kNoValue ? numbers_[value] : value;
  }

  [[nodiscard]] Operands operands_of(const Instruction& instruction) const {
    Operands operands;
    std::ranges::transform(instruction.args, operands.begin(), [&](Value argument) {
      const Instruction& source = f_[argument];
      return Identity(source.op, has(source.op, kLiteral) ? source.imm : uint64_t{number_of(argument)});
    });
    if (has(instruction.op, kCommutative) && operands[1] < operands[0]) std::swap(operands[0], operands[1]);
    return operands;
  }

  void number(Instruction& instruction) {
    resolve_arguments(f_, instruction);
    const Operands operands = operands_of(instruction);
    uint64_t key = static_cast<uint64_t>(instruction.op) + instruction.aux * 251 + instruction.imm;
    for (const Identity& operand : operands) key = key * 31 + operand.second;
    const uint32_t bucket = key * 0x9e37'79b9'7f4a'7c15 >> (64 - kBucketBits);
    const uint32_t reach = instruction.type == Type::kVector ? kVectorReach : kIntegerReach;

    Value value = f_.value_of(instruction);
    for (uint32_t i = newest_[bucket]; i != 0 && known_.size() - i <= reach; i = known_[i].older) {
      const Value earlier = known_[i].value;
      const Instruction& other = f_[earlier];
      if (other.op != instruction.op || other.size != instruction.size || other.aux != instruction.aux ||
          other.imm != instruction.imm || operands_of(other) != operands) {
        continue;
      }
      numbers_[value] = number_of(earlier);
      if (is_worth_sharing(f_, instruction)) replace(instruction, value = earlier);
      break;
    }
    known_.push_back({value, bucket, std::exchange(newest_[bucket], known_.size())});
  }

  Function& f_;
  Scratch<Value> numbers_;      // the first value that equals each, if it is not the first itself
  Scratch<Computation> known_;  // in order, from 1
  std::array<uint32_t, 1 << kBucketBits> newest_ = {};
};

}  // namespace

void number_values(Function& function) {
  Numberer numberer(function);
  walk_trees<uint32_t>(function, [&](BlockId id, uint32_t& inherited) { numberer.visit(id, inherited); });
}

}  // namespace transom::ir
