// execve: an x86-64 program starts the loader afresh, and anything else is the kernel's.
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/prctl.h>

#include "loader/base/guest_copy.h"
#include "loader/base/rootfs.h"
#include "loader/cache/access.h"
#include "loader/cache/own_descriptors.h"
#include "loader/elf/examine.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/procfs.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/signals.h"
#include "loader/runtime/handover.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::os {

long host_exec(int directory, const char* path, uint64_t argv, uint64_t envp, int flags) {
  if (thread_data().trace.owes_traceme) {
    if (const long error = ptrace::pay_traceme(runtime::current_thread())) return error;
  }
  const SignalHandover handover(thread_data().signals);
  // qemu-user 7 has no execveat.
  if (directory == AT_FDCWD && flags == 0) return host_call(SYS_execve, path, argv, envp);
  return host_call(SYS_execveat, directory, path, argv, envp, flags);
}

long sys_execve(Address path, Address argv, Address envp) {
  return sys_execveat(AT_FDCWD, path, argv, envp, 0);
}

long sys_execveat(int directory, Address path, Address argv, Address envp, int flags) {
  char given[PATH_MAX];
  if (const long length = copy_string_from_guest(given, path, sizeof given); length < 0) return length;
  if ((flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0) return -EINVAL;
  const bool follow = (flags & AT_SYMLINK_NOFOLLOW) == 0;
  Path storage;
  const char* file = follow ? linked_program(directory, given, storage) : nullptr;
  const bool is_deleted = file != nullptr && after_prefix(file, "/proc/") != nullptr;
  if (file == nullptr) file = in_rootfs(runtime::process.options.rootfs, given, follow, storage);

  // That name would be gone before the new loader could open it.
  Descriptor deleted;
  if (is_deleted) {
    deleted = Descriptor::open(file);
    if (!deleted.valid()) return deleted.get();
    directory = deleted.get();
    file = "";
    flags |= AT_EMPTY_PATH;
  }

  elf::Executable executable;
  // The next loader takes the open files over, unless another task could be left with them.
  executable.inheritable = !cache::held().shared;
  const auto examine = [&] {
    const long error = elf::examine(executable, directory, file, flags);
    if (!executable.inheritable) executable.close();
    return error;
  };
  // That path would lead to another file from a table of the loader's own.
  const bool in_place = executable.inheritable || after_prefix(file, "/proc/thread-self/") != nullptr;
  if (const long error = in_place ? examine() : cache::with_own_descriptors(directory, examine)) return error;
  // The way through the kernel would lose the guest's filters, and under this flag would gain nothing.
  const bool for_kernel =
      !executable.guest || (executable.privileged && sys(SYS_prctl, PR_GET_NO_NEW_PRIVS) != 1);
  if (for_kernel) {
    executable.close();
    // Only binfmt_misc can grant privilege. Without a rule, the program runs as it would from a nosuid mount.
    const long result = host_exec(directory, file, argv, envp, flags);
    if (!executable.guest || result != -ENOEXEC) return result;
  }
  // A file that has no path from the working directory must go as a descriptor, under the kernel's name for it.
  if (directory != AT_FDCWD && file[0] != '/') {
    if (executable.script_count == 0 && !executable.program.fd.valid()) {
      executable.inheritable = true;
      executable.program.fd = elf::open_to_run(executable, directory, file, flags);
      if (!executable.program.fd.valid()) return executable.program.fd.get();
    }
    storage.truncate(0);  // it holds only absolute paths
    file = storage.append("/dev/fd/", directory, file[0] != '\0' ? "/" : "", file).c_str();
  }
  return runtime::exec_guest(executable, file, argv, envp, thread_data().signals.mask);
}

}  // namespace transom::os
