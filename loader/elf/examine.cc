#include "loader/elf/examine.h"

#include <unistd.h>

#include "loader/memory/program_areas.h"

namespace transom::elf {

Descriptor open_to_run(const Executable& executable, int directory, const char* path, int flags) {
  if (path[0] != '\0' || (flags & AT_EMPTY_PATH) == 0)
    return executable.open_file(path, directory, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? O_NOFOLLOW : 0);
  const long mode = sys(SYS_fcntl, directory, F_GETFL);
  if (failed(mode)) return Descriptor(mode);
  if ((mode & (O_PATH | O_ACCMODE)) == O_RDONLY)
    return Descriptor(sys(SYS_fcntl, directory, executable.inheritable ? F_DUPFD : F_DUPFD_CLOEXEC, 0));
  return executable.open_file(Text<32>("/proc/self/fd/", directory).c_str());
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
  return executable.guest ? failure.error : 0;
}

}  // namespace transom::elf
