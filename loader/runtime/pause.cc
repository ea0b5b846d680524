#include "loader/runtime/pause.h"

#include <ctime>

#include "loader/base/descriptor.h"
#include "loader/base/syscall.h"
#include "loader/cache/own_descriptors.h"
#include "loader/runtime/internals.h"

namespace transom::runtime {
namespace {

constexpr uint64_t kLoadersMark = 0x5a5a'8e41'd76c'0b92;  // no address
constexpr int kYieldsBeforeSleeping = 100;

bool may_run_guest(const Thread& thread) { return thread.reader.in_guest && !thread.internals->parked; }

// Gives the lock to wait for.
Guarded<code::ProcessMemory>& park() {
  current_thread().internals->parked = true;
  return code::process_memory;
}

// Running, ready to, or waiting for a disk. False without /proc.
bool is_busy(int thread_id) {
  const char state = scheduling_state(Text<48>("/proc/self/task/", thread_id, "/stat").c_str());
  return state == 'R' || state == 'D';
}

bool summon(long process, const Thread& thread) {
  const siginfo_t summons = loaders_own_signal(SIGTRAP, Sender::kOwnProcess);
  return sys(SYS_rt_tgsigqueueinfo, process, id_of(thread), SIGTRAP, &summons) == 0;
}

}  // namespace

char scheduling_state(const char* path) {
  const Descriptor file = Descriptor::open(path);
  char bytes[64];
  const long size = sys(SYS_read, file.get(), bytes, sizeof bytes);
  const std::string_view status(bytes, failed(size) ? 0 : size);
  const size_t name_end = status.rfind(')');
  return name_end == std::string_view::npos || name_end + 2 >= status.size() ? '\0' : status[name_end + 2];
}

siginfo_t loaders_own_signal(int signal, Sender sender) {
  siginfo_t info = {};
  info.si_signo = signal;
  info.si_code = SI_QUEUE;
  info.si_ptr = to_pointer(kLoadersMark + static_cast<uint64_t>(sender));
  return info;
}

bool is_from(const siginfo_t& info, Sender sender) {
  return info.si_code == SI_QUEUE && to_address(info.si_ptr) == kLoadersMark + static_cast<uint64_t>(sender);
}

int id_of(const Thread& thread) { return thread.internals->id; }

void wake(const Thread& thread) { summon(sys(SYS_getpid), thread); }

void summon_other_threads(const code::Readers& readers) {
  if (!readers.are_several()) return;
  const long process = sys(SYS_getpid);
  for_each_other_thread(readers, [&](Thread& thread) {
    thread.signal_pending = 1;
    // The call fails for another process in this memory, which might be stopped or dead, and is not waited for.
    thread.internals->summoned = may_run_guest(thread) && summon(process, thread);
  });
}

void for_each_other_thread(const code::Readers& readers, FunctionRef<void(Thread&)> visit) {
  for (code::Reader* reader = readers.first(); reader != nullptr; reader = reader->next) {
    if (reader != &current_thread().reader) visit(thread_of(*reader));
  }
}

void pause_other_threads(const code::Readers& readers) {
  summon_other_threads(readers);
  for_each_other_thread(readers, [](const Thread& thread) {
    for (int tries = 0; thread.internals->summoned && may_run_guest(thread); ++tries) {
      // Yielding alone would starve a thread of lower priority.
      const timespec moment = {0, 50'000};
      tries < kYieldsBeforeSleeping ? sys(SYS_sched_yield) : sys(SYS_nanosleep, &moment);
    }
  });
}

void await_calls_under_way(const code::Readers& readers) {
  constexpr int kMaxPauses = 1000;
  cache::with_own_descriptors(-1, [&] {
    for (int pauses = 0; pauses < kMaxPauses; ++pauses) {
      timespec moment = {0, 2'000'000};
      sys_retry(SYS_nanosleep, &moment, &moment);
      bool busy = false;
      for_each_other_thread(readers,
                            [&](const Thread& thread) { busy = busy || is_busy(thread.internals->id); });
      if (!busy) break;
    }
    return 0L;
  });
}

bool is_summons(const siginfo_t& info) {
  // Past RLIMIT_SIGPENDING the kernel sends the bare signal.
  const bool bare = info.si_code == SI_USER && info.si_pid == 0 && current_thread().signal_pending != 0;
  return info.si_signo == SIGTRAP && (bare || is_loaders_own(info));
}

ParkingLock::ParkingLock() : code::LockedMemory(park()) { current_thread().internals->parked = false; }

}  // namespace transom::runtime
