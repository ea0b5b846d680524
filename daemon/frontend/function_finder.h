// Finds the blocks of a guest function by following its control flow.
//
// What counts as one function affects speed alone: any jump may be left as an exit, and any address that is
// reached unforeseen is translated then.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "daemon/frontend/code_reader.h"
#include "loader/abi/variant.h"

namespace transom::frontend {

inline constexpr uint32_t kElsewhere = ~uint32_t{0};

struct GuestBlock {
  uint32_t first = 0;  // index of its first instruction
  uint32_t count = 0;
  // Indexes of the blocks that its last instruction falls into and jumps to.
  uint32_t next = kElsewhere;
  uint32_t taken = kElsewhere;
  bool is_inner_entry = false;  // a switch case, a landing pad or some other label whose address is taken
};

struct GuestFunction {
  // In 32-bit mode, a `call` that only serves to learn its own address has Flow::kNext. If its callee returns
  // that address, the register is its first operand; otherwise it has none, and only pushes.
  std::vector<Instruction> instructions;
  std::vector<GuestBlock> blocks;     // in the order to lay them out, the entry first
  bool is_whole = false;              // it is all of a hinted function
  bool owns_frame = false;            // and that is no part of another, whose frame may have escaped already
  bool has_cases = false;             // its indirect jumps may well stay inside it
  bool rejoins_later_code = false;    // it jumps into the middle of a hinted function that lies above it
  std::vector<uint64_t> whole_parts;  // where the known cold parts begin that it has taken in
  std::vector<uint64_t> references;   // direct calls, and jumps that leave it
  std::vector<uint64_t> taken_addresses;  // other code that its `lea` instructions name

  [[nodiscard]] std::span<const Instruction> instructions_of(const GuestBlock& block) const {
    return std::span(instructions).subspan(block.first, block.count);
  }
};

struct Search {
  uint64_t entry = 0;
  abi::Scope scope = abi::Scope::kFunctions;
  // Further entries, within the same hinted function.
  std::span<const uint64_t> labels = {};
  // Whether to take in the parts that a compiler has split off as unlikely to run.
  bool with_cold_parts = true;
  // Whether the hinted function that begins at an address is known to be such a part. It is then taken whole.
  std::function<bool(uint64_t)> starts_cold_part = nullptr;
  // Whether an address outside all hinted functions is known to start one.
  std::function<bool(uint64_t)> starts_function = nullptr;
  // Control leaves the function where the search stops.
  size_t most_instructions = SIZE_MAX;
};

void find_function(CodeReader& reader, const Search& search, GuestFunction& function);

}  // namespace transom::frontend
