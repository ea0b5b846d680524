#include "loader/cache/start_daemon.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "loader/base/array.h"
#include "loader/base/bits.h"
#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/access.h"
#include "loader/cache/built_in_daemon.h"
#include "loader/cache/location.h"

namespace transom::cache {
namespace {

struct Start {
  const char* file;  // null for the built-in daemon
  std::array<const char*, 7> arguments;
  int connection = -1;
  int listener = -1;
  const char* const* environment = nullptr;
};

bool is_same_file(int fd, const char* path) {
  struct stat first;
  struct stat second;
  return !failed(sys(SYS_fstat, fd, &first)) && !failed(sys(SYS_newfstatat, AT_FDCWD, path, &second)) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// Under another root than the loader's own, its path could name any program.
bool find_loader(Path& path) {
  const int held_loader = held().descriptors[Held::kLoader];
  return read_link(kLoaderPath, path) &&
         is_same_file(held_loader >= 0 ? held_loader : Descriptor::open(kLoaderPath, O_PATH).get(),
                      path.c_str());
}

bool is_executable(const Path& path) { return !failed(sys(SYS_faccessat, AT_FDCWD, path.c_str(), X_OK)); }

bool find_daemon(Path& path) {
  Path loader;
  if (location().daemon != nullptr) {
    path.append(location().daemon);
    return find_loader(loader) || (!held().confined && is_executable(path));
  }
  if (host.secure || !find_loader(loader)) return false;
  path.append(std::string_view(loader.c_str(), loader.view().rfind('/') + 1), "transomd");
  return is_executable(path);
}

bool succeeded(long child) {
  int status = 0;
  return sys_retry(SYS_wait4, child, &status, __WALL) == child && status == 0;
}

[[noreturn]] void become_daemon(const Start& start) {
  if (start.connection >= 0) {
    // Either may have the other's number.
    const long listener = sys(SYS_fcntl, start.listener, F_DUPFD, STDERR_FILENO + 1);
    sys(SYS_dup3, sys(SYS_fcntl, start.connection, F_DUPFD, STDERR_FILENO + 1), STDIN_FILENO, 0);
    sys(SYS_close, STDOUT_FILENO);
    sys(SYS_dup3, listener, STDOUT_FILENO, 0);
  }
  const uint64_t no_signals = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, nullptr, sizeof no_signals);
  const long error = start.file != nullptr
                         ? sys(SYS_execve, start.file, start.arguments.data(), start.environment)
                         : run_built_in_daemon(start.arguments.data());
  fatal(1, "cannot start ", start.file != nullptr ? start.file : "the built-in daemon", ": ",
        error_text(error));
}

// The guest's wait does not see this process, which has no exit signal. The daemon ends up an orphan, and if
// the guest would adopt that, the supervisor `stays` and adopts it first.
[[noreturn]] void supervise(const Start& start, int ready, bool stays) {
  const uint64_t default_action[4] = {};
  for (int number = 1; number < NSIG; ++number) sys(SYS_rt_sigaction, number, default_action, nullptr, 8);
  sys(SYS_setsid);
  sys(SYS_prctl, PR_SET_NAME, "transomd");
  if (stays) sys(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  const long child = sys(SYS_clone, SIGCHLD);
  if (child == 0) become_daemon(start);
  if (failed(child)) fatal(1, "cannot start a daemon: ", error_text(child));
  if (!succeeded(child)) exit_process(1);
  sys(SYS_write, ready, "", 1);
  sys(SYS_close_range, 0, ~0U, 0);
  sys(SYS_chdir, "/");
  while (!failed(sys_retry(SYS_wait4, -1))) continue;
  exit_process(0);
}

long run(Start start) {
  if (start.file == nullptr && !has_built_in_daemon()) return -ENOPKG;
  const long access = start.file != nullptr ? sys(SYS_faccessat, AT_FDCWD, start.file, X_OK) : 0;
  if (failed(access)) fatal(kCannotRun, "no daemon at ", start.file, ": ", error_text(access));
  int ends[2] = {};
  if (const long error = sys(SYS_pipe2, ends, O_CLOEXEC)) return error;
  const Descriptor reader(ends[0]);
  Array<const char*> environment;
  for (const char* const* entry = host.environment; *entry != nullptr; ++entry) {
    if (after_prefix(*entry, "LD_") == nullptr) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  start.environment = environment.begin();

  const bool stays = adopts_orphans();
  const uint64_t all_signals = -1;
  uint64_t mask = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
  const long child = process_hooks.fork_without_guest();
  if (child == 0) supervise(start, ends[1], stays);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  sys(SYS_close, ends[1]);
  environment.reset();
  if (failed(child)) return child;

  char answer = -1;
  sys_retry(SYS_read, reader.get(), &answer, 1);
  if (answer == 0 && stays) {
    location().hides_child = true;
  } else {
    succeeded(child);
  }
  return answer == 0 ? 0 : -ECHILD;
}

// A parent outside the PID namespace means that the orphan would go to a first process that may be a guest.
bool may_linger() { return adopts_orphans() || (!location().under_reaper && sys(SYS_getppid) != 0); }

}  // namespace

long start_private_daemon() {
  Path file;
  const bool found = find_daemon(file);
  // The folder's path may have another meaning by now.
  if (!found && held().confined) return -ENOENT;
  return run({found ? file.c_str() : nullptr,
              {found ? file.c_str() : "transomd", "--detach", "--cache-dir", location().directory,
               may_linger() ? nullptr : "--idle-exit", "1"}});
}

long start_in_memory_daemon(int connection, int listener) {
  Path file;
  const bool found = (location().daemon != nullptr || !has_built_in_daemon()) && find_daemon(file);
  const bool lingers = listener >= 0 && may_linger();
  return run({found ? file.c_str() : nullptr,
              {found ? file.c_str() : "transomd", "--in-memory", "--idle-exit", lingers ? "10" : "0"},
              connection,
              listener});
}

bool has_daemon_file() {
  Path file;
  return find_daemon(file);
}

bool has_room_for_daemon() {
  constexpr std::pair<int, uint64_t> kNeeds[] = {{RLIMIT_FSIZE, kGiB},    {RLIMIT_AS, 4 * kGiB},
                                                 {RLIMIT_DATA, 4 * kGiB}, {RLIMIT_NOFILE, 256},
                                                 {RLIMIT_NPROC, 256},     {RLIMIT_CPU, 3600}};
  return std::ranges::all_of(kNeeds, [](const auto& need) {
    rlimit limit = {};
    sys(SYS_prlimit64, 0, need.first, nullptr, &limit);
    return limit.rlim_max >= need.second;
  });
}

bool adopts_orphans() {
  int is_subreaper = 0;
  sys(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper != 0 || sys(SYS_getpid) == 1;
}

}  // namespace transom::cache
