#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/array.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/access.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"

namespace transom::cache {
namespace {

bool is_same_file(int fd, const char* path) {
  struct stat first;
  struct stat second;
  return !failed(sys(SYS_fstat, fd, &first)) && !failed(sys(SYS_newfstatat, AT_FDCWD, path, &second)) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// False if the guest has changed its root, so that the path could name any program.
bool find_daemon(Path& path) {
  Path loader;
  read_link(kLoaderPath, loader);
  const int held_loader = held().descriptors[Held::kLoader];
  if (held_loader >= 0 && !is_same_file(held_loader, loader.c_str())) return false;
  if (location().daemon != nullptr) {
    path.append(location().daemon);
  } else {
    path.append(std::string_view(loader.c_str(), loader.view().rfind('/') + 1), "transomd");
  }
  return true;
}

bool succeeded(long child) {
  int status = 0;
  return sys_retry(SYS_wait4, child, &status, __WALL) == child && status == 0;
}

// execve would make the process's end send SIGCHLD, so this one stays in between.
[[noreturn]] void supervise(const char* const* arguments, const char* const* environment) {
  const uint64_t default_action[4] = {};
  sys(SYS_rt_sigaction, SIGCHLD, default_action, nullptr, sizeof(uint64_t));
  const long child = sys(SYS_clone, SIGCHLD);
  if (child != 0) exit_process(!failed(child) && succeeded(child) ? 0 : 1);
  const uint64_t no_signals = 0;
  sys(SYS_setsid);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, nullptr, sizeof no_signals);
  const long error = sys(SYS_execve, arguments[0], arguments, environment);
  fatal(1, "cannot start ", arguments[0], ": ", error_text(error));
}

}  // namespace

long start_daemon() {
  Path program;
  if (!find_daemon(program)) return -ENOENT;
  if (failed(sys(SYS_faccessat, AT_FDCWD, program.c_str(), X_OK))) {
    fatal(kCannotRun, "no service at ", abi::kSystemSocket, " and no daemon at ", program,
          ": in a container, mount that socket and ", abi::kSystemCache, " from the host");
  }
  const char* const arguments[] = {program.c_str(), "--cache-dir", location().directory, "--detach", nullptr};
  Array<const char*> environment;
  for (const char* const* entry = host.environment; *entry != nullptr; ++entry) {
    if (after_prefix(*entry, "LD_") == nullptr) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  const uint64_t all_signals = -1;
  uint64_t mask = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
  // A child with no exit signal is hidden from the guest's wait. qemu-user can make only the usual kind.
  long child = sys(SYS_clone, 0);
  if (child == -EINVAL) child = sys(SYS_clone, SIGCHLD);
  if (child == 0) supervise(arguments, environment.begin());
  const bool started = !failed(child) && succeeded(child);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  environment.reset();
  // The daemon has said why. One that was killed may do better next time.
  return failed(child) ? child : started ? 0 : -ECHILD;
}

}  // namespace transom::cache
