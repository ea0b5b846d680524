// Lays out a program from Zydis's encodings, with labels, out-of-line code and jump tables.
#pragma once

#include <initializer_list>
#include <vector>

#include "tests/isa/snippet.h"

namespace transom::isa {

ZydisEncoderOperand reg(int number, unsigned bits = 64);
ZydisEncoderOperand imm(int64_t value);
// A negative base or index is absent. The size 0 is that of a pointer.
ZydisEncoderOperand mem(int base, int64_t displacement, unsigned size = 0, int index = -1, unsigned scale = 0);

class Assembler {
 public:
  enum class Label : uint32_t {};

  explicit Assembler(Mode mode) : mode_(mode) {}

  [[nodiscard]] Mode mode() const { return mode_; }

  Label label();
  void bind(Label label);

  void emit(std::span<const uint8_t> code);
  // A displacement from rip is taken as the absolute address to reach.
  void emit(const Instruction& instruction);
  Instruction emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands = {},
                   ZydisInstructionAttributes prefixes = 0);
  [[nodiscard]] Instruction encoded(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands,
                                    ZydisInstructionAttributes prefixes = 0) const;
  // The last operand stands for the label: a branch's distance, an immediate or a displacement.
  void emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands, Label label);
  void branch(ZydisMnemonic mnemonic, Label label) { emit(mnemonic, {imm(kPlaceholder)}, label); }
  void load_address(int number, Label label);

  // Of addresses, or of four-byte distances from the table.
  Label table(const std::vector<Label>& targets, bool is_relative);

  // Calls or jumps through a word of the GOT that holds `target`. Its relocation names `expected`. In 32-bit
  // mode it may count from a `base` register, which holds kGlobalOffsetTable.
  void branch_through_slot(ZydisMnemonic mnemonic, Label target, Label expected, int base = -1);

  // What `write` emits goes after the code that is now being written.
  void out_of_line(const auto& write) {
    const size_t outer = current_;
    current_ = sections_.size();
    sections_.emplace_back();
    write();
    current_ = outer;
  }

  void link(Snippet& snippet) const;

  static constexpr int64_t kPlaceholder = 0x1000'0000;  // needs 32 bits

 private:
  struct Position {
    size_t section = 0;
    size_t offset = 0;
  };
  struct Fixup {
    Position field;
    size_t size;
    std::optional<Label> target;     // or else the field holds the address
    std::optional<Position> origin;  // what a relative field counts from
    uint64_t absolute_origin = 0;
  };

  [[nodiscard]] Position here(size_t ahead = 0) const { return {current_, sections_[current_].size() + ahead}; }

  Mode mode_;
  std::vector<std::vector<uint8_t>> sections_ = {{}, {}};  // data, then code
  size_t current_ = 1;
  std::vector<Position> labels_;
  std::vector<Fixup> fixups_;
  std::vector<std::pair<Label, Label>> slots_;
};

}  // namespace transom::isa
