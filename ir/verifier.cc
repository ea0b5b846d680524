#include "ir/verifier.h"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "ir/trees.h"

namespace transom::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : f_(function), defined_in_(function.instructions.size(), kNoBlock), depth_of_(function.blocks.size()) {}

  void visit(BlockId id, size_t& depth) {
    const Block& block = f_.blocks[id];
    path_.resize(depth);
    path_.push_back(id);
    depth_of_[id] = depth++;
    for (Value phi = block.last_phi; phi != kNoValue; phi = Value(f_[phi].imm)) {
      check(block.is_head() && f_[phi].op == Op::kPhi, phi, "is a parameter of a block that can have none");
      defined_in_[phi] = id;
    }
    if (block.begin >= block.end) throw std::logic_error(fmt::format("IR: block b{} is empty", id));
    bool changed_context = false;
    bool changed_flags = false;
    for (auto value = Value(block.begin); value < block.end; value = Value(value + 1)) {
      const Instruction& instruction = f_[value];
      check(has(instruction.op, kEnds) == (value == block.terminator()), value, "ends its block, or should");
      check_arguments(value);
      if (instruction.is_first) changed_context = changed_flags = false;
      const bool is_replayed_without_flags = instruction.replay && instruction.live_flags == 0;
      check(
          !has(instruction.op, kFaults) || !(changed_context || (changed_flags && !is_replayed_without_flags)),
          value, "can fault after a store to the context");
      changed_context |= instruction.op == Op::kStoreContext;
      changed_flags |= instruction.op == Op::kStoreFlags;
      defined_in_[value] = id;
    }
    check_successors(block);
  }

 private:
  void check(bool holds, Value value, std::string_view complaint) const {
    if (holds) return;
    throw std::logic_error(
        fmt::format("IR: {} at {:#x} {}", info(f_[value].op).name, f_.address + f_[value].guest, complaint));
  }

  [[nodiscard]] bool is_in_scope(Value value) const {
    if (has(f_[value].op, kLiteral)) return true;
    const BlockId block = defined_in_[value];
    return block != kNoBlock && depth_of_[block] < path_.size() && path_[depth_of_[block]] == block;
  }

  void check_arguments(Value value) const {
    Instruction instruction = f_[value];
    if (instruction.op == Op::kNop) return;
    resolve_arguments(f_, instruction);
    const bool is_alias = instruction.op == Op::kAlias;
    check(instruction.type ==
              (is_alias ? f_[instruction.args[0]].type : result_type(instruction.op, instruction.aux)),
          value, "has replaced a value of another type");
    if (is_alias) return;
    check(fit_signature(f_, instruction.op, instruction.aux, instruction.args), value,
          "has an argument of the wrong type, or too few or many");
    for (const Value argument : instruction.args)
      check(argument == kNoValue || is_in_scope(argument), value, "uses a value that does not reach it");
  }

  void check_successors(const Block& block) const {
    const Op op = f_[block.terminator()].op;
    const bool resumes = op == Op::kCall || op == Op::kSyscall;
    const auto [first, second] = block.successors;
    check((first != kNoBlock) == (resumes || !has(op, kLeaves)) && (second != kNoBlock) == (op == Op::kBranch),
          block.terminator(), "has the wrong number of successors");
    check(!resumes || f_.blocks[first].entry == Entry::kInner || f_.blocks[first].entry == Entry::kReturn,
          block.terminator(), "does not resume at an entry");
  }

  const Function& f_;
  std::vector<BlockId> defined_in_;
  std::vector<size_t> depth_of_;
  std::vector<BlockId> path_;  // from the head to the current block
};

}  // namespace

void verify(const Function& function) {
  Verifier verifier(function);
  walk_trees<size_t>(function, [&](BlockId id, size_t& depth) { verifier.visit(id, depth); });
}

}  // namespace transom::ir
