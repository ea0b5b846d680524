// The instruction set as Zydis's encoder tables list it, and random encodings of each entry.
#pragma once

#include <string>
#include <vector>

#include "tests/isa/instruction.h"
#include "tests/isa/random.h"

namespace transom::isa {

// One opcode of one mnemonic, with any operands and operand size.
struct Form {
  ZydisMnemonic mnemonic;
  ZydisISASet extension;
  bool is_vex;
  uint8_t map;
  uint8_t prefix;  // mandatory, numbered as in VEX
  uint8_t opcode;
  uint8_t modrm;  // the bits that are part of the opcode
  bool is_256;
  unsigned parts;
  Mode mode;

  [[nodiscard]] std::string name() const { return ZydisMnemonicGetString(mnemonic); }
  // Whether the guest processor has it.
  [[nodiscard]] bool is_advertised() const;
  // Has random registers, prefixes, addressing and immediates.
  [[nodiscard]] Instruction sample(Random& random) const;
};

// What `make` gives for a mode, made when it is first wanted.
template <auto make>
const auto& once_for_each_mode(Mode mode) {
  if (mode == Mode::k64) {
    static const auto wide = make(Mode::k64);
    return wide;
  }
  static const auto narrow = make(Mode::k32);
  return narrow;
}

// Every legacy and VEX form of a mode.
const std::vector<Form>& all_forms(Mode mode);

// The advertised forms that any of `filters` names: a mnemonic, a prefix of mnemonics followed by `*`, one of
// Zydis's ISA sets (SSE2), or "integer", "vector", "mmx" or "x87". No filter means all.
std::vector<Form> select_forms(const std::vector<std::string>& filters, Mode mode = Mode::k64);

bool is_advertised(ZydisISASet extension, ZydisMnemonic mnemonic, Mode mode);

}  // namespace transom::isa
