#include "loader/main/launch.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/rootfs.h"
#include "loader/code/process_memory.h"
#include "loader/elf/initial_stack.h"
#include "loader/helpers/segments.h"
#include "loader/memory/memory.h"
#include "loader/memory/program_areas.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom {
namespace {

using runtime::process;

constexpr const char* kDefaultSearchPath = "/usr/local/bin:/usr/bin:/bin";

// As execvp looks for it.
[[gnu::noinline]] const char* search(const Invocation& invocation) {
  std::string_view directories =
      invocation.search_path != nullptr ? invocation.search_path : kDefaultSearchPath;
  for (bool more = true; more;) {
    const size_t size = std::min(directories.find(':'), directories.size());
    const Path name(size == 0 ? "." : std::string_view(directories.data(), size), '/', invocation.program);
    Path storage;
    const char* path = in_rootfs(process.options.rootfs, name.c_str(), true, storage);
    struct stat file;
    if (!failed(sys(SYS_newfstatat, AT_FDCWD, path, &file)) && S_ISREG(file.st_mode) &&
        !failed(sys(SYS_faccessat, AT_FDCWD, path, X_OK))) {
      return duplicate(name.view());
    }
    more = size < directories.size();
    directories.remove_prefix(more ? size + 1 : size);
  }
  const bool here = !failed(sys(SYS_faccessat, AT_FDCWD, invocation.program, F_OK));
  fatal(kNotFound, invocation.program, ": not found in PATH", here ? "; for the file here, write ./" : "",
        here ? invocation.program : "");
}

[[gnu::noinline]] const char* path_for(const char* name) {
  Path storage;
  const char* path = in_rootfs(process.options.rootfs, name, true, storage);
  return path == name ? name : duplicate(path);
}

[[noreturn, gnu::noinline]] void refuse(const char* name, const elf::Executable& executable,
                                        const elf::Failure& failure) {
  Message line(name, ": ");
  if (executable.script_count != 0) {
    line.append("interpreter ", executable.scripts[executable.script_count - 1].interpreter, ": ");
  }
  if (!executable.linker_name.empty()) line.append("interpreter ", executable.linker_name, ": ");
  if (failure.cause != nullptr) {
    line.append(failure.cause);
  } else {
    line.append(error_text(failure.error));
  }
  if (!executable.linker_name.empty() && failure.error == -ENOENT) {
    const bool is_32_bit = executable.program.headers.is_32_bit();
    line.append("; install the ", is_32_bit ? "i386" : "x86-64",
                " libraries (libc6:", is_32_bit ? "i386" : "amd64", " on Debian), or use --rootfs");
  }
  fatal(failure.error == -ENOENT ? kNotFound : kCannotRun, line);
}

[[gnu::cold, gnu::noinline]] void become_i386_process(const code::ElfHeaders& headers,
                                                      abi::ThreadState& state) {
  code::process_memory.lock()->space.lay_out_for_i386();
  // Such a program is older than the processors that can refuse to run data.
  memory::read_implies_exec = headers.find(PT_GNU_STACK) == nullptr;
  helpers::load_selector(state, abi::kCs, abi::kCode32Selector);
  for (const abi::Segment segment : {abi::kDs, abi::kEs})
    helpers::load_selector(state, segment, abi::kDataSelector);
}

}  // namespace

void launch(const Invocation& invocation, runtime::Thread& thread) {
  const char* rootfs = memory::system_root = process.options.rootfs;
  const std::string_view given = invocation.name;
  const size_t slash = given.rfind('/');
  const bool bare = invocation.from_user && slash == std::string_view::npos && !given.empty();
  const char* name = bare ? search(invocation) : invocation.name;
  const char* path = invocation.from_user ? path_for(name) : invocation.program;

  elf::Executable executable;
  executable.passed_by_kernel = invocation.from_kernel;
  executable.program.adopt(invocation.program_file);
  executable.linker.adopt(invocation.linker_file);
  if (!executable.program.fd.valid()) executable.program.fd = executable.open_file(path);
  if (const elf::Failure failure = executable.follow(path, rootfs)) refuse(name, executable, failure);
  runtime::set_program(executable.program.path.c_str(), executable.program.fd.get());
  if (!invocation.from_kernel) sys(SYS_prctl, PR_SET_NAME, invocation.name + (slash + 1));

  const bool is_32_bit = executable.program.headers.is_32_bit();
  if (is_32_bit) become_i386_process(executable.program.headers, thread.state);
  const uint64_t top = code::process_memory.lock()->space.top;
  // Like the kernel, leave a position-independent program space for its break.
  const elf::Loaded program = elf::load(executable.program, top / 3 * (is_32_bit ? 1 : 2));
  const bool dynamic = !executable.linker_name.empty();
  const elf::Loaded linker = dynamic ? elf::load(executable.linker, 0) : elf::Loaded{.entry = program.entry};
  close_by_launch(std::move(executable.program.fd));
  close_by_launch(std::move(executable.linker.fd));
  close_deferred();
  const uint64_t first_break = align_up(program.end, host.page_size) + (top % (32 * kMiB));
  code::process_memory.lock()->space.heap = {first_break, first_break};

  const char* leading[(2 * elf::Executable::kMaxScripts) + 1];
  size_t count = 0;
  executable.for_each_script_word(name, [&](const char* word) { leading[count++] = word; });
  if (count == 0) leading[count++] = invocation.argv0;
  const elf::InitialStack stack = elf::build_stack({.leading_arguments = {leading, count},
                                                    .arguments = invocation.arguments,
                                                    .environment = host.environment,
                                                    .name = name,
                                                    .headers = &executable.program.headers,
                                                    .program = program,
                                                    .linker_base = linker.bias,
                                                    .vdso = os::map_vdso(is_32_bit)});
  process.program_file = executable.program.status;
  process.program_headers = program.program_headers;
  process.arguments = stack.arguments;
  process.environment = stack.environment;
  process.auxv = stack.auxv;
  os::publish_program({align_down(program.program_headers, kGuestPageSize), program.end}, stack.pointer);
  thread.registers.gpr[abi::kRsp] = stack.pointer;
  thread.registers.rip = linker.entry;
}

}  // namespace transom
