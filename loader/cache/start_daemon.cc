#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/array.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"

namespace transom::cache {
namespace {

void find_daemon(Path& path) {
  if (location().daemon != nullptr) {
    path.append(location().daemon);
    return;
  }
  char loader[sizeof(Path)];
  const long size = sys(SYS_readlinkat, AT_FDCWD, kLoaderPath, loader, sizeof loader);
  const std::string_view own(loader, failed(size) ? 0 : size);
  path.append(std::string_view(loader, own.rfind('/') + 1), "transomd");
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
  find_daemon(program);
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
  int status = 0;
  if (!failed(child)) sys_retry(SYS_wait4, child, &status, __WALL);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  environment.reset();
  // The daemon has said why. One that was killed may do better next time.
  if (status != 0) return -ECHILD;
  return failed(child) ? child : 0;
}

}  // namespace transom::cache
