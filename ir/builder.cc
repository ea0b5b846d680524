#include "ir/builder.h"

#include <array>
#include <charconv>
#include <stdexcept>
#include <string>

namespace transom::ir {

BlockId Builder::new_block() {
  function_.blocks.push_back({});
  return function_.blocks.size() - 1;
}

void Builder::begin_block(BlockId block) {
  block_ = block;
  function_.blocks[block].begin = function_.instructions.size();
  function_.blocks[block].guest = guest_;
  function_.layout.push_back(block);
}

void Builder::refuse_arguments(Op op) const {
  // Without fmt, which the static daemon cannot link.
  std::array<char, 16> digits;
  char* const end = std::to_chars(digits.begin(), digits.end(), function_.address + guest_, 16).ptr;
  throw std::logic_error("IR: " + std::string(info(op).name) + " at 0x" + std::string(digits.data(), end) +
                         " has an argument of the wrong type, or too few or many");
}

Value Builder::last_store(Slot slot) const {
  constexpr uint32_t kReach = 64;  // keeps the cost constant
  const uint32_t end = function_.instructions.size();
  for (uint32_t i = end; i > function_.blocks[block_].begin && end - i < kReach; --i) {
    const Instruction& instruction = function_.instructions[i - 1];
    if (instruction.op == Op::kStoreContext && instruction.aux == slot) return Value(i - 1);
  }
  return kNoValue;
}

Value Builder::test(Condition condition) {
  flags_read_ |= flags_read_by(condition);
  return test(condition, emit(Op::kLoadContext, 0, {}, kFlagsSlot, flags_read_by(condition)));
}

void Builder::end_block(Op op, Value argument, FlagMask flags_read, uint64_t imm, BlockId first,
                        BlockId second) {
  emit(op, 8, {argument}, flags_read, imm);
  close_block(first, second);
}

void Builder::close_block(BlockId first, BlockId second) {
  Block& block = function_.blocks[block_];
  block.end = function_.instructions.size();
  block.successors = {first, second};
  block_ = kNoBlock;
}

}  // namespace transom::ir
