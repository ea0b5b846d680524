#include "loader/linux/procfs.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/descriptor.h"
#include "loader/base/message.h"
#include "loader/base/text.h"
#include "loader/base/watches.h"
#include "loader/cache/access.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/deleted_program.h"
#include "loader/linux/proc_contents.h"
#include "loader/linux/proc_maps.h"
#include "loader/linux/ptrace/tracer.h"
#include "loader/linux/published.h"
#include "loader/memory/memory.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr uint64_t kLargestPipe = kMiB;

using Name = Text<96>;  // enough for any that matters here

enum class ProcFile : uint8_t {
  kOther,
  kExecutable,
  kOthersExecutable,
  kCommandLine,
  kAuxv,
  kMaps,  // or smaps
  kOthersMaps,
  kMemory,
  kCpuinfo
};

Name read_link(const char* path) {
  char target[95];
  const long size = sys(SYS_readlinkat, AT_FDCWD, path, target, sizeof target);
  return Name(std::string_view(target, size < 0 ? 0 : size));
}

Name name_of(int fd) { return read_link(Name("/proc/thread-self/fd/", fd).c_str()); }

// What follows /proc/PID or /proc/PID/task/TID in the kernel's name for a file of this process, or null.
const char* within_self(const Name& name) {
  if (after_prefix(name.c_str(), "/proc/") == nullptr) return nullptr;
  const char* rest = after_prefix(name.c_str(), Name("/proc/", read_link("/proc/self")).view());
  if (rest == nullptr || (*rest != '/' && *rest != '\0')) return nullptr;
  if (const char* task = after_prefix(rest, "/task/")) {
    for (rest = task; *rest != '/' && *rest != '\0';) ++rest;
  }
  return rest;
}

bool is_own(const Name& name, std::string_view wanted) {
  const char* rest = within_self(name);
  return rest != nullptr && rest == wanted;
}

[[gnu::noinline]] ProcFile check_folder(ProcFile file, int directory, std::string_view folder) {
  const bool own = file != ProcFile::kCpuinfo;
  if (folder == (own ? "/proc/self/" : "/proc/")) return file;
  Name name;
  cache::with_own_descriptors(directory, [&]() -> long {
    const Descriptor opened = Descriptor::open(Path(folder, '.').c_str(), O_PATH, directory);
    name = name_of(opened.get());
    return opened.get();
  });
  if (own ? is_own(name, "") : name.view() == "/proc") return file;
  if (!name.view().starts_with("/proc/")) return ProcFile::kOther;
  if (file == ProcFile::kMemory) return file;
  if (file == ProcFile::kMaps) return ProcFile::kOthersMaps;
  return file == ProcFile::kExecutable ? ProcFile::kOthersExecutable : ProcFile::kOther;
}

// Every path that a guest opens comes through here, so nearly all must be told apart by their last byte or two.
ProcFile identify(int directory, std::string_view path) {
  const auto check = [&](std::string_view name, ProcFile file) {
    if (!path.ends_with(name)) return ProcFile::kOther;
    const std::string_view folder(path.data(), path.size() - name.size());
    return folder.empty() || folder.back() == '/' ? check_folder(file, directory, folder) : ProcFile::kOther;
  };
  if (path.size() < 3) return ProcFile::kOther;
  switch (path[path.size() - 2]) {
    case 'x': return path.back() == 'e' ? check("exe", ProcFile::kExecutable) : check("auxv", ProcFile::kAuxv);
    case 'n': return check("cmdline", ProcFile::kCommandLine);
    case 'p': return check(path.ends_with("smaps") ? "smaps" : "maps", ProcFile::kMaps);
    case 'e': return check("mem", ProcFile::kMemory);
    case 'f': return check("cpuinfo", ProcFile::kCpuinfo);
    default: return ProcFile::kOther;
  }
}

// The file may have been renamed, deleted or replaced since the launch.
const char* own_program(Path& storage, Purpose purpose) {
  const uint64_t inode = runtime::process.program_file.identity.inode;
  const char* path = runtime::executable_path();
  struct statx file = {};
  sys(SYS_statx, AT_FDCWD, path, 0, STATX_INO, &file);
  if (file.stx_ino == inode) return path;
  Range start;
  for_each_host_mapping(AT_FDCWD, "/proc/self/", [&](const MapsLine& line) {
    // With large pages, the program's own pages may be copies.
    const bool holds_headers = line.range.contains(runtime::process.program_headers);
    if (line.offset != 0 || !line.name.starts_with('/') ||
        !(holds_headers || parse_decimal(line.inode) == inode))
      return true;
    start = line.range;
    storage = Path(line.name);
    return !holds_headers;
  });
  if (start.empty())
    return storage.append(path, std::string_view(path).ends_with(kDeleted) ? "" : kDeleted).c_str();
  if (purpose == Purpose::kShow) return shown_name(storage);
  if (storage.view().ends_with(kDeleted)) find_way_to_program(start, storage);
  return storage.c_str();
}

const char* program_of(ProcFile file, int directory, std::string_view path, Path& storage,
                       Purpose purpose = Purpose::kOpen) {
  if (file == ProcFile::kExecutable) return own_program(storage, purpose);
  if (file != ProcFile::kOthersExecutable) return nullptr;
  path.remove_suffix(std::strlen("exe"));
  const std::optional<uint64_t> entry = published_entry(directory, path);
  const auto mapping = entry ? find_mapped_file(directory, path, *entry, storage) : std::nullopt;
  if (!mapping) return nullptr;
  if (purpose == Purpose::kShow) return shown_name(storage);
  // Only a privileged process may open this.
  if (storage.view().ends_with(kDeleted) && path.starts_with('/'))
    storage = Path(path, "map_files/", Hex{mapping->range.begin}, '-', Hex{mapping->range.end});
  return storage.c_str();
}

