// Checked arithmetic costs three or four host instructions more than plain arithmetic. But a NaN spreads
// through a chain of operations, so one check at the end of a RUN of guest instructions can stand for all.
//
// A run computes unchecked and stores nothing. Until it commits, the guest's state is still that of its start,
// so a load that faults is replayed from there. The sticky flags must not depend on which NaN the host gave, so
// nothing with an effect may see the bits of an unchecked result.
#pragma once

#include <optional>
#include <span>

#include "ir/passes/copier.h"
#include "ir/vector.h"

namespace transom::ir {

constexpr bool is_arithmetic(Op op) { return has(op, kArithmetic); }

// Whether an op is worth a run: in a slow-path function it would be computed in software, and in any other
// checked by itself.
inline bool gains_by_run(const Function& function, const Instruction& instruction) {
  return is_computed_in_software(function, instruction) ||
         (is_arithmetic(instruction.op) && (instruction.aux & kUnchecked) == 0);
}

// How many guest instructions a run may have before its first arithmetic.
inline constexpr unsigned kLongestLeadIn = 4;

// What lies ahead of an old instruction.
struct Outlook {
  static constexpr uint8_t kOutOfReach = 100;

  bool can_end;      // a run, just before it
  uint8_t distance;  // how many more such places lie before an op that gains by a run
};

class FloatRun {
 public:
  // `repairs` has the bits of Repair that its ops get.
  FloatRun(Copier& code, uint32_t start, std::span<const Outlook> outlooks, unsigned repairs = 0);

  // Appends as long a run as pays, and gives its end in the old array. If none does, it appends nothing.
  std::optional<uint32_t> extend();
  // Appends a run whose end is known from extend().
  void extend_to(uint32_t end);
  // Takes back what was appended.
  void discard() { f_.instructions.resize(first_); }
  // Appends what is true if no result is a NaN, or gives kNoValue if there is no need to ask.
  Value check_for_nans();
  // Appends the stores to the context. Later passes drop those that others overwrite.
  void commit() { code_.append_stores({stores_.data(), stores_.size()}); }

 private:
  // Whether a value depends on unchecked arithmetic: not at all, as lanes of 4 or 8 bytes that are right unless
  // they are NaNs, or in some other way.
  enum Doubt : uint8_t { kCertain = 0, kOpaque = 1 };

  struct Note {
    uint8_t doubt = kCertain;
    bool needs_check = false;
    Value covered_by = kNoValue;  // the first later result that is a NaN whenever this is
  };

  Value emit(Op op, unsigned size, std::array<Value, 3> args);
  Note& note(Value value) { return notes_[std::max<uint32_t>(value, first_ - 1) - (first_ - 1)]; }
  [[nodiscard]] uint8_t doubt_of_arguments(const Instruction& instruction);
  void make_part_of_run(Instruction& instruction, uint32_t index) const;
  bool add_store(uint32_t index);
  void add_arithmetic(const Instruction& instruction);
  bool add_computation(uint32_t index);
  bool add(uint32_t index);

  Copier& code_;
  Function& f_;
  std::span<const Outlook> outlooks_;
  uint32_t start_;
  unsigned repairs_;
  Value first_;
  std::array<Value, kSlots> pending_ = {};
  std::array<bool, kSlots> waits_ = {};
  unsigned vectors_ = 0;
  unsigned integers_ = 0;
  int saving_ = -3;      // in halves of a host instruction
  Scratch<Note> notes_;  // the first is for all values from before the run
  Scratch<Instruction> stores_;
};

}  // namespace transom::ir
