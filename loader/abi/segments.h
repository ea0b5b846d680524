// The segment registers and descriptors that Linux gives a process, and the mode that they put it in.
//
// 32-BIT MODE. The high halves of the first eight general registers are zero; the others keep their values.
// Optimised code adds a small displacement or index in 64 bits. Where the sum should have wrapped, the access
// lies below zero or in the kWrapGuard bytes above 4 GiB, so it faults, and is replayed with
// Scope::kPreciseBlock. The target of a relative branch may lie outside the 4 GiB too, and the loader cuts it
// down.
//
// A CHANGE OF MODE is made by Helper::kLoadSelector. Translated code then puts the address of the next
// instruction in operands[0].high, and exits to kNoGuestAddress.
#pragma once

#include <array>
#include <cstdint>

#include "loader/abi/variant.h"

namespace transom::abi {

// ORDER: as instructions number them.
enum Segment : uint8_t { kEs, kCs, kSs, kDs, kFs, kGs };

inline constexpr uint16_t kCode32Selector = 0x23;
inline constexpr uint16_t kDataSelector = 0x2b;
inline constexpr uint16_t kCode64Selector = 0x33;
inline constexpr unsigned kFirstThreadDescriptor = 12;  // in the global table
inline constexpr unsigned kLocalDescriptors = 8192;

inline constexpr uint64_t kAddressLimit32 = uint64_t{1} << 32;
inline constexpr uint64_t kWrapGuard = 128 << 10;

// An entry of the global or local descriptor table. Zero is an empty one.
struct Descriptor {
  uint64_t bits = 0;

  bool operator==(const Descriptor&) const = default;

  [[nodiscard]] constexpr uint32_t base() const { return (bits >> 16 & 0xff'ffff) | (bits >> 56 << 24); }
  // In bytes.
  [[nodiscard]] constexpr uint32_t limit() const {
    const uint32_t units = (bits & 0xffff) | (bits >> 32 & 0xf'0000);
    return has(55) ? units << 12 | 0xfff : units;
  }
  [[nodiscard]] constexpr uint32_t access_rights() const { return bits >> 32 & 0xff'ff00; }
  // Of code or data, with the privilege level 3.
  [[nodiscard]] constexpr bool is_for_user() const { return has(44) && has(45) && has(46); }
  [[nodiscard]] constexpr bool is_code() const { return has(43); }
  [[nodiscard]] constexpr bool is_readable() const { return !is_code() || has(41); }
  [[nodiscard]] constexpr bool is_writable() const { return !is_code() && has(41); }
  [[nodiscard]] constexpr bool is_present() const { return has(47); }
  [[nodiscard]] constexpr bool is_64_bit() const { return has(53); }
  [[nodiscard]] constexpr bool is_32_bit() const { return has(54); }

 private:
  [[nodiscard]] constexpr bool has(unsigned bit) const { return (bits >> bit & 1) != 0; }
};

struct Segments {
  std::array<uint16_t, kGs + 1> selectors = {0, kCode64Selector, kDataSelector, 0, 0, 0};
  Mode mode = Mode::k64;
  std::array<uint32_t, kFs> bases = {};  // those of fs and gs are ThreadState's
  std::array<Descriptor, 3> thread_descriptors = {};

  bool operator==(const Segments&) const = default;
  [[nodiscard]] constexpr bool is_32_bit() const { return mode != Mode::k64; }
};

// The parameter of Helper::kInspectSelector, by the instruction that asks.
enum class SelectorQuery : uint8_t { kAccessRights, kLimit, kReadable, kWritable };

// Added to kCs as the parameter of Helper::kCheckSelector, for `lret` and `iret`.
inline constexpr uint16_t kReturning = 8;

}  // namespace transom::abi