using Writer = FunctionRef<void(int out)>;

// The contents are those at the time of opening.
Descriptor make_contents(Writer write) {
  // A pipe cannot seek, but is free of a limit on the size of files.
  if (file_size_limit() < kLargestPipe) {
    int ends[2] = {};
    if (const long result = sys(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK); failed(result))
      return Descriptor(result);
    const Descriptor input(ends[1]);
    sys(SYS_fcntl, input.get(), F_SETPIPE_SZ, kLargestPipe);
    write(input.get());
    return Descriptor(ends[0]);
  }
  Descriptor contents(sys(SYS_memfd_create, "proc", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!contents.valid()) return contents;
  write(contents.get());
  sys(SYS_fcntl, contents.get(), F_ADD_SEALS, F_SEAL_WRITE);
  sys(SYS_lseek, contents.get(), 0, SEEK_SET);
  return contents;
}

// The guest's call opens `path` after all.
long reopen(int fd, const char* path, int flags) {
  sys(SYS_close, fd);
  return sys_retry(SYS_openat, AT_FDCWD, path, flags);
}

// `write` may run on a side thread.
long replace_by_contents(int fd, int flags, Writer write) {
  if (!cache::held().shared) {
    const Descriptor contents = make_contents(write);
    const long result =
        contents.valid() ? sys(SYS_dup3, contents.get(), fd, flags & O_CLOEXEC) : contents.get();
    if (failed(result)) sys(SYS_close, fd);
    return result;
  }
  Name path;
  const auto make = [&] {
    Descriptor contents = make_contents(write);
    path.append("/proc/", read_link("/proc/thread-self"), "/fd/", contents.get());
    return contents;
  };
  const cache::KeptOpen contents(fd, make);
  return reopen(fd, path.c_str(), flags & O_CLOEXEC);
}

long replace_maps(ProcFile file, int fd, int directory, std::string_view path, int flags) {
  Mappings mappings;
  if (file == ProcFile::kMaps) {
    list_own_mappings(mappings);
  } else if (!list_mappings_of(directory, {path.data(), path.rfind('/') + 1}, mappings)) {
    return fd;
  }
  const long result = replace_by_contents(fd, flags, [&](int out) { write_maps(out, fd, mappings); });
  mappings.reset();
  return result;
}

long replace_text(ProcFile file, int fd, int directory, const char* path, int flags) {
  switch (file) {
    case ProcFile::kCommandLine:
      return replace_by_contents(fd, flags, [text = command_line()](int out) { write_all(out, text); });
    case ProcFile::kAuxv: return replace_by_contents(fd, flags, [](int out) { write_auxv(out); });
    case ProcFile::kCpuinfo: return replace_by_contents(fd, flags, [&](int out) { write_cpuinfo(out, fd); });
    default: return replace_maps(file, fd, directory, path, flags);
  }
}

[[gnu::noinline]] long disguise(ProcFile file, int fd, int directory, const char* path, int flags) {
  const bool reads_only = (flags & (O_PATH | O_ACCMODE)) == O_RDONLY;
  switch (file) {
    case ProcFile::kMemory:
      if (!reads_only) set_watch(kOwnMemory, true);
      return fd;
    case ProcFile::kExecutable:
    case ProcFile::kOthersExecutable: {
      Path storage;
      const char* program = (flags & O_NOFOLLOW) == 0 ? program_of(file, directory, path, storage) : nullptr;
      return program != nullptr ? reopen(fd, program, flags) : fd;
    }
    default: return reads_only ? replace_text(file, fd, directory, path, flags) : fd;
  }
}

}  // namespace

const char* linked_program(int directory, const char* path, Path& storage, Purpose purpose) {
  const std::string_view name = path;
  return name.ends_with("exe") ? program_of(identify(directory, name), directory, name, storage, purpose)
                               : nullptr;
}

bool lists_own_descriptors(int fd) { return is_own(name_of(fd), "/fd") || is_own(name_of(fd), "/fdinfo"); }

long disguise_opened_file(int fd, int directory, const char* path, int flags) {
  const ProcFile file = identify(directory, path);
  return file == ProcFile::kOther ? fd : disguise(file, fd, directory, path, flags);
}

void note_memory_write(uint32_t number, const Arguments& words, long result) {
  if (result <= 0 || number >= kSyscallLimit) return;
  const std::string_view name = kSyscalls[number].name;
  const bool at_offset = name.starts_with("pwrite");
  const int fd = static_cast<int>(words[0]);
  if (!at_offset && !name.starts_with("write")) return;
  const Name file = name_of(fd);
  const char* folder = after_prefix(file.c_str(), "/proc/");
  if (folder == nullptr || !file.view().ends_with("/mem")) return;
  const uint64_t end =
      at_offset && words[3] != UINT64_MAX ? words[3] + result : sys(SYS_lseek, fd, 0, SEEK_CUR);
  if (is_own(file, "/mem")) return memory::code_changed({end - result, end});
  if (const std::optional<uint64_t> process = parse_decimal({folder, std::string_view(folder).find('/')}))
    ptrace::note_remote_write(static_cast<int>(*process), {end - result, end});
}

}  // namespace transom::os
