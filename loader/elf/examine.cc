#include "loader/elf/examine.h"

#include <unistd.h>

#include "loader/memory/program_areas.h"

namespace transom::elf {
namespace {

bool grants_privilege(const ElfFile& file) {
  return (file.status.mode & (S_ISUID | S_ISGID)) != 0 ||
         sys(SYS_fgetxattr, file.fd.get(), "security.capability", nullptr, 0) > 0;
}

}  // namespace

Descriptor open_to_run(const Executable& executable, int directory, const char* path, int flags) {
  if (path[0] != '\0' || (flags & AT_EMPTY_PATH) == 0)
    return executable.open_file(path, directory, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? O_NOFOLLOW : 0);
  const long mode = sys(SYS_fcntl, directory, F_GETFL);
  if (failed(mode)) return Descriptor(mode);
  if ((mode & (O_PATH | O_ACCMODE)) == O_RDONLY)
    return Descriptor(sys(SYS_fcntl, directory, executable.inheritable ? F_DUPFD : F_DUPFD_CLOEXEC, 0));
  return executable.open_file(Text<48>("/proc/thread-self/fd/", directory).c_str());
}

long examine(Executable& executable, int directory, const char* path, int flags) {
  // This also refuses a noexec mount, and spares opening a device or a file that is not there.
  if (path[0] != '\0') {
    long result = sys(SYS_faccessat2, directory, path, X_OK, AT_EACCESS);
    if (result == -ENOSYS || result == -EPERM) result = sys(SYS_faccessat, directory, path, X_OK);
    if (failed(result)) return 0;
  }
  executable.program.fd = open_to_run(executable, directory, path, flags);
  const Failure failure = executable.follow(path, memory::system_root);
  // If the child of vfork goes on to execve, nothing will free its memory.
  for (ElfFile* file : {&executable.program, &executable.linker}) file->headers.forget_segments();
  if (executable.guest && !failure) executable.privileged = grants_privilege(executable.program);
  return executable.guest || failure.error == -ETXTBSY ? failure.error : 0;
}

}  // namespace transom::elf
