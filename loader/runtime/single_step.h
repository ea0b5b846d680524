// Runs one guest instruction, for the trap flag or a tracer.
//
// The instruction has a translation of its own. The thread enters that with a signal pending, and so is stepped
// (see stepper.h) to the first boundary that lies outside it.
#pragma once

#include <cstdint>

#include "loader/code/process_memory.h"
#include "loader/runtime/thread.h"

namespace transom::runtime {

class SingleStep {
 public:
  [[nodiscard]] bool is_under_way() const { return unit_ != nullptr; }
  // Whether the instruction has yet to end, at this state point.
  [[nodiscard]] bool holds(const code::Site& site) const {
    return site.unit == unit_ && site.point->rip == rip_;
  }
  [[nodiscard]] bool has_left(const code::Site& site) const { return is_under_way() && site.unit != unit_; }

  // The instruction that comes next sets the trap flag, and so is not followed by a trap itself.
  void spare_next() { spares_next_ = true; }

  // Makes the call if the instruction is `syscall`, which needs no translation.
  static bool make_system_call(Thread& thread);
  // The thread is about to enter the instruction's translation at this address.
  void begin(Thread& thread, uint64_t host_address);
  void note_boundary() { has_ended_ = true; }
  // A host signal handler has taken the thread out of the guest. If `failed`, to fault or to try again.
  void note_return(Thread& thread, bool failed);
  // The instruction is complete: raises the trap.
  void finish(Thread& thread);

 private:
  void give_back_count(Thread& thread);

  const abi::UnitHeader* unit_ = nullptr;
  uint64_t rip_ = 0;
  bool has_ended_ = false;
  bool traps_ = false;
  bool spares_next_ = false;
  // A repeated string instruction traps after each element, so it runs with a count of 1.
  uint64_t withheld_count_ = 0;
  std::optional<bool> repeats_while_equal_;  // for cmps and scas
};

}  // namespace transom::runtime
