#include "loader/linux/coredump/dump_status.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <ctime>

#include "loader/base/descriptor.h"
#include "loader/base/heap.h"
#include "loader/base/host.h"
#include "loader/base/host_clone.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/cache/access.h"

namespace transom::os::coredump {
namespace {

// In memory that the two processes share.
enum Stage : uint8_t { kForked, kPermitted, kHolding, kGivenUp };

// Gives the next stage, or gives up after about ten seconds.
Stage await_change(std::atomic<Stage>& stage, Stage from) {
  constexpr timespec kMoment = {0, 500'000};
  for (int tries = 0; tries < 20'000 && stage == from; ++tries) sys(SYS_nanosleep, &kMoment);
  stage.compare_exchange_strong(from, kGivenUp);
  return stage;
}

[[noreturn]] void sleep_for_ever() {
  for (;;) sys(SYS_ppoll);
}

long start_spare_thread() {
  constexpr size_t kStackSize = 4 * kKiB;
  return transom_clone(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD,
                       to_address(allocate(kStackSize)) + kStackSize, 0, nullptr, 0, to_address(sleep_for_ever),
                       nullptr, nullptr);
}

// Returns once the kernel has dumped the process, or at once if it cannot tell when that is.
bool hold_until_death(std::atomic<Stage>& stage, long spare) {
  sys(SYS_close_range, 0, ~0U, 0);
  Stage expected = kPermitted;
  if (await_change(stage, kForked) != kPermitted) return false;
  const Stage outcome = sys(SYS_ptrace, PTRACE_SEIZE, spare) == 0 ? kHolding : kGivenUp;
  if (!stage.compare_exchange_strong(expected, outcome) || outcome != kHolding) return false;
  for (;;) {
    siginfo_t report = {};
    sys_retry(SYS_waitid, P_PID, spare, &report, WEXITED | WNOWAIT | __WALL);
    if (report.si_code != CLD_TRAPPED) return true;
    sys(SYS_ptrace, PTRACE_CONT, spare);
  }
}

// Another guest's core may have such a name too.
bool is_host_core(const Path& path) {
  Elf64_Ehdr header = {};
  sys_retry(SYS_read, Descriptor::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), &header,
            sizeof header);
  return header.e_type == ET_CORE && header.e_machine == EM_AARCH64;
}

}  // namespace

int64_t seconds_now() {
  timespec now = {};
  sys(SYS_clock_gettime, CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec;
}

bool rename_after_death(const Path& draft, const CoreName& name, int64_t seconds) {
  const long page = map_for_loader(0, host.page_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS);
  const long spare = failed(page) ? page : start_spare_thread();
  const int64_t earliest = seconds_now();
  const long helper = failed(spare) ? spare : cache::process_hooks.fork_without_guest();
  if (failed(helper)) return false;
  auto& stage = *to_pointer<std::atomic<Stage>>(page);
  if (helper != 0) {
    sys(SYS_prctl, PR_SET_PTRACER, helper);
    Stage expected = kForked;
    return stage.compare_exchange_strong(expected, kPermitted) && await_change(stage, kPermitted) == kHolding;
  }
  if (hold_until_death(stage, spare)) {
    const Path final_name = name.at_time(seconds);
    sys(SYS_renameat, AT_FDCWD, draft.c_str(), AT_FDCWD, final_name.c_str());
    // If the name has the time in it, the kernel's may be a later one.
    for (int64_t second = earliest, last = seconds_now(); second <= last; ++second) {
      const Path kernels = name.at_time(second);
      if (kernels.view() != final_name.view() && is_host_core(kernels))
        sys(SYS_unlinkat, AT_FDCWD, kernels.c_str());
    }
  }
  exit_process(0);
}

}  // namespace transom::os::coredump
