// How a loader that cannot see kSystemSocket, as in a container, reaches the system service all the same.
//
// 1. The loader connects to the abstract socket kBrokerSocket of its network namespace.
// 2. If nobody listens, it binds a datagram socket to kWantedSocket and wakes the futex at kBellOffset in its
// own
//    file, which is the one thing that it shares with the broker. The broker then listens in every namespace
//    where that name is bound. A thread of the broker always waits at kPresenceOffset, so that a loader can
//    tell whether ringing is of any use.
// 3. The broker reads nothing. It passes each connection to the daemon with Op::kAdmit, whose `address` tells
// one
//    container from another, and sends the loader a greeting: the 8 bytes of kAbiId, with SCM_CREDENTIALS.
// 4. Those credentials name the loader's own process. The kernel lets a sender name another process only if it
//    has CAP_SYS_ADMIN over a PID namespace that holds it. So nobody who takes the socket's name can forge the
//    greeting, short of having that power over the loader already. The loader sends nothing until it has one.
// 5. protocol.h goes on from there.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "loader/abi/cache_layout.h"

namespace transom::abi {

// Two words of the ELF header's padding, which are zero.
inline constexpr size_t kBellOffset = 8;
inline constexpr size_t kPresenceOffset = 12;

inline constexpr std::string_view kBrokerSocket = "broker";
inline constexpr std::string_view kWantedSocket = "wanted";

// "\0transom/ABI/ROLE", where ROLE is one of those two.
class AbstractName {
 public:
  constexpr AbstractName(uint64_t abi, std::string_view role) {
    char* out = bytes_.data() + 1;
    for (const char letter : std::string_view("transom/")) *out++ = letter;
    for (int shift = 60; shift >= 0; shift -= 4) *out++ = kHexDigits[(abi >> shift) & 15];
    *out++ = '/';
    for (const char letter : role) *out++ = letter;
  }

  [[nodiscard]] constexpr std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::array<char, 32> bytes_ = {};
};

}  // namespace transom::abi
