// Finding what execve would run: the ELF file at the end of a chain of #! scripts, and its dynamic linker.
#pragma once

#include <sys/stat.h>

#include "loader/base/descriptor.h"
#include "loader/base/text.h"
#include "loader/elf/headers.h"

namespace transom::elf {

// Why a file cannot run. `cause` is null if the error number says it all.
struct Failure {
  long error = 0;
  const char* cause = nullptr;

  explicit operator bool() const { return error != 0; }
};

struct ElfFile {
  Descriptor fd;
  struct statx status = {};
  Path path;  // by which it was opened
  Headers headers;
};

struct ScriptLine {
  static constexpr size_t kMaxSize = 256;  // the kernel's BINPRM_BUF_SIZE

  Text<kMaxSize> interpreter;
  Text<kMaxSize> argument;
};

struct Executable {
  static constexpr unsigned kMaxScripts = 5;

  ElfFile program;
  bool guest = false;  // the chain ended in an x86-64 ELF file, sound or not
  unsigned script_count = 0;
  ScriptLine scripts[kMaxScripts];  // the outermost first
  Path linker_name;                 // empty for a static program
  ElfFile linker;

  // Takes over `fd`, which is the file at `path` or the error from opening it. Interpreters are looked for in
  // `rootfs` first, unless that is null.
  Failure open(Descriptor fd, const char* path, const char* rootfs);
};

inline constexpr int kOpenToRun = O_RDONLY | O_NOCTTY | O_NONBLOCK;

}  // namespace transom::elf
