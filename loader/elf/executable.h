// Finding what execve would run: the ELF file at the end of a chain of #! scripts, and its dynamic linker.
#pragma once

#include "loader/base/descriptor.h"
#include "loader/base/text.h"
#include "loader/code/elf_headers.h"
#include "loader/code/module_file.h"

namespace transom::elf {

// Why a file cannot run. `cause` is null if the error number says it all.
struct Failure {
  long error = 0;
  const char* cause = nullptr;

  explicit operator bool() const { return error != 0; }
};

// A file that is open already. If its status is known, it has been found fit to run.
struct HandedFile {
  long fd = -EBADF;
  code::ModuleFile status = {};
};

struct ElfFile {
  Descriptor fd;
  code::ModuleFile status;
  code::ElfHeaders headers;
  Path path;  // by which it was opened

  [[nodiscard]] HandedFile handed() const { return {fd.get(), status}; }
  void adopt(const HandedFile& file) {
    fd = Descriptor(file.fd);
    status = file.status;
  }
};

struct ScriptLine {
  static constexpr size_t kMaxSize = 256;  // the kernel's BINPRM_BUF_SIZE

  Text<kMaxSize> interpreter;
  Text<kMaxSize> argument;
};

struct Executable {
  static constexpr unsigned kMaxScripts = 5;

  // Each path is mostly a page that nothing touches, so the small members stay together.
  ElfFile program;
  ElfFile linker;
  bool passed_by_kernel = false;  // which has seen to it that nobody has the program open for writing
  bool inheritable = false;       // the files stay open across execve
  bool guest = false;             // the chain ended in an x86-64 or i386 ELF file, sound or not
  bool privileged = false;        // examine() found it set-id, or with capabilities
  unsigned script_count = 0;
  ScriptLine scripts[kMaxScripts];  // the outermost first
  Path linker_name;                 // empty for a static program

  // Opens a file as one of the two.
  [[nodiscard]] Descriptor open_file(const char* path, int directory = AT_FDCWD, int flags = 0) const;
  // Goes on from program.fd, which is the file at `path` or the error from opening it. Interpreters are looked
  // for in `rootfs` first, unless that is null; a linker that is open already is taken as it is.
  Failure follow(const char* path, const char* rootfs);

  void close() {
    program.adopt({});
    linker.adopt({});
  }

  // The words that take the place of argv[0], if the file called `name` was a script.
  template <typename Visit>
  void for_each_script_word(const char* name, Visit visit) const {
    for (size_t i = script_count; i-- != 0;) {
      visit(scripts[i].interpreter.c_str());
      if (!scripts[i].argument.empty()) visit(scripts[i].argument.c_str());
    }
    if (script_count != 0) visit(name);
  }

 private:
  void open_interpreter(ElfFile& file, const char* name, const char* rootfs) const;
};

}  // namespace transom::elf
