// A blocking connection to the daemon, for transomctl. The loader has a client of its own.
#pragma once

#include <optional>
#include <span>

#include "daemon/service/messages.h"
#include "daemon/service/place.h"

namespace transom::service {

// The daemon went away. The request may be repeated on a new connection.
struct Disconnected : std::runtime_error {
  Disconnected() : std::runtime_error("the daemon closed the connection") {}
};

class Client {
 public:
  explicit Client(posix::Descriptor socket) : socket_(std::move(socket)) {}

  static std::optional<Client> connect(const Place& place);
  // Runs `daemon` first if it is a private cache that nobody serves.
  static Client connect_or_start(const Place& place, const std::string& daemon);

  // Fills in the request's `abi` and `payload_size`.
  Response call(abi::Request request, std::span<const uint8_t> payload = {}, int descriptor = -1);
  Response receive();
  void await_close();

  [[nodiscard]] const posix::Descriptor& socket() const { return socket_; }
  [[nodiscard]] pid_t daemon_pid() const;

 private:
  void send(std::span<const uint8_t> bytes, int descriptor);
  void fill(std::span<uint8_t> bytes, posix::Descriptor& received);

  posix::Descriptor socket_;
};

// Runs a program, found on PATH unless it has a slash, and gives its exit status. It inherits `file`, if there
// is one, as descriptor number `file_number`.
int run_program(const std::vector<std::string>& arguments, int file = -1, int file_number = -1);

}  // namespace transom::service
