// Private memory for units that are in no image.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/unit.h"
#include "loader/abi/variant.h"
#include "loader/base/array.h"
#include "loader/code/links.h"
#include "loader/code/range_set.h"
#include "loader/code/readers.h"
#include "loader/code/stopping.h"
#include "loader/code/thunks.h"

namespace transom::code {

struct Chunk;

struct PrivateUnit {
  enum class State : uint8_t {
    kLive,       // it may run
    kSuspended,  // stopped, since the guest's bytes may have changed; it may be revived
    kDead,       // stopped for good; its memory goes with the last unit of its chunk
  };

  Range host;
  Range guest;
  abi::Scope scope = abi::Scope::kFunctions;
  abi::Mode mode = abi::Mode::k64;
  State state = State::kLive;
  RangeSet dependencies = {};  // the guest's bytes that it was made from; empty if they are a module's
  uint64_t origin = 0;         // the address that it was made for
  // A unit with a gate has that one entry, and compares the guest's bytes with `source` before it. Its pages
  // need no write protection.
  Range gate = {};
  uint8_t* source = nullptr;
  CoveredInstructions covered = {};  // while suspended
  Chunk* chunk = nullptr;
  Links links = {};

  [[nodiscard]] abi::UnitView view() const { return abi::UnitView(to_pointer(host.begin)); }
  [[nodiscard]] bool is_generated() const { return !dependencies.empty(); }
  [[nodiscard]] bool gated() const { return !gate.empty(); }
  // The entry's host address, with abi::Entry::kInner; or 0.
  [[nodiscard]] uint64_t find(uint64_t guest_address) const;
};

class Arena {
 public:
  constexpr explicit Arena(Readers& readers) : readers_(readers) {}

  // With a `gate_entry`, the unit gets a gate, and `source` is what its guest range held.
  PrivateUnit& store(std::span<const uint8_t> bytes, abi::Scope scope, const uint8_t* source,
                     std::optional<uint64_t> gate_entry);

  void suspend(PrivateUnit& unit);
  void revive(PrivateUnit& unit);
  void kill(PrivateUnit& unit);
  bool replace_instruction(const PrivateUnit& unit, uint64_t site, Replacement replacement);

  // A FROZEN arena cannot run. That takes a call for each chunk, so it is refused if stopping so many units is
  // cheaper.
  bool freeze(size_t unit_count);
  void thaw();
  [[nodiscard]] bool is_frozen() const { return frozen_; }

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
  void rewrite(Range instructions, FunctionRef<void()> change) const;
  void retire_if_empty(Chunk* chunk);
  void dispose(Chunk* chunk);

  Readers& readers_;
  Array<Chunk*> chunks_;
  Chunk* current_ = nullptr;
  uint64_t held_bytes_ = 0;  // of chunks that are not yet retired
  uint64_t live_bytes_ = 0;
  bool reserve_used_ = false;
  bool frozen_ = false;
};

}  // namespace transom::code
