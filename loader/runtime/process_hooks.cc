#include "loader/runtime/process_hooks.h"

#include <signal.h>

#include <ctime>

#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/cache/access.h"
#include "loader/memory/space.h"
#include "loader/runtime/pause.h"

namespace transom::runtime {
namespace {

using memory::space;

long fork_without_guest() {
  const Lock lock(space.mutex);
  long child = sys(SYS_clone, 0);
  // qemu-user can make only the usual kind.
  if (child == -EINVAL) child = sys(SYS_clone, SIGCHLD);
  if (child != 0) return child;
  for (const memory::Region& region : space.regions.from(0)) {
    const Range pages = region.range.widened(host.page_size);
    sys(SYS_munmap, pages.begin, pages.size());
  }
  return 0;
}

void while_alone(FunctionRef<void()> work) {
  const Lock lock(space.mutex);
  pause_other_threads();
  // Time for a call that is under way to take its descriptor.
  timespec moment = {0, 2'000'000};
  sys_retry(SYS_nanosleep, &moment, &moment);
  work();
}

}  // namespace

void set_process_hooks() { cache::process_hooks = {fork_without_guest, while_alone}; }

}  // namespace transom::runtime
