// For the passes that insert instructions, and so cannot work in place. They run before there are any phis.
#pragma once

#include <bit>
#include <span>
#include <utility>

#include "ir/function.h"

namespace transom::ir {

// Copies the instructions of a function to a new array, and knows where each went.
class Copier {
 public:
  explicit Copier(Function& function) : f(function), old(function.take_instructions()), places_(old.size()) {}

  Value append(const Instruction& instruction) {
    const Value value = end_before();
    f.instructions.push_back(instruction);
    return value;
  }
  [[nodiscard]] Value end_before(uint32_t count = 0) const { return Value(f.instructions.size() - count); }

  void place(uint32_t index, Value value) { places_[index] = value; }
  // Appends an old instruction, with its arguments in their new places.
  [[gnu::always_inline]] Instruction& copy(uint32_t index) {
    place(index, end_before());
    return copy_to(f.instructions, index);
  }
  template <typename Instructions>
  [[gnu::always_inline]] Instruction& copy_to(Instructions& list, uint32_t index) const {
    const auto [first, second, third] = old[index].args;
    Instruction& copied = list.emplace_back(old[index]);
    copied.args = {places_[first], places_[second], places_[third]};
    return copied;
  }
  [[nodiscard]] Value place_of(Value value) const { return places_[value]; }

  // Appends stores to the context that had to wait. Those to memory go by slot, so that they can be paired.
  void append_stores(std::span<const Instruction> stores) {
    uint64_t in_memory = 0;
    for (const Instruction& store : stores) {
      if (store.op == Op::kStoreContext && store.aux >= kFirstStateSlot) {
        in_memory |= uint64_t{1} << store.aux;
      } else {
        append(store);
      }
    }
    for (; in_memory != 0; in_memory &= in_memory - 1) {
      for (const Instruction& store : stores) {
        if (store.aux == std::countr_zero(in_memory) && store.op == Op::kStoreContext) append(store);
      }
    }
  }

  // Gives a block all that was appended since the last one.
  void close(BlockId id) {
    f.blocks[id].begin = std::exchange(begin_, end_before());
    f.blocks[id].end = begin_;
  }

  Function& f;
  const std::span<const Instruction> old;

 private:
  uint32_t begin_ = 1;
  Scratch<Value> places_;
};

}  // namespace transom::ir
