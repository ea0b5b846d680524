// The random instructions between a program's branches: they cannot fault, share few registers, so that each
// depends on the others, and read no undefined flag.
#pragma once

#include <vector>

#include "tests/isa/assembler.h"
#include "tests/isa/forms.h"
#include "tests/isa/values.h"

namespace transom::isa {

// The data pointer points here, with kDataReach bytes on either side. The stack lies below them.
inline constexpr int64_t kDataReach = 128;
inline constexpr uint64_t kDataAddress = ARENA_END - kDataReach;

// What holds at one place in a program.
struct Context {
  int pointer;  // these two registers, and rsp, are written only on purpose
  int counter;
  std::vector<int> hot;  // the registers to compute with
  uint64_t undefined_flags = 0;
  bool uses_lazy_page = false;
  int64_t frame_size = 0;  // the bytes from rsp up that may be overwritten

  void note(const Instruction& instruction);
};

// Whether it can stand anywhere in a program, given the right operands.
bool is_straight_line(const Instruction& instruction);

// `size` bytes of data or of the frame, through any kind of address. It may first emit code to bound an index.
ZydisEncoderOperand random_place(Random& random, Context& context, Assembler& code, unsigned size,
                                 unsigned alignment);

// Emits an instruction of one of `forms`, or nothing if none of several tries fits.
void emit_random(const std::vector<Form>& forms, Random& random, const Hazards& hazards, Context& context,
                 Assembler& code);

}  // namespace transom::isa
