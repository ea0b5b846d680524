// Register allocation: one pass backwards for the uses, and one forwards that hands out registers.
//
// A guest register's home holds that register at every state point and at the end of every block. So a result
// is made directly in its home whenever nothing can look before the Assign, and in a temporary otherwise. A
// value may be in several registers at once, and keeps them into the blocks that inherit from its own.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// How many general and how many vector temporaries are in use at once.
using Pressure = std::array<uint8_t, 2>;

class Allocator {
 public:
  // Also drops the instructions whose results are unused. Notes the pressure in each block, if asked.
  void run(Function& function, std::span<Pressure> pressures = {});
  // The pressure that `run` would come to in each block.
  std::vector<Pressure> measure(Function function);

 private:
  static constexpr uint32_t kNever = ~uint32_t{0};

  struct alignas(32) Virtual {  // indexed by a shift
    uint64_t registers = 0;     // that hold it
    uint32_t next_use = kNever;
    uint32_t definition = 0;
    uint32_t assigned_at = kNever;  // its next Assign, on the way backwards
    Reg home = kNoReg;              // of that Assign
  };
  struct alignas(32) Notes {
    std::array<uint32_t, 3> next_use;  // of n, m and a, after this instruction
    uint32_t first_use;                // of d
    uint32_t idle_homes;               // whose contents nothing can see until their next Assign
    uint32_t assigned_at;
    Reg home;  // where d is wanted, if it may be made there
  };
  struct Occupancy {
    std::array<Reg, kFirstVirtual> registers = {};
    uint64_t written = 0;  // the registers that may hold something
    std::vector<Reg> spills;
  };

  Virtual& of(Reg reg) { return virtuals_[reg / 2]; }
  bool is_live(Reg reg) { return reg != kNoReg && of(reg).next_use < tree_end_; }

  void find_uses();
  void begin_tree();
  void restore(const Occupancy& occupancy);
  void allocate(Inst& inst, const Notes& notes);
  void place_sources(Inst& inst, const Notes& notes);
  void assign(const Inst& inst, const Notes& notes);
  Reg choose_result(const Inst& inst, const Notes& notes, Reg tied);
  void occupy(Reg real, Reg value);
  bool is_only_copy(Reg real);
  void vacate(Reg real);
  Reg free_temporary(bool for_vector, uint32_t idle_homes = 0);
  Reg location(Reg value);
  void copy(Reg destination, Reg value);
  void spill(Reg real);
  [[nodiscard]] bool is_constant(Reg value);
  void note_pressure(Pressure& pressure);
  static Reg first_of(uint64_t registers) { return Reg(gpr(0) + std::countr_zero(registers)); }
  void keep(Reg real) { operands_ |= bit_of(real); }
  [[nodiscard]] bool is_taken(Reg real) const { return ((operands_ | reserved_) & bit_of(real)) != 0; }
  void emit(Inst inst);

  std::vector<Inst> input_;
  std::vector<Inst> output_;
  std::vector<Virtual> virtuals_;  // those of real registers are scratch, which saves telling them apart
  std::vector<Notes> notes_;
  Occupancy now_;
  std::vector<std::pair<ir::BlockId, Occupancy>>
      ancestors_;  // what the blocks left whose descendants are not all done
  uint32_t tree_end_ = 0;
  uint64_t reserved_ = 0;
  uint64_t operands_ = 0;  // of the current instruction
  int32_t guest_ = 0;
  std::array<unsigned, 2> rotation_ = {};
};

}  // namespace transom::aarch64
