// A unit is one piece of translator output: a whole module, or the few functions of one request. It is used in
// place, at an address that is a multiple of kUnitAlignment. Little-endian:
//
//   unit    = UnitHeader  Entry*  slice*  MapRegion*  map  padding  code
//   slice   = u32                                 how many entries lie below each slice of the guest range
//   map     = point*                              each relative to the one before, restarting at every region
//   point   = 0hhhgggg                            the host moves h + 1 instructions, the guest g bytes (m if 0)
//           | 1000umcr  varint(host instructions)  varint(zigzag(guest bytes))  [if u: varint(held)]
//
// A STATE POINT is a host address at which all guest registers are in their homes, and the live flags in the
// form of flags.h, as they are just before some guest instruction. Every host instruction that can fault on
// guest memory is one, as is every trap and entry. From any of them the thread may be resumed by guest address.
// Three bits qualify a point:
//
//   m  Midway: the instruction may have loaded, stored or changed the thread state already, so a signal must
//      wait. At any other point the guest is exactly between two instructions, and no temporary holds what a
//      later one loads. Every cycle of control flow passes through such a BOUNDARY.
//   c  C holds CF itself, not its complement.
//   r  The host instruction does the work of several guest instructions, of which this is the first. A fault
//      here may belong to a later one: replay from this point with Scope::kPreciseBlock to see it exactly.
//
// The upper halves of the ymm registers have their homes in the thread state, except those in the set `held`:
// see register_of_half. That set lasts until the next, and is empty at the start of a region.
//
// A GUESS is the one access to guest memory that is no state point: a load into x17, which checks whether a
// pointer has its expected value. If it faults, it is to give 0.
//
// At a state point x29 and x30 need not be a pair: poison x29 before resuming by guest address.
// Between state points the only pc-relative instructions are branches, `adr`, `adrp` and loads of 8-byte
// and 16-byte literals, which lie among the code.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include "loader/abi/registers.h"

namespace transom::abi {

inline constexpr uint64_t kUnitAlignment = 16;

struct UnitHeader {
  uint64_t guest_base;  // guest offsets count from here; a module's own virtual address, or an absolute one
  uint32_t guest_size;  // the translation depends on no byte outside [guest_base, guest_base + guest_size)
  uint32_t size;        // of the whole unit; host offsets count from the start of this header
  uint32_t entry_count;
  uint32_t region_count;
  uint32_t map_size;
  uint32_t code_offset;

  // Slices are of a size that gives each a few entries. The last lies past the end.
  [[nodiscard]] constexpr unsigned slice_bits() const {
    return std::bit_width(guest_size / (entry_count / 4 + 1));
  }
  [[nodiscard]] constexpr uint32_t slice_count() const { return (uint64_t{guest_size} >> slice_bits()) + 2; }
};

struct Entry {
  static constexpr uint32_t kInner = 1;
  static constexpr uint32_t kIgnoresFlags = 2;  // of an inner entry: all the flags are dead there
  static constexpr uint32_t kKind = kInner | kIgnoresFlags;

  uint32_t guest_offset;  // ascending, unique
  uint32_t host_and_kind;

  [[nodiscard]] uint32_t host_offset() const { return host_and_kind & ~kKind; }
  [[nodiscard]] bool inner() const { return (host_and_kind & kInner) != 0; }
};

// Where the map can be picked up: the position from which its point at map_offset moves.
struct MapRegion {
  uint32_t host_offset;  // ascending; every point of the region lies above it
  uint32_t guest_offset;
  uint32_t map_offset;
};

inline constexpr uint8_t kLongPoint = 0x80;
inline constexpr uint8_t kPointReplay = 1;
inline constexpr uint8_t kPointDirectCarry = 2;
inline constexpr uint8_t kPointMidway = 4;
inline constexpr uint8_t kPointChangesHalves = 8;

constexpr uint8_t bits_of_short_point(uint32_t guest_bytes) { return guest_bytes == 0 ? kPointMidway : 0; }

struct StatePoint {
  uint32_t guest_offset;
  bool replay;
  bool direct_carry;
  bool midway;
  uint16_t held_halves;
};

// The held halves take the last vector temporaries, from the end.
constexpr unsigned register_of_half(uint16_t held, unsigned half) {
  return kLastVectorTemporary - std::popcount(held & ((1U << half) - 1));
}

// Reads a unit whose sizes are known to be sound.
class UnitView {
 public:
  explicit UnitView(const void* unit) : header_(static_cast<const UnitHeader*>(unit)) {}

