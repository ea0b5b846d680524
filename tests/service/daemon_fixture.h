// A real daemon in a scratch folder, and a client that asks it what a loader would.
#pragma once

#include <string>

#include "daemon/posix/files.h"
#include "daemon/service/client.h"
#include "loader/abi/image.h"
#include "tests/service/guests.h"
#include "tests/support/process.h"

namespace transom::test {

inline constexpr uid_t kServiceUser = 61'000;

// Takes on a user's identity, for files and sockets, until the end of the scope. It needs root.
class ActingAs {
 public:
  explicit ActingAs(uid_t user);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();
};

struct OpenImage {
  posix::Descriptor file;
  abi::ModuleId module;
  uint64_t entry;  // the program's

  static OpenImage of(posix::Descriptor image, const posix::Descriptor& program);

  [[nodiscard]] posix::Buffer read() const { return posix::read_start(file, posix::status_of(file).st_size); }
  [[nodiscard]] abi::Request demand(uint64_t address, abi::Scope scope = abi::Scope::kFunctions) const;
  [[nodiscard]] bool holds(uint64_t address, abi::Scope scope = abi::Scope::kFunctions) const;
};

class Daemon {
 public:
  enum class Kind : uint8_t { kPrivate, kSystem, kSystemWithoutView };

  explicit Daemon(Kind kind = Kind::kPrivate, const std::string& settings = "");
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  void start() const;
  void stop() const;
  void wait() const { call({.op = abi::Op::kWait}); }

  // On a new connection, as the current effective user.
  service::Response call(const abi::Request& request, std::span<const uint8_t> payload = {},
                         int descriptor = -1) const;
  // Throws if it is refused.
  [[nodiscard]] OpenImage open(const std::string& path) const;
  [[nodiscard]] service::Counters counters() const;
  // Whether the current user's loader would find the file's image with no daemon.
  [[nodiscard]] bool has_memo(const std::string& path) const;

  // Runs transomctl on a private cache.
  Outcome control(std::vector<std::string> arguments) const {
    return run_natively(control_command(std::move(arguments)));
  }
  [[nodiscard]] Command control_command(std::vector<std::string> arguments) const;
  // Copies one of the test's guests into the folder, and gives its path.
  std::string install(const std::string& guest, const std::string& name, mode_t mode = 0755) const;

  ScratchFolder folder;
  service::Place place;
};

}  // namespace transom::test
