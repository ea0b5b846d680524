// vixl's assembler, with what emitting one function needs beside it.
//
// vixl checks nothing: an operand out of range silently becomes another instruction. Every form checks its own
// with require().
#pragma once

#include <functional>
#include <vector>

#include "aarch64/assembler-aarch64.h"
#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

namespace vx = vixl::aarch64;

// A general register as an operand of this many bytes.
[[gnu::flatten]] inline vx::Register general(Reg reg, unsigned size) {
  return size == 8 ? vx::Register(number(reg), 64) : vx::Register(number(reg), 32);
}
// The low bytes of a vector register: b, h, s, d or q.
inline vx::VRegister scalar(Reg reg, unsigned size) { return vx::VRegister(number(reg), 8 * size); }
inline vx::VRegister lanes(Reg reg, unsigned lane_size, bool low_half = false) {
  const unsigned bytes = low_half ? 8 : 16;
  return vx::VRegister(number(reg), 8 * bytes, bytes / lane_size);
}

vx::Shift vixl_shift(Modifier modifier);
vx::Extend vixl_extension(Modifier modifier);

// ORDER: Cond counts as the encodings do.
static_assert(vx::Condition(Cond::kEq) == vx::eq && vx::Condition(Cond::kHs) == vx::hs &&
              vx::Condition(Cond::kMi) == vx::mi && vx::Condition(Cond::kVs) == vx::vs &&
              vx::Condition(Cond::kHi) == vx::hi && vx::Condition(Cond::kGe) == vx::ge &&
              vx::Condition(Cond::kGt) == vx::gt);
constexpr vx::Condition vixl_condition(Cond cond) { return vx::Condition(cond); }

class Assembler : public vx::Assembler {
 public:
  Assembler() : vx::Assembler(size_t{1} << 16) {}

  [[nodiscard]] uint32_t offset() const { return GetCursorOffset(); }
  // The instruction this many before the next, or 0 if there is none.
  [[nodiscard]] uint32_t recent_word(unsigned distance) const {
    return offset() < 4 * distance ? 0
                                   : *GetBuffer().GetOffsetAddress<const uint32_t*>(offset() - (4 * distance));
  }
  // Emits a branch, and gives the offset that `link` takes to set its target.
  uint32_t unlinked_branch(const Inst& branch);
  // Points the branch at `from` to `to`. If it cannot reach, the function is emitted again with far branches.
  void link(uint32_t from, uint32_t to);
  // Emits a conditional branch to code at the end of the function. That code is written by `path`, and then
  // comes back to here. It may not fault, nor loop for long.
  void cold_path(const Inst& branch, std::function<void()> path);

  void branch_to(uint32_t to);
  // As short a sequence as puts a number in a general register.
  void move(Reg destination, uint64_t number);
  // Of those that the function has.
  void load_literal(Reg destination, size_t index);

  Target target;

 protected:
  struct ColdPath {
    uint32_t branch;
    uint32_t resume;
    std::function<void()> path;
  };
  struct LiteralLoad {
    uint32_t load;
    size_t index;
  };

  void write_literals();
  // Like link(), for the load of a literal.
  void link_literal(uint32_t load, uint32_t literal);

  std::vector<ColdPath> cold_paths_;
  std::span<const ir::Halves> literals_;
  std::vector<LiteralLoad> literal_loads_;
  // Which of a function's references take their long form. A test of a bit reaches 32 KiB, the rest 1 MiB.
  enum class Far : uint8_t { kNone, kBitTests, kAll };

  Far far_ = Far::kNone;
  bool out_of_reach_ = false;

 private:
  // `distance` counts instructions.
  void write_branch(const Inst& branch, int64_t distance);
  void write_literal(const ir::Halves& literal);
};

// Emits an opcode of vector_opcodes.def, whose registers are real.
void emit_vector(Assembler& as, const Inst& inst);

}  // namespace transom::aarch64
