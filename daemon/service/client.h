// A blocking connection to the daemon, for transomctl. The loader has a client of its own.
#pragma once

#include <chrono>
#include <optional>
#include <span>

#include "daemon/service/messages.h"
#include "daemon/service/place.h"

namespace transom::service {

// The daemon went away. The request may be repeated on a new connection.
struct Disconnected : std::runtime_error {
  Disconnected() : std::runtime_error("the daemon closed the connection") {}
};

// The daemon is there, but stopped or stuck. Asking again would not help.
struct Unresponsive : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How long a client waits, in intervals.
struct Patience {
  std::chrono::milliseconds interval = std::chrono::seconds(1);
  unsigned for_answer = 20;
  // kWait and kPrewarm take as long as their work does, so long as the daemon keeps reporting progress.
  unsigned for_progress = 120;
};

class Client {
 public:
  explicit Client(posix::Descriptor socket, Patience patience = {})
      : socket_(std::move(socket)), patience_(patience) {}

  static std::optional<Client> connect(const Place& place);
  // Runs `daemon` first if it is a private cache that nobody serves.
  static Client connect_or_start(const Place& place, const std::string& daemon);

  // Fills in the request's `abi` and `payload_size`. Throws Disconnected or Unresponsive.
  Response call(abi::Request request, std::span<const uint8_t> payload = {}, int descriptor = -1);
  Response receive();
  void await_close();

  [[nodiscard]] const posix::Descriptor& socket() const { return socket_; }
  [[nodiscard]] pid_t daemon_pid() const;

 private:
  void send_request(abi::Request request, std::span<const uint8_t> payload, int descriptor);
  Client open_another();
  void await_work(Client& monitor);
  void await_ready(int16_t events) const;
  [[nodiscard]] bool becomes_ready(int16_t events) const;
  void send(std::span<const uint8_t> bytes, int descriptor);
  void fill(std::span<uint8_t> bytes, posix::Descriptor& received);

  posix::Descriptor socket_;
  Patience patience_;
  std::optional<pid_t> daemon_;  // for one end of a socket pair, whose peer is this process
};

// Runs a program, found on PATH unless it has a slash, and gives its exit status. It inherits `file`, if there
// is one, as descriptor number `file_number`.
int run_program(const std::vector<std::string>& arguments, int file = -1, int file_number = -1);

}  // namespace transom::service
