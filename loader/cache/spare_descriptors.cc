#include "loader/cache/spare_descriptors.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "loader/base/bits.h"
#include "loader/base/heap.h"
#include "loader/base/host_clone.h"
#include "loader/base/syscall.h"
#include "loader/cache/access.h"

namespace transom::cache {
namespace {

constexpr int kSpare = 8;
constexpr size_t kStackSize = 64 * kKiB;

struct Job {
  int needed;
  FunctionRef<long()> work;
  long result = -EMFILE;
};

void run(Job& job) {
  if (!failed(sys(SYS_unshare, CLONE_FILES))) {
    // The lowest numbers are the likeliest to be under the limit. Standard error goes last.
    for (int fd = 0; fd < kSpare; ++fd) {
      if (fd != 2 && fd != job.needed && !holds_descriptor(fd)) sys(SYS_close, fd);
    }
    job.result = job.work();
  }
  sys(SYS_exit);
}

}  // namespace

long with_spare_descriptors(int needed, FunctionRef<long()> work) {
  constexpr uint64_t kFlags =
      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
  Job job = {needed, work};
  auto* stack = static_cast<char*>(allocate(kStackSize));
  const uint64_t all_signals = -1;
  uint64_t mask = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  const bool raise = limit.rlim_cur < kSpare;
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (raise) sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &raised);

  std::atomic<uint32_t> running = 1;
  if (!failed(transom_clone(kFlags | CLONE_SETTLS, to_address(stack + kStackSize), 0,
                            __builtin_thread_pointer(), to_word(&running), to_address(run), &job, nullptr))) {
    while (running.load() != 0) sys(SYS_futex, &running, FUTEX_WAIT, 1);
  }

  if (raise) sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  release(stack, kStackSize);
  return job.result;
}

}  // namespace transom::cache
