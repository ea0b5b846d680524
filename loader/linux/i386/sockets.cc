// socketcall, and the socket options whose layouts differ.
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <optional>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/unsupported.h"

namespace transom::os::i386 {
namespace {

struct Operation {
  uint16_t number;
  uint8_t argument_count;
};

// From SYS_SOCKET, which is 1. accept, send and recv are their successors with zeros at the end.
constexpr Operation kOperations[] = {
    {number_of("socket"), 3},      {number_of("bind"), 3},       {number_of("connect"), 3},
    {number_of("listen"), 2},      {number_of("accept4"), 3},    {number_of("getsockname"), 3},
    {number_of("getpeername"), 3}, {number_of("socketpair"), 4}, {number_of("sendto"), 4},
    {number_of("recvfrom"), 4},    {number_of("sendto"), 6},     {number_of("recvfrom"), 6},
    {number_of("shutdown"), 2},    {number_of("setsockopt"), 5}, {number_of("getsockopt"), 5},
    {number_of("sendmsg"), 3},     {number_of("recvmsg"), 3},    {number_of("accept4"), 4},
    {number_of("recvmmsg"), 5},    {number_of("sendmmsg"), 4},
};

bool is_internet(int level) { return level == SOL_IP || level == SOL_IPV6; }

bool is_timeout(int level, int name) {
  return level == SOL_SOCKET && (name == SO_RCVTIMEO_OLD || name == SO_SNDTIMEO_OLD);
}

std::optional<Layout> layout_of_option(int level, int name) {
  constexpr int kPacketFanoutData = 22;
  if (is_timeout(level, name)) return kTime;
  if ((level == SOL_SOCKET && (name == SO_ATTACH_FILTER || name == SO_ATTACH_REUSEPORT_CBPF)) ||
      (level == SOL_PACKET && name == kPacketFanoutData)) {
    return kFilterProgram;
  }
  if (!is_internet(level) || name < MCAST_JOIN_GROUP || name > MCAST_LEAVE_SOURCE_GROUP) return std::nullopt;
  return name == MCAST_JOIN_GROUP || name == MCAST_LEAVE_GROUP ? kGroupRequest : kSourceRequest;
}

// Their structures differ, and have parts of varying length.
bool is_refused(int level, int name) {
  const auto is_firewall = [&](int first) { return name == first || name == first + 1; };
  const bool refused = (is_internet(level) && (name == MCAST_MSFILTER || is_firewall(64))) ||
                       (level == SOL_IP && (name == IP_PKTOPTIONS || is_firewall(96) || is_firewall(128))) ||
                       (level == SOL_IPV6 && name == IPV6_2292PKTOPTIONS);
  if (refused) note_missing_feature("a socket option that is not converted for 32-bit programs");
  return refused;
}

}  // namespace

long sys_socketcall(uint32_t operation, Address arguments) {
  if (operation - 1 >= std::size(kOperations)) return -EINVAL;
  const Operation& call = kOperations[operation - 1];
  return perform_from_memory(call.number, arguments, call.argument_count);
}

long sys_setsockopt(int fd, int level, int name, Address value, int size) {
  if (is_refused(level, name)) return -ENOPROTOOPT;
  const std::optional<Layout> layout = layout_of_option(level, name);
  // A packet socket may be given a program's descriptor instead.
  if (!layout || (level == SOL_PACKET && size == sizeof(int)))
    return wide("setsockopt", fd, level, name, value, size);
  const Sizes sizes = sizes_of(*layout);
  const Structure option(in(*layout), value);
  return wide("setsockopt", fd, level, name, option.address(),
              size >= static_cast<int>(sizes.narrow) ? sizes.wide : 0);
}

long sys_getsockopt(int fd, int level, int name, Address value, Address size) {
  if (is_refused(level, name)) return -ENOPROTOOPT;
  if (!is_timeout(level, name)) return wide("getsockopt", fd, level, name, value, size);
  timeval time;
  int wide_size = sizeof time;
  if (const long error = wide("getsockopt", fd, level, name, &time, &wide_size)) return error;
  const auto room = read_guest<int>(size);
  if (!room || *room < 0) return room ? -EINVAL : -EFAULT;
  int32_t given[2];
  narrow(kTime, &time, given);
  const int given_size = std::min<int>(*room, sizeof given);
  return copy_to_guest(value, given, given_size) ? answer(0, size, given_size) : -EFAULT;
}

}  // namespace transom::os::i386
