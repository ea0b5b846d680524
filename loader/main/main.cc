// The loader's start: there is no C library, so it relocates itself and reads the kernel's stack.
#include <elf.h>

#include "loader/abi/host_level.h"
#include "loader/base/host.h"
#include "loader/cache/access.h"
#include "loader/cache/location.h"
#include "loader/code/process_memory.h"
#include "loader/linux/interception.h"
#include "loader/main/command_line.h"
#include "loader/main/launch.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process_hooks.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" [[gnu::visibility("hidden")]] const Elf64_Dyn _DYNAMIC[];
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];
// NOLINTEND(bugprone-reserved-identifier)

namespace transom {
namespace {

// Every relocation of a static-pie with no ifuncs or TLS is R_AARCH64_RELATIVE.
void relocate() {
  const uint64_t base = to_address(__ehdr_start);
  uint64_t table = 0;
  uint64_t size = 0;
  for (const Elf64_Dyn* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_RELA) table = base + entry->d_un.d_ptr;
    if (entry->d_tag == DT_RELASZ) size = entry->d_un.d_val;
  }
  for (const Elf64_Rela& relocation :
       std::span(to_pointer<const Elf64_Rela>(table), size / sizeof(Elf64_Rela))) {
    *to_pointer<uint64_t>(base + relocation.r_offset) = base + relocation.r_addend;
  }
  asm volatile("" ::: "memory");
}

// What the kernel says of this launch, beside the rest of `host`.
struct Start {
  const char* const* argv;
  int binfmt_fd = -1;
  uint64_t flags = 0;
  const char* loader_path = nullptr;
};

[[noreturn]] void run(runtime::Thread& thread, void* argument) {
  const Start& start = *static_cast<Start*>(argument);
  const Invocation invocation = parse_invocation(start.argv, start.binfmt_fd, start.flags);
  // With no /proc and no binfmt_misc, this is the only way to the loader for the guest's execve.
  if (invocation.from_user && cache::location().boot.empty()) cache::hold_loader(start.loader_path);
  os::start_process(thread, invocation.signal_mask);
  os::start_interceptors(os::thread_data(thread));
  launch(invocation, thread);
  runtime::resume(thread);
}

[[noreturn, gnu::noinline]] void read_stack(const uint64_t* stack) {
  Start start = {reinterpret_cast<const char* const*>(stack + 1)};
  host.stack = to_address(stack);
  host.environment = start.argv + stack[0] + 1;
  const char* const* end = host.environment;
  while (*end != nullptr) ++end;
  host.auxv = reinterpret_cast<const uint64_t*>(end + 1);

  for (const uint64_t* pair = host.auxv; pair[0] != AT_NULL; pair += 2) {
    switch (pair[0]) {
      case AT_PAGESZ: host.page_size = pair[1]; break;
      case AT_HWCAP: host.hwcap = pair[1]; break;
      case AT_HWCAP2: host.hwcap2 = pair[1]; break;
      case AT_SYSINFO_EHDR: host.vdso = pair[1]; break;
      case AT_MINSIGSTKSZ: host.min_signal_stack = pair[1]; break;
      case AT_EUID: host.user = pair[1]; break;
      case AT_SECURE: host.secure = pair[1] != 0; break;
      case AT_EXECFD: start.binfmt_fd = static_cast<int>(pair[1]); break;
      case AT_EXECFN: start.loader_path = to_pointer<const char>(pair[1]); break;
      case AT_FLAGS: start.flags = pair[1]; break;
      default: break;
    }
  }
  code::variant.level = abi::host_level(host.hwcap, host.hwcap2);
  code::process_memory.lock()->space.lay_out();
  runtime::set_process_hooks();
  runtime::start_main_thread(run, &start);
}

}  // namespace
}  // namespace transom

extern "C" [[noreturn]] void transom_start(const uint64_t* stack) {
  transom::relocate();
  transom::read_stack(stack);
}
