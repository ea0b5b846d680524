#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/isa/instruction.h"
#include "tests/isa/state.h"

namespace transom::isa {

// From which 32-bit programs may reach their slots, which all lie below it.
inline constexpr uint64_t kGlobalOffsetTable = ARENA_END;

// Some code and the states to run it from. Each state makes one case.
struct Snippet {
  static constexpr size_t kExitSize = 7;

  std::string name;
  uint64_t address = 0;
  Mode mode = Mode::k64;
  std::vector<uint8_t> code = {};
  std::vector<uint8_t> data = {};  // follows the code
  unsigned parts = 0;
  size_t memory_size = 0;  // a multiple of 64
  std::vector<State> inputs = {};

  // What is undefined afterwards depends on the input for a single instruction, and is fixed for a program.
  std::optional<Instruction> instruction = {};
  uint64_t undefined_flags = 0;

  // Words of `data` that the program's relocations claim for its GOT, and what those say that each will hold.
  std::vector<std::pair<uint64_t, uint64_t>> slots = {};

  [[nodiscard]] uint64_t end() const { return address + code.size() + data.size(); }
};

// Leaves for the driver by exit 0 or 1. The jump is indirect, so that the translator takes all flags as live.
inline std::array<uint8_t, Snippet::kExitSize> exit_code(unsigned which) {
  std::array<uint8_t, Snippet::kExitSize> code = {0xff, 0x24, 0x25};
  put(Bytes(code).subspan(3), WORK_BASE + 8 * which);
  return code;
}

}  // namespace transom::isa
