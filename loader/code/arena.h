// Private memory for units that are in no image. Hold space.mutex.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/unit.h"
#include "loader/abi/variant.h"
#include "loader/base/array.h"
#include "loader/code/links.h"
#include "loader/code/thunks.h"

namespace transom::code {

struct Chunk;

// A unit is stopped by a `brk` over each of its state points. As every entry is one, and every loop has one, no
// thread gets far.
struct PrivateUnit {
  enum class State : uint8_t { kLive, kSuspended, kDead };

  Range host;
  Range guest;
  abi::Scope scope = abi::Scope::kFunctions;
  State state = State::kLive;
  // A unit with a gate has one entry, and compares the guest's bytes with `source` before it. It needs no
  // watching.
  Range gate = {};
  uint64_t gate_entry = 0;
  uint8_t* source = nullptr;     // the guest's bytes, unless they are a module's
  Array<uint32_t> covered = {};  // while suspended: the instructions under the traps
  Chunk* chunk = nullptr;
  Links links = {};

  [[nodiscard]] abi::UnitView view() const { return abi::UnitView(to_pointer(host.begin)); }
  [[nodiscard]] bool gated() const { return !gate.empty(); }
  // The entry's host address, with abi::Entry::kInner; or 0.
  [[nodiscard]] uint64_t find(uint64_t guest_address) const;

  void suspend();
  void revive();
  // Its memory goes with the last unit of its chunk.
  void kill();
  bool replace_instruction(uint64_t site, const Replacement& replacement);
};

// `source` is what the unit's guest range held, or null. With a `gate_entry`, the unit gets a gate.
PrivateUnit& store_unit(std::span<const uint8_t> unit, abi::Scope scope, const uint8_t* source,
                        std::optional<uint64_t> gate_entry);

// Dead or alive; null if the address is in no unit or gate.
PrivateUnit* private_unit_at(uint64_t host_address);
// Those within reach of a unit; null if the address is in none.
Thunks* private_thunks(uint64_t host_address);
// See Thunks::site_of.
uint64_t private_site_of(uint64_t host_address);

// So much memory is held by so little live code that it pays to start afresh.
bool arena_is_wasteful();

}  // namespace transom::code
