#include "loader/linux/deleted_program.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/cache/access.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr std::string_view kCopyMark = "transom-exe:";

// A new mapping of the whole file whose first page is at `page`. That page's contents go with the first move,
// and come back with the second.
long map_again(uint64_t page, uint64_t size) {
  constexpr int kKeepsSource = MREMAP_MAYMOVE | MREMAP_DONTUNMAP;
  const uint64_t one = host.page_size;
  const long copy = sys(SYS_mremap, page, one, one, kKeepsSource, 0);
  if (failed(copy)) return copy;
  sys(SYS_mremap, copy, one, one, kKeepsSource | MREMAP_FIXED, page);
  const long whole = sys(SYS_mremap, copy, one, size, MREMAP_MAYMOVE);
  if (failed(whole)) sys(SYS_munmap, copy, one);
  return whole;
}

Descriptor copy_file(uint64_t bytes, std::string_view name) {
  constexpr size_t kLongestName = 249;
  const code::ModuleFile& program = runtime::process.program_file;
  name.remove_suffix(kDeleted.size());
  Descriptor copy(
      sys(SYS_memfd_create, Text<kLongestName + 1>(kCopyMark, name).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  for (Range left = {bytes, bytes + program.identity.size}; !left.empty();) {
    const long count = sys_retry(SYS_write, copy.get(), left.begin, left.size());
    if (count <= 0) return {};
    left.begin += count;
  }
  sys(SYS_fchmod, copy.get(), program.mode & ACCESSPERMS);
  sys(SYS_fcntl, copy.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE);
  return copy;
}

}  // namespace

void find_way_to_program(Range mapping, Path& name) {
  const Text<64> direct("/proc/self/map_files/", Hex{mapping.begin}, '-', Hex{mapping.end});
  struct stat status;
  if (!failed(sys(SYS_newfstatat, AT_FDCWD, direct.c_str(), &status, 0))) {
    name = Path(direct);
    return;
  }
  const int& held = cache::held().descriptors[cache::Held::kProgram];
  const uint64_t size = runtime::process.program_file.identity.size;
  if (held < 0 && size <= file_size_limit()) {
    const long bytes = map_again(mapping.begin, size);
    if (failed(bytes)) return;
    cache::hold(cache::Held::kProgram, [&] { return copy_file(bytes, shown_name(name)); });
    sys(SYS_munmap, bytes, size);
  }
  if (held >= 0) name = Path("/proc/thread-self/fd/", held);
}

const char* shown_name(const Path& name) {
  const char* memory_file = after_prefix(name.c_str(), "/memfd:");
  const char* first = memory_file != nullptr ? after_prefix(memory_file, kCopyMark) : nullptr;
  return first != nullptr ? first : name.c_str();
}

}  // namespace transom::os
