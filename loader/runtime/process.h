// How this process was started, and how it hands over to the next program.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "loader/base/bits.h"

namespace transom::runtime {

struct Options {
  const char* rootfs = nullptr;  // --rootfs or TRANSOM_ROOTFS: absolute, with no final slash
  bool stats = false;
  bool strace = false;
};

struct Process {
  Options options;
  const char* program = nullptr;  // the path by which the ELF executable was opened
  uint64_t program_inode = 0;
  uint64_t program_headers = 0;    // an address in its mapping
  Range arguments;                 // the strings on the guest's stack, for /proc/self/cmdline
  Range environment;               // likewise
  std::span<const uint64_t> auxv;  // the guest's, with its AT_NULL pair
};

inline constinit Process process = {};

// The option by which the loader starts itself: PROGRAM is then followed by the whole of argv.
inline constexpr std::string_view kExecOption = "--exec=";  // FD,CONNECTION,LOADER,SYSTEM,BOOT

// Settles process.program while the file is open as `fd`.
void set_program(const char* path, int fd);

// The absolute path of the guest's executable, for /proc/self/exe.
const char* executable_path();

// execveat of a file that elf::examine found to be the guest's: starts the loader afresh on it, with this
// process's options and its way to the daemon. `argv` and `envp` are guest addresses, checked here. Returns
// only a negated error number. It is safe in a vfork child.
long exec_guest(int directory, const char* path, int flags, uint64_t argv, uint64_t envp);

// Call before the last thread ends, or exit_group: prints --stats.
void before_exit();

}  // namespace transom::runtime
