// How a guest's execve starts the loader afresh:
//
//   transom --exec=HANDOVER [OPTION...] -- NAME PROGRAM ARGV...
//
// NAME is what the guest asked for, and PROGRAM the ELF file that its #! lines, if any, came to. Where there
// is no /proc to find the loader by, PROGRAM itself is executed with the words from --exec on, and binfmt_misc
// brings them to the loader.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "loader/abi/cache_layout.h"
#include "loader/cache/location.h"
#include "loader/elf/executable.h"

namespace transom::runtime {

inline constexpr std::string_view kExecOption = "--exec=";

// What the old loader knew, and the new one need not ask the kernel again. Both are the same file.
struct Handover {
  elf::HandedFile program;
  elf::HandedFile linker;
  uint64_t signal_mask;
  std::array<int, 2> held;  // cache::Held::lasting()
  uint32_t server;
  cache::Choice choice;
  bool confined;
  bool has_binfmt_rule;
  bool poses_as_i686;
  std::array<char, abi::kBootNameLength + 2> boot;
};

std::optional<Handover> parse_handover(std::string_view text);

// execve of a guest's `executable`, whose files are inheritable or else closed. `argv` and `envp` are guest
// addresses, checked here. Returns only a negated error number. It is safe in a vfork child.
long exec_guest(const elf::Executable& executable, const char* name, uint64_t argv, uint64_t envp,
                uint64_t signal_mask);

}  // namespace transom::runtime
