// Private memory for units that are in no image.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/unit.h"
#include "loader/abi/variant.h"
#include "loader/base/array.h"
#include "loader/code/links.h"
#include "loader/code/readers.h"
#include "loader/code/thunks.h"

namespace transom::code {

struct Chunk;

// A unit is stopped by a `brk` over each of its state points. As every entry is one, and every loop has one, no
// thread gets far.
struct PrivateUnit {
  enum class State : uint8_t {
    kLive,       // it may run
    kSuspended,  // stopped, since the guest's bytes may have changed; it may be revived
    kDead,       // stopped for good; its memory goes with the last unit of its chunk
  };

  Range host;
  Range guest;
  abi::Scope scope = abi::Scope::kFunctions;
  State state = State::kLive;
  // A unit with a gate has one entry, and compares the guest's bytes with `source` before it. Its pages need no
  // write protection.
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
};

class Arena {
 public:
  constexpr explicit Arena(Readers& readers) : readers_(readers) {}

  // `source` is what the unit's guest range held, or null. With a `gate_entry`, the unit gets a gate.
  PrivateUnit& store(std::span<const uint8_t> bytes, abi::Scope scope, const uint8_t* source,
                     std::optional<uint64_t> gate_entry);

  void suspend(PrivateUnit& unit);
  void revive(PrivateUnit& unit);
  void kill(PrivateUnit& unit);
  bool replace_instruction(const PrivateUnit& unit, uint64_t site, Replacement replacement);

  // Dead or alive; null if the address is in no unit or gate.
  [[nodiscard]] PrivateUnit* unit_at(uint64_t host_address) const;
  // Those within reach of a unit; null if the address is in none.
  Thunks* thunks_near(uint64_t host_address);
  // See Thunks::site_of.
  [[nodiscard]] uint64_t site_of(uint64_t host_address) const;

  // So much memory is held by so little live code that it pays to start afresh.
  [[nodiscard]] bool is_wasteful() const;

 private:
  Chunk& chunk_with_room(uint64_t size);
  [[nodiscard]] Chunk* chunk_at(uint64_t host_address) const;
  void retire_if_empty(Chunk* chunk);
  void dispose(Chunk* chunk);

  Readers& readers_;
  Array<Chunk*> chunks_;
  Chunk* current_ = nullptr;
  uint64_t held_bytes_ = 0;  // of chunks that are not yet retired
  uint64_t live_bytes_ = 0;
  bool reserve_used_ = false;
};

}  // namespace transom::code
