// The statements of a random program that have no branches: idioms of compiled code that the optimiser looks
// for.
#pragma once

#include <vector>

#include "tests/isa/straight_line.h"

namespace transom::isa {

// What compiled code mostly consists of, in groups that are equally likely.
const std::vector<std::vector<Form>>& everyday(Mode mode);

class StatementWriter {
 protected:
  StatementWriter(uint64_t seed, Mode mode, const Hazards& hazards)
      : hazards_(hazards), random_(seed), code_(mode) {}

  void emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands = {}) {
    context_.note(code_.emit(mnemonic, operands));
  }
  void emit_from(const std::vector<Form>& forms) { emit_random(forms, random_, hazards_, context_, code_); }
  void emit_everyday() { emit_from(random_.pick_from(everyday(code_.mode()))); }
  [[nodiscard]] bool is_64_bit() const { return code_.mode() == Mode::k64; }
  [[nodiscard]] int64_t word() const { return word_size(code_.mode()); }
  int hot() { return random_.pick_from(context_.hot); }

  void constant();
  // Candidates for pairing, in either order and with other work between them.
  void neighbouring_accesses();
  void division();
  void string_operation();
  // Shows the flags as they are in the middle of the program.
  void pushed_flags();

  Hazards hazards_;
  Random random_;
  Assembler code_;
  Context context_ = {};
};

}  // namespace transom::isa
