#include "loader/cache/own_descriptors.h"

#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "loader/base/bits.h"
#include "loader/base/heap.h"
#include "loader/base/host_clone.h"
#include "loader/base/statistics.h"
#include "loader/cache/access.h"

namespace transom::cache {
namespace {

constexpr rlim_t kEnoughDescriptors = 8;
constexpr size_t kStackSize = 128 * kKiB;

// Leaves the shared table for a copy, and drops what is not wanted from that: a copy of the guest's file would
// keep a pipe open or a lock held.
bool leave_shared_table(int needed) {
  const auto& held_descriptors = held().descriptors;
  std::array kept = {STDERR_FILENO, needed, held_descriptors[0], held_descriptors[1], held_descriptors[2]};
  std::ranges::sort(kept);
  if (failed(sys(SYS_close_range, kept.back() + 1, ~0U, CLOSE_RANGE_UNSHARE))) return false;
  int next = 0;
  for (const int fd : kept) {
    if (fd > next) sys(SYS_close_range, next, fd - 1, 0);
    next = std::max(next, fd + 1);
  }
  return true;
}

}  // namespace

// A host thread that runs one job with a table of its own. It shares the caller's thread pointer.
class SideThread {
 public:
  using Job = FunctionRef<void(SideThread&)>;

  SideThread(int needed, Job job) : needed_(needed), job_(job) {
    constexpr uint64_t kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                                CLONE_SYSVSEM | CLONE_CHILD_CLEARTID | CLONE_SETTLS;
    count(statistics.side_threads);
    const uint64_t all_signals = -1;
    uint64_t mask = 0;
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
    if (failed(transom_clone(kFlags, to_address(stack_ + kStackSize), 0, __builtin_thread_pointer(),
                             to_word(&state_), to_address(run), this, nullptr))) {
      state_ = kGone;
    }
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  }
  SideThread(const SideThread&) = delete;
  SideThread& operator=(const SideThread&) = delete;
  ~SideThread() {
    uint32_t expected = kLingering;
    if (state_.compare_exchange_strong(expected, kRunning)) wake();
    wait_while(kRunning);
    release(stack_, kStackSize);
  }

  // Returns once the job has ended or lingers. False if it could not be run.
  bool await() {
    wait_while(kRunning);
    return ran_;
  }

  // For the job: waits for the destructor.
  void linger() {
    state_ = kLingering;
    wake();
    wait_while(kLingering);
  }

 private:
  // The kernel writes the first as the thread ends.
  enum State : uint8_t { kGone, kRunning, kLingering };

  static void run(SideThread& self) {
    self.ran_ = leave_shared_table(self.needed_);
    if (self.ran_) self.job_(self);
    sys(SYS_exit);
  }

  void wake() { sys(SYS_futex, &state_, FUTEX_WAKE, 1); }
  void wait_while(State state) {
    while (state_.load() == state) sys(SYS_futex, &state_, FUTEX_WAIT, state);
  }

  int needed_;
  Job job_;
  char* stack_ = static_cast<char*>(allocate(kStackSize));
  bool ran_ = false;
  std::atomic<uint32_t> state_ = kRunning;
};

namespace {

bool run_aside(int needed, FunctionRef<long()> work, long& result) {
  const auto job = [&](SideThread&) { result = work(); };
  return SideThread(needed, job).await();
}

}  // namespace

long with_own_descriptors(int needed, FunctionRef<long()> work) {
  long result = 0;
  // A process that may have no further thread must take the risk.
  if (!held().shared || !run_aside(needed, work, result)) result = work();
  if (result != -EMFILE) return result;

  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  const bool raise = limit.rlim_cur < kEnoughDescriptors;
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (raise) sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &raised);
  run_aside(needed, work, result);
  if (raise) sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit);
  return result;
}

KeptOpen::KeptOpen(int needed, FunctionRef<Descriptor()> open) {
  const auto job = [&](SideThread& self) {
    const Descriptor file = open();
    self.linger();
  };
  if (held().shared) thread_ = create<SideThread>(needed, SideThread::Job(job));
  if (thread_ == nullptr || !thread_->await()) file_ = open();
}

KeptOpen::~KeptOpen() {
  if (thread_ != nullptr) destroy(thread_);
}

}  // namespace transom::cache
