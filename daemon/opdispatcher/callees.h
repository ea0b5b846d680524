// Summaries of what a module's functions call, for a translation that has time to look.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/frontend/function_finder.h"
#include "daemon/opdispatcher/flag_lookahead.h"

namespace transom::opdispatcher {

// A short function that only loads and computes on integers. It has no loop, and changes neither memory nor rsp
// before its `ret`, so it can only return to its caller.
struct Leaf {
  frontend::GuestFunction function;
  std::vector<uint32_t> order;  // of its blocks, each before its successors
};

// A word of the GOT that most likely holds the address of one of the module's own functions.
struct BoundSlot {
  frontend::Operand place;
  uint64_t target;
};

class Callees {
 public:
  static constexpr size_t kLongestLeaf = 48;  // instructions

  Callees(frontend::CodeReader& reader, FlagLookahead& flags) : reader_(reader), flags_(flags) {}

  // Null if there is none.
  const Leaf* leaf_at(uint64_t address);
  // What an indirect call or jump goes through.
  [[nodiscard]] std::optional<BoundSlot> slot_of(const frontend::Instruction& transfer) const;
  // Likewise for a PLT stub, which does nothing but jump.
  std::optional<BoundSlot> slot_of_stub(uint64_t address);

 private:
  std::optional<Leaf> find_leaf(uint64_t address);
  bool only_reads(const frontend::GuestFunction& function);

  frontend::CodeReader& reader_;
  FlagLookahead& flags_;
  ir::Function lifted_;
  frontend::Findings<std::optional<Leaf>> leaves_;
};

}  // namespace transom::opdispatcher
