// Calls that cut the way to the daemon only for some arguments. Securing it is dear, and harmless uses are
// common: make resets the effective user of every child, and Go raises its limit on descriptors.
#include "loader/linux/confinement.h"

#include <linux/sched.h>
#include <sys/resource.h>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/base/watches.h"
#include "loader/cache/access.h"
#include "loader/linux/calls.h"
#include "loader/linux/signals.h"

namespace transom::os {
namespace {

constexpr uint32_t kUnchanged = -1U;

template <typename... Ids>
long change_identity(long number, long query, Ids... ids) {
  const auto current = static_cast<uint32_t>(sys(query));
  if (((ids != kUnchanged && ids != current) || ...)) cache::secure_access();
  return sys(number, ids...);
}

}  // namespace

void prepare_for_namespaces(uint64_t flags) {
  if ((flags & (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID)) != 0) cache::secure_access();
}

long sys_setuid(uint32_t user) { return change_identity(SYS_setuid, SYS_geteuid, user); }

long sys_setgid(uint32_t group) { return change_identity(SYS_setgid, SYS_getegid, group); }

long sys_setfsuid(uint32_t user) { return change_identity(SYS_setfsuid, SYS_geteuid, user); }

long sys_setfsgid(uint32_t group) { return change_identity(SYS_setfsgid, SYS_getegid, group); }

long sys_setreuid(uint32_t real, uint32_t effective) {
  return change_identity(SYS_setreuid, SYS_geteuid, real, effective);
}

long sys_setregid(uint32_t real, uint32_t effective) {
  return change_identity(SYS_setregid, SYS_getegid, real, effective);
}

long sys_setresuid(uint32_t real, uint32_t effective, uint32_t saved) {
  return change_identity(SYS_setresuid, SYS_geteuid, real, effective, saved);
}

long sys_setresgid(uint32_t real, uint32_t effective, uint32_t saved) {
  return change_identity(SYS_setresgid, SYS_getegid, real, effective, saved);
}

long sys_unshare(uint64_t flags) {
  prepare_for_namespaces(flags);
  return sys(SYS_unshare, flags);
}

long sys_setrlimit(int resource, Address limit) {
  return limit == 0 ? -EFAULT : sys_prlimit64(0, resource, limit, 0);
}

long sys_prlimit64(int process, int resource, Address limit, Address old_limit) {
  if (limit != 0 && (resource == RLIMIT_NOFILE || resource == RLIMIT_NPROC)) {
    const auto wanted = read_guest<rlimit64>(limit);
    rlimit64 current = {};
    sys(SYS_prlimit64, 0, resource, nullptr, &current);
    if (wanted && wanted->rlim_cur < current.rlim_cur) cache::secure_access();
    if (wanted && resource == RLIMIT_NOFILE) cache::prepare_for_descriptor_limit(wanted->rlim_max);
  }
  if (limit != 0 && resource == RLIMIT_STACK) set_watch(kGrowingStacks, true);
  const long result = sys(SYS_prlimit64, process, resource, limit, old_limit);
  if (limit != 0 && resource == RLIMIT_CORE) catch_core_signals(*thread_data().signals.actions);
  return result;
}

}  // namespace transom::os
