// The six arithmetic flags as translated code keeps them at entries, exits and state points.
//
//   SF = N    ZF = Z    CF = not C    OF = V    PF = even parity of x25's low byte    AF = bit 4 of x25 ^ x26
//
// That is what `subs x25, a, b; eor x26, a, b` leaves behind for `cmp a, b`.
#pragma once

#include <cstdint>

namespace transom::abi {

inline constexpr uint64_t kCarryFlag = 1 << 0;
inline constexpr uint64_t kParityFlag = 1 << 2;
inline constexpr uint64_t kAdjustFlag = 1 << 4;
inline constexpr uint64_t kZeroFlag = 1 << 6;
inline constexpr uint64_t kSignFlag = 1 << 7;
inline constexpr uint64_t kTrapFlag = 1 << 8;
inline constexpr uint64_t kDirectionFlag = 1 << 10;
inline constexpr uint64_t kOverflowFlag = 1 << 11;
inline constexpr uint64_t kAlwaysSetFlags = 0x202;  // the reserved bit 1, and IF
// TF, NT, AC and ID, which popf may change. Only the loader acts on the first, and nothing on the others.
inline constexpr uint64_t kInertFlags = 0x24'4100;

inline constexpr uint64_t kHostN = 1U << 31;
inline constexpr uint64_t kHostZ = 1U << 30;
inline constexpr uint64_t kHostC = 1U << 29;
inline constexpr uint64_t kHostV = 1U << 28;

struct HostFlags {
  uint64_t nzcv;
  uint64_t parity;
  uint64_t adjust;
};

constexpr uint64_t to_rflags(const HostFlags& host) {
  uint64_t odd = host.parity ^ (host.parity >> 4);
  odd ^= odd >> 2;
  odd ^= odd >> 1;
  return (host.nzcv & kHostN ? kSignFlag : 0) | (host.nzcv & kHostZ ? kZeroFlag : 0) |
         (host.nzcv & kHostC ? 0 : kCarryFlag) | (host.nzcv & kHostV ? kOverflowFlag : 0) |
         (odd & 1 ? 0 : kParityFlag) | ((host.parity ^ host.adjust) & kAdjustFlag);
}

constexpr HostFlags from_rflags(uint64_t rflags) {
  return {.nzcv = (rflags & kSignFlag ? kHostN : 0) | (rflags & kZeroFlag ? kHostZ : 0) |
                  (rflags & kCarryFlag ? 0 : kHostC) | (rflags & kOverflowFlag ? kHostV : 0),
          .parity = rflags & kParityFlag ? 0U : 1U,
          .adjust = rflags & kAdjustFlag};
}

}  // namespace transom::abi
