#include "loader/runtime/process_hooks.h"

#include <signal.h>

#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/cache/access.h"
#include "loader/runtime/internals.h"
#include "loader/runtime/os.h"
#include "loader/runtime/pause.h"

namespace transom::runtime {
namespace {

cache::Held& held_by_thread() { return *current_thread().internals->held; }

long fork_without_guest() {
  code::LockedMemory memory(code::process_memory);
  long child = sys(SYS_clone, 0);
  // qemu-user can make only the usual kind.
  if (child == -EINVAL) child = sys(SYS_clone, SIGCHLD);
  if (child != 0) return child;
  for (const memory::Region& region : memory->space.regions.from(0)) {
    const Range pages = region.range.widened(host.page_size);
    sys(SYS_munmap, pages.begin, pages.size());
  }
  return 0;
}

void while_alone(FunctionRef<void()> work) {
  code::LockedMemory memory(code::process_memory);
  pause_other_threads(memory->readers);
  await_calls_under_way(memory->readers);
  work();
}

}  // namespace

void set_process_hooks() {
  cache::process_hooks = {held_by_thread, fork_without_guest, while_alone};
  code::thread_hooks = {summon_other_threads, pause_other_threads, os::kernel_may_write};
}

}  // namespace transom::runtime
