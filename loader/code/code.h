// From guest addresses to host code and back, over modules and generated code alike.
#pragma once

#include <cstdint>
#include <optional>

#include "loader/abi/unit.h"
#include "loader/abi/variant.h"
#include "loader/code/arena.h"

namespace transom::code {

// The host address of the entry for this guest address, with abi::Entry::kKind; 0 if the guest may not run
// code there. It takes space.mutex, and may wait for the daemon.
uint64_t find_entry(uint64_t guest_address, abi::Scope scope);

// The same, but within the reach of a branch from the veneer if that can be arranged.
uint64_t find_entry_near(uint64_t guest_address, uint64_t veneer);

// Hold space.mutex for the rest.

// An entry of the other kind that leads to this one; or this one, if there is no room for an adapter.
uint64_t adapt_entry(uint64_t entry);
// From now on the veneer goes there directly, if it can.
void link_veneer(uint64_t veneer, uint64_t entry);

struct GuestPoint {
  uint64_t rip;
  bool replay = false;
  bool direct_carry = false;
  bool midway = false;
};

// What lies at a host address.
struct Site {
  const abi::UnitHeader* unit = nullptr;  // null outside all units
  PrivateUnit* private_unit = nullptr;
  bool in_gate = false;
  std::optional<GuestPoint> point = std::nullopt;
  uint64_t next_boundary = UINT64_MAX;  // the first state point from the address on that is not midway
};

Site locate(uint64_t host_address);

// Sends this process around one instruction of translated code, for good. False if it cannot.
bool replace_instruction(uint64_t host_address, const Replacement& replacement);
// The instruction that the replacement at this address stands in for, or else the address itself.
uint64_t replaced_site(uint64_t host_address);

// Call before the bytes in `range` go or change.
void forget(Range range);
// Call before its protection changes to this.
void reprotect(Range range, int protection);

void switch_to_ordered();
// For the parent of a vfork child, which may have made that switch while the parent's thread slept.
void catch_up_with_ordering();

}  // namespace transom::code
