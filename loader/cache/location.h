// Which cache serves this process: see abi/cache_layout.h.
#pragma once

#include <string_view>

#include "loader/abi/cache_layout.h"
#include "loader/base/text.h"

namespace transom::cache {

inline constexpr const char* kLoaderPath = "/proc/self/exe";

// Handed on across execve, so that a program keeps its cache whatever its environment.
struct Location {
  const char* directory = nullptr;  // absolute, for a private cache
  bool system = false;              // neither this nor a directory: there is none to be had
  const char* daemon = nullptr;     // the program to start, unless it is the one beside the loader
  Text<abi::kBootNameLength + 1> boot;
};

Location& location();

// Fills in whatever the command line left open. The arguments are environment variables, or null.
void choose_location(const char* xdg_cache_home, const char* home);

// This build's name for its folder in a store.
std::string_view build_name();
uint64_t abi_id();

// A lasting copy of `path`, made absolute and without a final slash.
const char* absolute_path(std::string_view path);

}  // namespace transom::cache
