// For the passes that insert instructions, and so cannot work in place. They run before there are any phis.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/function.h"

namespace transom::ir {

// Copies the instructions of a function to a new array, and knows where each went.
class Copier {
 public:
  explicit Copier(Function& function)
      : f(function), old(std::move(function.instructions)), places_(old.size()) {
    f.instructions = {Instruction{}};
  }

  Value append(const Instruction& instruction) {
    f.instructions.push_back(instruction);
    return end_before(1);
  }
  [[nodiscard]] Value end_before(uint32_t count = 0) const { return Value(f.instructions.size() - count); }

  [[nodiscard]] Instruction translated(uint32_t index) const {
    Instruction instruction = old[index];
    for (Value& argument : instruction.args) argument = places_[argument];
    return instruction;
  }
  void place(uint32_t index, Value value) { places_[index] = value; }
  void copy(uint32_t index) { place(index, append(translated(index))); }

  // The blocks, in the order of their instructions.
  [[nodiscard]] std::vector<BlockId> blocks() const {
    std::vector<BlockId> ids = f.layout;
    std::ranges::sort(ids, {}, [&](BlockId id) { return f.blocks[id].begin; });
    return ids;
  }
  // Gives a block all that was appended since the last one.
  void close(BlockId id) {
    f.blocks[id].begin = std::exchange(begin_, end_before());
    f.blocks[id].end = begin_;
  }

  Function& f;
  const std::vector<Instruction> old;

 private:
  std::vector<Value> places_;
  uint32_t begin_ = 1;
};

}  // namespace transom::ir
