// Unix stream sockets that carry descriptors. Paths may be of any length.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "daemon/posix/descriptor.h"

namespace transom::posix {

// Replaces whatever is at `path`. Anyone who can reach the socket may connect.
Descriptor listen_at(const std::string& path);
// Empty if nobody listens there. Fails with EAGAIN if the listener has stopped accepting.
Descriptor connect_to(const std::string& path);

// The argument of one sendmsg or recvmsg: some bytes, and one descriptor at most.
class Message {
 public:
  // To send. `passed` may be -1.
  Message(std::span<const uint8_t> bytes, int passed);
  // To receive. Unless `received` is empty, the kernel drops whatever descriptors arrive.
  Message(std::span<uint8_t> bytes, const Descriptor& received);
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  msghdr* header() { return &header_; }
  // After bytes have been received: gives `received` the descriptor that came with them, if one did.
  void take_descriptor(Descriptor& received);

 private:
  void add_control();

  iovec part_;
  msghdr header_ = {.msg_name = nullptr,
                    .msg_namelen = 0,
                    .msg_iov = &part_,
                    .msg_iovlen = 1,
                    .msg_control = nullptr,
                    .msg_controllen = 0,
                    .msg_flags = 0};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_ = {};
};

// One sendmsg or recvmsg, with its result. `passed` may be -1; `received` keeps the first descriptor to arrive.
ssize_t send_some(const Descriptor& socket, std::span<const uint8_t> bytes, int passed, int flags = 0);
ssize_t receive_some(const Descriptor& socket, std::span<uint8_t> bytes, Descriptor& received, int flags = 0);

}  // namespace transom::posix
