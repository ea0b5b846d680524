#include "loader/elf/examine.h"

#include <unistd.h>

#include "loader/elf/executable.h"
#include "loader/memory/program_areas.h"

namespace transom::elf {

Descriptor open_to_run(int directory, const char* path, int flags) {
  if (path[0] != '\0' || (flags & AT_EMPTY_PATH) == 0) {
    return Descriptor::open(path, kOpenToRun | ((flags & AT_SYMLINK_NOFOLLOW) != 0 ? O_NOFOLLOW : 0),
                            directory);
  }
  const long mode = sys(SYS_fcntl, directory, F_GETFL);
  if (failed(mode)) return Descriptor(mode);
  if ((mode & (O_PATH | O_ACCMODE)) == O_RDONLY)
    return Descriptor(sys(SYS_fcntl, directory, F_DUPFD_CLOEXEC, 0));
  return Descriptor::open(Text<32>("/proc/self/fd/", directory).c_str(), kOpenToRun);
}

Verdict examine(int directory, const char* path, int flags) {
  // This also refuses a noexec mount, and spares opening a device or a file that is not there.
  if (path[0] != '\0') {
    long result = sys(SYS_faccessat2, directory, path, X_OK, AT_EACCESS);
    if (result == -ENOSYS || result == -EPERM) result = sys(SYS_faccessat, directory, path, X_OK);
    if (failed(result)) return {};
  }
  Executable executable;
  const Failure failure = executable.open(open_to_run(directory, path, flags), path, memory::system_root);
  if (!executable.guest) return {};
  return {failure.error, true, (executable.program.status.stx_mode & (S_ISUID | S_ISGID)) != 0};
}

}  // namespace transom::elf
