// What may be concluded from a descriptor that a client sent. docs/security.md gives the reasons.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "daemon/posix/files.h"
#include "loader/abi/cache_layout.h"

namespace transom::cache {

// The client asked for something that it cannot have.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr uint64_t kMaxModuleSize = uint64_t{1} << 30;
// A file's times must be this old before they can be trusted to move at its next change.
inline constexpr uint64_t kSettleNanoseconds = 2'000'000'000;

enum class Memo : uint8_t { kNever, kWhenSettled, kNow };

// The daemon's one reading of a module: it hashes and translates these bytes, whatever the file does next.
struct Snapshot {
  posix::Buffer copy;
  abi::ModuleId module = {};
  abi::FileIdentity identity = {};  // the same before and after copying
  std::string origin;
  Memo memo = Memo::kNever;
  bool is_public = false;           // root owns it, and the daemon can open it by its path
  bool is_readable_by_all = false;  // by its mode alone
};

// These throw Refusal unless the descriptor is a regular file, open for reading.
abi::FileIdentity identify(const posix::Descriptor& file);
Snapshot take_snapshot(const posix::Descriptor& file);
// An identity that the kernel vouches for, if there is one. Where it can, it is the same through every overlay
// that has the file in a layer.
std::optional<abi::FileIdentity> lasting_identity(const posix::Descriptor& file);
// The same, but only if every change from now on will move it.
std::optional<abi::FileIdentity> settled_identity(const posix::Descriptor& file);

// The kernel grants a read lease only while nobody has the file open for writing. Sets errno.
bool has_no_writer(const posix::Descriptor& file);

// The same file in an open file description of the daemon's own, which holds none of the client's locks. Empty
// if the daemon may not open it.
posix::Descriptor reopen(const posix::Descriptor& file);

}  // namespace transom::cache
