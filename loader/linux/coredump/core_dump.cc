#include "loader/linux/coredump/core_dump.h"

#include <linux/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <tuple>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/coredump/core_file.h"
#include "loader/linux/coredump/dump_status.h"
#include "loader/runtime/pause.h"
#include "loader/runtime/process.h"

namespace transom::os::coredump {
namespace {

using runtime::Thread;

constinit std::atomic<long> dumping_process = 0;

void set_hosts_limit(uint64_t size) {
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_CORE, nullptr, &limit);
  limit.rlim_cur = std::min<uint64_t>(size, limit.rlim_max);
  sys(SYS_prlimit64, 0, RLIMIT_CORE, &limit);
}

// Its vectors are live in the host's registers, so only the thread itself can give them.
ThreadImage* take_image(Thread& thread, int id) {
  const ThreadData& data = thread_data(thread);
  auto* image = create<ThreadImage>();
  image->id = id;
  image->mask = data.signals.mask;
  image->registers = general_registers(thread, data.trace.call);
  image->has_vectors = &thread == &runtime::current_thread();
  if (image->has_vectors) read_vector_state(thread, image->vectors);
  return image;
}

void for_each_sibling(FunctionRef<void(Thread&)> visit) {
  const code::LockedMemory memory(code::process_memory);
  const long process = sys(SYS_getpid);
  runtime::for_each_other_thread(memory->readers, [&](Thread& thread) {
    if (sys(SYS_tgkill, process, runtime::id_of(thread), 0) == 0) visit(thread);
  });
}

// A thread that does not come within about two seconds is shown as it last entered the loader.
void gather_siblings(Array<ThreadImage*>& images) {
  constexpr timespec kMoment = {0, 1'000'000};
  bool is_complete = false;
  for (int tries = 0; tries < 2000 && !is_complete; ++tries) {
    is_complete = true;
    for_each_sibling([&](Thread& thread) {
      if (thread_data(thread).core_image != nullptr) return;
      is_complete = false;
      if ((thread_data(thread).errands & kJoinDump) != 0) return;
      send_on_errand(thread, kJoinDump);
      runtime::wake(thread);
    });
    if (!is_complete) sys(SYS_nanosleep, &kMoment);
  }
  for_each_sibling([&](Thread& thread) {
    ThreadImage* given = thread_data(thread).core_image;
    images.push_back(given != nullptr ? given : take_image(thread, runtime::id_of(thread)));
  });
}

// Like the kernel, replace whatever has the name, and follow no link there.
long write_file(const Path& path, const Crash& crash) {
  sys(SYS_unlinkat, AT_FDCWD, path.c_str());
  const Descriptor file(
      sys(SYS_openat, AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file.valid()) write_core(file.get(), crash);
  return file.get();
}

}  // namespace

uint64_t size_limit() {
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_CORE, nullptr, &limit);
  return limit.rlim_cur >= kGuestPageSize ? limit.rlim_cur : 0;
}

void join_dump(Thread& thread) {
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &kAllSignals, nullptr, sizeof kAllSignals);
  thread_data(thread).core_image = take_image(thread, static_cast<int>(sys(SYS_gettid)));
  for (;;) sys(SYS_ppoll);
}

void dump(Thread& thread, const siginfo_t& info) {
  const long process = sys(SYS_getpid);
  // The thread that dumps lowers the limit before it has finished.
  if (dumping_process == process) join_dump(thread);
  const uint64_t limit = size_limit();
  if (limit == 0) return;
  // A process that has changed its user is dumped, if at all, for root alone.
  if (sys(SYS_prctl, PR_GET_DUMPABLE) != 1) return;
  if (dumping_process.exchange(process) == process) join_dump(thread);

  char arguments[80] = {};
  const size_t arguments_size = std::min(runtime::process.arguments.size(), sizeof arguments);
  std::ignore = copy_from_guest(arguments, runtime::process.arguments.begin, arguments_size);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &kAllSignals, nullptr, sizeof kAllSignals);
  CoreName name;
  name.thread_id = static_cast<int>(sys(SYS_gettid));
  sys(SYS_prctl, PR_GET_NAME, name.thread_name);
  const char* program = runtime::executable_path();
  cache::with_own_descriptors(-1, [&] { return name.read_settings(info.si_signo, limit, program), 0L; });
  if (!name.is_file()) return;

  Array<ThreadImage*> images;
  images.push_back(take_image(thread, name.thread_id));
  gather_siblings(images);
  const Crash crash = {info, images, name.thread_name, {arguments, arguments_size}, limit};
  const int64_t seconds = seconds_now();
  const Path path = name.at_time(seconds);
  const Path draft(path, '.', process, '~');
  const bool is_written = !failed(cache::with_own_descriptors(-1, [&] { return write_file(draft, crash); }));
  // A helper would end with the first process of its PID namespace.
  const bool is_left_to_helper =
      is_written && name.is_kernels_too() && process != 1 && rename_after_death(draft, name, seconds);
  set_hosts_limit(is_left_to_helper ? host.page_size : 0);
  if (is_written && !is_left_to_helper &&
      sys(SYS_renameat, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str()) != 0)
    sys(SYS_unlinkat, AT_FDCWD, draft.c_str());
}

}  // namespace transom::os::coredump
