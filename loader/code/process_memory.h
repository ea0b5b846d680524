// The guest's address space and all the host code for it, under one lock.
//
// System calls, lookups, host signal handlers (see runtime::ParkingLock), fork and side threads all take it.
// Translated code never does, and it is dropped while the daemon is asked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "loader/base/lock.h"
#include "loader/code/aliases.h"
#include "loader/code/arena.h"
#include "loader/code/generated.h"
#include "loader/code/modules.h"
#include "loader/code/readers.h"
#include "loader/code/templates.h"
#include "loader/space/space.h"

namespace transom::code {

struct GuestPoint {
  uint64_t rip;
  bool replay = false;
  bool direct_carry = false;
  bool midway = false;
  uint16_t held_halves = 0;
};

// What lies at a host address.
struct Site {
  const abi::UnitHeader* unit = nullptr;  // null outside all units
  PrivateUnit* private_unit = nullptr;
  bool in_gate = false;
  std::optional<GuestPoint> point = std::nullopt;
  uint64_t next_boundary = UINT64_MAX;  // the first state point from the address on that is not midway

  // Of `unit`, which in an image follows its record's header.
  [[nodiscard]] abi::Scope scope() const {
    return private_unit != nullptr ? private_unit->scope
                                   : reinterpret_cast<const abi::RecordHeader*>(unit)[-1].scope;
  }
};

// Each part is given the others that it needs. What concerns several of them is done here.
struct ProcessMemory {
  memory::Space space;
  Readers readers;
  PerfMap perf_map;
  Arena arena{readers};
  Images images{space, readers, arena};
  Modules modules{images, perf_map};
  Aliases aliases{space, generated};
  GeneratedCode generated{space, readers, arena, aliases, perf_map};
  std::array<Templates, abi::kModeCount> templates;
  uint32_t distant_samples = 0;      // detours from generated code to images that are out of its reach
  Array<uint64_t> unreported_sites;  // guest addresses: see runtime/misaligned_sites.h
  uint64_t unreplaced_accesses = 0;  // faults of misaligned loads and stores for which there was no thunk

  constexpr ProcessMemory() = default;
  ProcessMemory(const ProcessMemory&) = delete;
  ProcessMemory& operator=(const ProcessMemory&) = delete;

  Templates& templates_of(abi::Mode mode) { return templates[static_cast<size_t>(mode)]; }
  [[nodiscard]] Site locate(uint64_t host_address) const;

  // Sends this process around one instruction of translated code, for good. False if it cannot.
  bool replace_instruction(uint64_t host_address, Replacement replacement);
  // The instruction that the replacement at this address stands in for, or else the address itself.
  [[nodiscard]] uint64_t replaced_site(uint64_t host_address) const;

  // Call before the bytes in `range` go or change.
  void forget(Range range);
  // Call before its protection changes to this.
  void reprotect(Range range, int protection);
  // Call once it has, if it is now executable.
  void welcome_back(Range range);
  // Call before its pages go back to what the file has, or to zeros.
  void forget_contents(Range range);
  // For a thread at a trap in stopped code: says whether that is live again.
  bool revive(const Site& site, uint64_t host_address);

  void switch_to_ordered();
};

inline constinit Guarded<ProcessMemory> process_memory;
using LockedMemory = Locked<ProcessMemory>;

// Drops the lock until no more than so many retired objects are left, or another process in this memory has
// kept one too long.
void wait_for_disposal(LockedMemory& memory, size_t tolerated);

// For the parent of a vfork child, which may have switched to ordered code while the parent's thread slept.
void catch_up_with_ordering();

}  // namespace transom::code
