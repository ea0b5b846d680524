// The way to the cache and its daemon. Normally that is a path, and the loader holds no descriptor.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "loader/base/descriptor.h"
#include "loader/base/function_ref.h"

namespace transom::cache {

struct Held;

// What only the layers above can do. Set at start-up.
struct ProcessHooks {
  // The calling thread's: a vfork child has its own.
  Held& (*held)();
  // Like fork, but the child has no exit signal and none of the guest's memory.
  long (*fork_without_guest)();
  // Runs `work` while no other thread starts a system call for the guest.
  void (*while_alone)(FunctionRef<void()> work);
};
inline constinit ProcessHooks process_hooks = {};

// What the loader holds in one table of descriptors. Each is -1 until it is needed.
struct Held {
  enum { kConnection, kLoader, kLastResort, kStandardError, kProgram };
  std::array<int, 5> descriptors = {-1, -1, -1, -1, -1};
  long last_resort_owner = 0;  // the one process that may use it
  uint32_t server = -1U;       // the user whose socket gave the connection
  bool confined = false;       // paths may lead elsewhere than they did
  bool shared = false;         // another task may use the table

  // Those that outlive execve.
  std::span<int, kLastResort> lasting() { return std::span(descriptors).first<kLastResort>(); }
};

inline Held& held() { return process_hooks.held(); }

// Call before anything after which paths may lead elsewhere or be refused: chroot, pivot_root, setns, unshare
// or clone with a new user or mount namespace, the setuid family, landlock, lowering RLIMIT_NOFILE or
// RLIMIT_NPROC. From then on the loader holds a few descriptors with high numbers, and hands them on across
// execve.
void secure_access();

// Holds a connection to the daemon, which keeps it alive, unless one is held already. Returns 0 or an error.
long hold_connection();
void drop_connection();

// Holds the file that `open` gives, unless the slot is taken. Other threads may be paused meanwhile.
void hold(int slot, FunctionRef<Descriptor()> open);

// Holds the loader's own file, for a process that has no /proc to find it by.
void hold_loader(const char* path);

// Call before making a child process. A guest that adopts orphans must not be left with a daemon that a
// descendant has started, so it starts its own first.
void prepare_for_child();

// Call before the hard RLIMIT_NOFILE falls to `limit`. If that leaves no room for a connection, one is made
// now.
void prepare_for_descriptor_limit(unsigned long limit);

// The lowest of those descriptors that is at least `from`, or -1. The guest must not see them: close, fcntl and
// dup say EBADF, close_range steps around them, /proc/self/fd leaves them out.
int next_held_descriptor(unsigned from);

inline bool holds_descriptor(int fd) { return fd >= 0 && next_held_descriptor(fd) == fd; }

// Keeps the first standard error that the guest closes, for --stats.
void hold_standard_error();

// The guest is about to dup2 onto `fd`: if that is one of them, moves it.
void vacate_descriptor(int fd);

// They are closed by execve, except around one that starts the loader again.
void keep_descriptors_across_exec(bool keep);

}  // namespace transom::cache
