// Waiting for children, among which a daemon's supervisor must not show.
#include <sys/wait.h>

#include "loader/cache/location.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"

namespace transom::os {
namespace {

int hiding_supervisor(int options) { return cache::location().hides_child ? options & ~__WALL : options; }

}  // namespace

long sys_wait4(int process, Address status, int options, Address usage) {
  return host_call(SYS_wait4, process, status, process == -1 ? hiding_supervisor(options) : options, usage);
}

long sys_waitid(int kind, int id, Address info, int options, Address usage) {
  return host_call(SYS_waitid, kind, id, info, kind == P_ALL ? hiding_supervisor(options) : options, usage);
}

}  // namespace transom::os
