#include "ir/passes/passes.h"

namespace transom::ir {
namespace {

// Constants are not shared, so they count by what they are.
uint64_t identity(const Function& function, Value value) {
  return function[value].op == Op::kConstant ? function[value].imm : uint64_t{value};
}

bool computes_the_same(const Function& function, const Instruction& a, const Instruction& b) {
  if (a.op != b.op || a.size != b.size || a.aux != b.aux || a.imm != b.imm) return false;
  for (unsigned i = 0; i < a.args.size(); ++i) {
    const Value x = a.args[i];
    const Value y = b.args[i];
    if (function[x].op != function[y].op || identity(function, x) != identity(function, y)) return false;
  }
  return true;
}

constexpr OpSet kMayShare([](Op op) {
  return is_computation(op) && info(op).result != 'f' && op != Op::kTest;
});

// What its user absorbs for nothing is not worth a register.
bool is_worth_sharing(const Function& function, const Instruction& instruction) {
  const bool by_constant = function[instruction.args[1]].op == Op::kConstant;
  return !(by_constant &&
           (instruction.op == Op::kAdd || instruction.op == Op::kShl || instruction.op == Op::kAnd));
}

}  // namespace

void number_values(Function& function) {
  // A newer value simply takes the place of an older: one computed long ago would be spilled anyway.
  constexpr unsigned kTableBits = 6;
  std::array<Value, 1 << kTableBits> table = {};
  // Where a constant or an address lies among the values depends on the host's compiler, so the hash must not
  // count those.
  Scratch<uint32_t> ordinals(function.instructions.size());
  uint32_t ordinal = 0;
  const auto hash_of = [&](Value value) -> uint64_t {
    const Instruction& source = function[value];
    return belongs_to_block(source.op) ? uint64_t{ordinals[value] + source.aux} << 8 : source.imm;
  };
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    for (Instruction& instruction : function.code_of(id)) {
      if (!belongs_to_block(instruction.op)) continue;
      const Value value = function.value_of(instruction);
      ordinals[value] = ordinal += kSlots;
      if (!kMayShare.contains(instruction.op) || !is_worth_sharing(function, instruction)) continue;
      resolve_arguments(function, instruction);
      uint64_t key = static_cast<uint64_t>(instruction.op) + instruction.aux * 251;
      for (const Value argument : instruction.args) key = key * 31 + hash_of(argument);
      Value& earlier = table[(key * 0x9e3779b97f4a7c15) >> (64 - kTableBits)];
      if (earlier >= block.begin && earlier < value &&
          computes_the_same(function, function[earlier], instruction)) {
        replace(instruction, earlier);
      } else {
        earlier = value;
      }
    }
  }
}

}  // namespace transom::ir
