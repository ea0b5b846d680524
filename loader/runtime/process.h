// How this process was started.
#pragma once

#include <cstdint>
#include <span>

#include "loader/base/bits.h"
#include "loader/code/module_file.h"

namespace transom::runtime {

struct Options {
  const char* rootfs = nullptr;  // --rootfs or TRANSOM_ROOTFS: absolute, with no final slash
  bool stats = false;
  bool strace = false;
};

struct Process {
  Options options;
  bool has_binfmt_rule = false;   // the kernel hands x86-64 programs to the loader, with their argv[0]
  bool poses_as_i686 = false;     // its personality is PER_LINUX32
  const char* program = nullptr;  // the path by which the ELF executable was opened
  code::ModuleFile program_file;
  uint64_t program_headers = 0;    // an address in its mapping
  Range arguments;                 // the strings on the guest's stack, for /proc/self/cmdline
  Range environment;               // likewise
  std::span<const uint64_t> auxv;  // the guest's, with its AT_NULL pair; in an i386 program each word is a pair
};

inline constinit Process process = {};

// Settles process.program while the file is open as `fd`.
void set_program(const char* path, int fd);

// The absolute path of the guest's executable, for /proc/self/exe.
const char* executable_path();

// Call before the last thread ends, or exit_group: prints --stats.
void before_exit();

}  // namespace transom::runtime
