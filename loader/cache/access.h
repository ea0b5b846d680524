// The way to the cache and its daemon. Normally that is a path, and the loader holds no descriptor.
#pragma once

#include <array>
#include <span>

namespace transom::cache {

// What a process holds once paths may lead elsewhere. Each is -1 until then.
struct Held {
  enum { kConnection, kLoader, kLastResort };
  std::array<int, 3> descriptors = {-1, -1, -1};
  long last_resort_owner = 0;  // the one process that may use it

  // Those that outlive execve.
  std::span<int, kLastResort> lasting() { return std::span(descriptors).first<kLastResort>(); }
};

// The calling thread's: a vfork child has its own. loader/runtime defines it.
Held& held();

// Call before anything after which paths may lead elsewhere or be refused: chroot, pivot_root, setns, unshare
// or clone with a new user or mount namespace, the setuid family, landlock, lowering RLIMIT_NOFILE or
// RLIMIT_NPROC. From then on the loader holds a few descriptors with high numbers, and hands them on across
// execve.
void secure_access();

// Call before the hard RLIMIT_NOFILE falls to `limit`. If that leaves no room for a connection, one is made
// now.
void prepare_for_descriptor_limit(unsigned long limit);

// The lowest of those descriptors that is at least `from`, or -1. The guest must not see them: close, fcntl and
// dup say EBADF, close_range steps around them, /proc/self/fd leaves them out.
int next_held_descriptor(unsigned from);

inline bool holds_descriptor(int fd) { return fd >= 0 && next_held_descriptor(fd) == fd; }

// The guest is about to dup2 onto `fd`: if that is one of them, moves it.
void vacate_descriptor(int fd);

// They are closed by execve, except around one that starts the loader again.
void keep_descriptors_across_exec(bool keep);

}  // namespace transom::cache
