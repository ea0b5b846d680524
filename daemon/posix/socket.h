// Unix stream sockets that carry descriptors. Paths may be of any length.
#pragma once

#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>

#include "daemon/posix/descriptor.h"

namespace transom::posix {

// Replaces whatever is at `path`. Anyone who can reach the socket may connect.
Descriptor listen_at(const std::string& path);
// Empty if nobody listens there. Fails with EAGAIN if the listener has stopped accepting.
Descriptor connect_to(const std::string& path);

// An abstract `name` starts with a zero byte, and belongs to the calling thread's network namespace.
// Empty if it is taken.
Descriptor listen_abstract(const std::string& name);
bool has_abstract_datagram_socket(const std::string& name);

// The process that connected or listened. Its user is -1 if that is not known.
ucred peer_of(const Descriptor& socket);
// For accepting, sending and receiving, which then fail with EAGAIN.
void set_timeouts(const Descriptor& socket, std::chrono::seconds limit);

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
