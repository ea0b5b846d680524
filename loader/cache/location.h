// Which cache this process looks in (see abi/cache_layout.h), and which daemon it asks for the rest.
#pragma once

#include <string_view>

#include "loader/abi/cache_layout.h"
#include "loader/base/text.h"

namespace transom::cache {

inline constexpr const char* kLoaderPath = "/proc/self/exe";

// The ways to a daemon. When one fails, a process turns to a later one, and never goes back.
enum class Route : uint8_t {
  kSocket,    // the system service, by its path
  kBroker,    // the system service, by abi/broker.h
  kPrivate,   // the daemon of a private cache, started when needed
  kInMemory,  // a daemon that writes no file, likewise
};

// What is handed on across execve as it is.
struct Choice {
  Route route = Route::kBroker;
  bool system = false;  // images are looked for in the system cache
  bool named = false;   // the user chose the private cache
  // This process or a guest above it adopts orphans, and would have to wait for a daemon that lingered.
  bool under_reaper = false;
  // A daemon's supervisor is a child of this process, and the only one that takes __WALL to see.
  bool hides_child = false;
};

// A program keeps its cache whatever its environment.
struct Location : Choice {
  const char* directory = nullptr;  // absolute, for a private cache
  const char* daemon = nullptr;     // the program to start, unless it is the usual one
  Text<abi::kBootNameLength + 1> boot;
};

Location& location();

// For the first loader in a line of execves, after the options. The arguments are environment variables, or
// null.
void choose_location(const char* xdg_cache_home, const char* home);

// This build's name for its folder in a store.
std::string_view build_name();
uint64_t abi_id();

// A lasting copy of `path`, made absolute and without a final slash.
const char* absolute_path(std::string_view path);

}  // namespace transom::cache
