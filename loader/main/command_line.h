#pragma once

#include <cstdint>
#include <optional>

#include "loader/elf/executable.h"

namespace transom {

// What to run. The options themselves go to runtime::process and cache::location().
struct Invocation {
  const char* name = nullptr;     // as execve was given it
  const char* program = nullptr;  // the same, unless the last loader has followed its #! lines
  elf::HandedFile program_file = {};
  elf::HandedFile linker_file = {};
  std::optional<uint64_t> signal_mask = {};
  bool from_user = false;  // it may have to be looked for, and the process has the loader's name
  bool from_kernel = false;
  const char* argv0 = nullptr;
  const char* const* arguments = nullptr;  // those after argv[0]
  const char* search_path = nullptr;
};

// `binfmt_fd` is AT_EXECFD or -1, and `flags` AT_FLAGS. Deals with --help, --version and bad usage by exiting.
Invocation parse_invocation(const char* const* argv, int binfmt_fd, uint64_t flags);

}  // namespace transom