  [[nodiscard]] const UnitHeader& header() const { return *header_; }
  [[nodiscard]] std::span<const Entry> entries() const {
    return {reinterpret_cast<const Entry*>(header_ + 1), header_->entry_count};
  }
  [[nodiscard]] std::span<const uint32_t> slices() const {
    return {reinterpret_cast<const uint32_t*>(entries().data() + header_->entry_count), header_->slice_count()};
  }
  [[nodiscard]] std::span<const MapRegion> regions() const {
    return {reinterpret_cast<const MapRegion*>(slices().data() + slices().size()), header_->region_count};
  }
  [[nodiscard]] std::span<const uint8_t> map() const {
    return {reinterpret_cast<const uint8_t*>(regions().data() + header_->region_count), header_->map_size};
  }

  [[nodiscard]] const Entry* find_entry(uint64_t guest_address) const {
    const uint64_t offset = guest_address - header_->guest_base;
    if (offset > header_->guest_size) return nullptr;
    const uint32_t* slice = &slices()[offset >> header_->slice_bits()];
    const auto near = entries().subspan(slice[0], slice[1] - slice[0]);
    const auto found = std::ranges::lower_bound(near, offset, {}, &Entry::guest_offset);
    return found != near.end() && found->guest_offset == offset ? &*found : nullptr;
  }

  // Calls visit(host offset, point) for each point at or above `from`, in order, while it returns true.
  template <typename Visit>
  void for_each_state_point(uint32_t from, Visit visit) const {
    const auto all = regions();
    auto region = std::ranges::lower_bound(all, from, {}, &MapRegion::host_offset);
    if (region != all.begin()) --region;
    for (; region != all.end(); ++region) {
      uint32_t host = region->host_offset;
      uint32_t guest = region->guest_offset;
      uint16_t held_halves = 0;
      const uint8_t* next = map().data() + region->map_offset;
      const uint8_t* end = map().data() + (region + 1 == all.end() ? map().size() : region[1].map_offset);
      while (next < end) {
        uint8_t bits = *next++;
        if (bits & kLongPoint) {
          host += 4 * read_varint(next);
          const uint32_t zigzag = read_varint(next);
          guest += (zigzag >> 1) ^ -(zigzag & 1);
          if (bits & kPointChangesHalves) held_halves = read_varint(next);
        } else {
          host += 4 * ((bits >> 4) + 1);
          guest += bits & 15;
          bits = bits_of_short_point(bits & 15);
        }
        const StatePoint point = {guest, (bits & kPointReplay) != 0, (bits & kPointDirectCarry) != 0,
                                  (bits & kPointMidway) != 0, held_halves};
        if (host >= from && !visit(host, point)) return;
      }
    }
  }

  [[nodiscard]] std::optional<StatePoint> find_state_point(uint32_t host_offset) const {
    std::optional<StatePoint> found;
    for_each_state_point(host_offset, [&](uint32_t host, StatePoint point) {
      if (host == host_offset) found = point;
      return false;
    });
    return found;
  }

 private:
  static uint32_t read_varint(const uint8_t*& next) {
    uint32_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint8_t byte = *next++;
      value |= static_cast<uint32_t>(byte & 0x7f) << (shift & 31);
      if (byte < 0x80) return value;
    }
  }

  const UnitHeader* header_;
};

}  // namespace transom::abi
