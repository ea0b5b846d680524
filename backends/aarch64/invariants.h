// The values that a loop's machine code computes anew each time round, with the same result.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// What the code of a loop may change.
struct Changes {
  uint64_t registers = 0;  // by bit_of
  uint64_t state = 0;      // the words of the thread state that hold slots

  void add(const Inst& inst);
  void add(const Changes& other) {
    registers |= other.registers;
    state |= other.state;
  }
};

// The offset in the thread state of the slot that an instruction loads or stores, if it does.
std::optional<int64_t> slot_accessed(const Inst& inst);

// Numbers the invariant values of one loop, so that equal computations have one number.
class Invariants {
 public:
  using Id = uint32_t;
  static constexpr Id kVaries = 0;

  // `definitions` gives the instruction that defines each virtual register, at half its value.
  Invariants(std::span<const Inst* const> definitions, Changes changes)
      : definitions_(definitions), changes_(changes) {}

  Id number(Reg value) { return number(value, kDeepest); }
  // In host instructions, from the guest's registers.
  [[nodiscard]] unsigned cost(Id id) const { return computations_[id].cost; }
  [[nodiscard]] bool is_vector(Id id) const { return aarch64::is_vector(computations_[id].inst.d); }
  // Appends code that computes a value over new virtual registers, and gives the one that holds it. Values that
  // are in `done` are not computed again.
  Reg compute(Id id, Function& function, int32_t guest, std::map<Id, Reg>& done) const;

 private:
  static constexpr unsigned kDeepest = 6;

  struct Computation {
    Inst inst;
    std::array<Id, 3> operands = {};  // of n, m and a; kVaries for one that is no virtual register
    unsigned cost = 0;
  };
  using Key = std::tuple<std::array<int64_t, 7>, std::array<Id, 3>, std::array<Reg, 3>>;

  Id number(Reg value, unsigned depth);
  Id number_definition(const Inst& inst, unsigned depth);
  [[nodiscard]] bool can_move(const Inst& inst) const;

  std::span<const Inst* const> definitions_;
  Changes changes_;
  std::vector<Computation> computations_ = {{}};
  std::map<Key, Id> ids_;
  std::unordered_map<Reg, Id> known_;
};

}  // namespace transom::aarch64
