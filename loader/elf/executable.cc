#include "loader/elf/executable.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "loader/base/host.h"
#include "loader/base/rootfs.h"

namespace transom::elf {
namespace {

using code::ElfProblem;

constexpr std::string_view kBlanks = " \t";
constexpr unsigned kAnyoneMayRun = 0111;

Failure check_access(ElfFile& file) {
  if (const long result = file.status.read(file.fd.get()); failed(result)) return {result};
  const uint32_t mode = file.status.mode;
  if (!S_ISREG(mode)) return {-EACCES, S_ISDIR(mode) ? "is a directory" : "not a regular file"};
  if ((mode & kAnyoneMayRun) != kAnyoneMayRun &&
      sys(SYS_faccessat2, file.fd.get(), "", X_OK, AT_EMPTY_PATH | AT_EACCESS) == -EACCES) {
    return {-EACCES};
  }
  return {};
}

// The kernel gives no read lease on such a file. Only its owner and root may ask for one.
bool is_open_for_writing(const ElfFile& file) {
  if (host.user != 0 && host.user != file.status.owner) return false;
  const int fd = file.fd.get();
  // A writer that comes just now raises a signal, and this one is ignored by default.
  sys(SYS_fcntl, fd, F_SETSIG, SIGURG);
  const long result = sys(SYS_fcntl, fd, F_SETLEASE, F_RDLCK);
  if (result == 0) sys(SYS_fcntl, fd, F_SETLEASE, F_UNLCK);
  struct statfs system;
  if (result != -EAGAIN || failed(sys(SYS_fstatfs, fd, &system))) return false;
  // These refuse a lease unless their server has given one.
  const auto type = static_cast<uint32_t>(system.f_type);
  return type != NFS_SUPER_MAGIC && type != CIFS_SUPER_MAGIC && type != SMB2_SUPER_MAGIC;
}

// Leaves `problem` for the caller to judge, since the file may be a script.
Failure inspect(ElfFile& file, ElfProblem& problem, bool refuse_writers) {
  if (!file.fd.valid()) return {file.fd.get()};
  if (!file.status.is_known()) {
    if (const Failure failure = check_access(file)) return failure;
    if (refuse_writers && is_open_for_writing(file)) return {-ETXTBSY, "the file is open for writing"};
  }
  problem = file.headers.read(file.fd.get());
  if (problem == ElfProblem::kNone && file.headers.needed_size() > file.status.identity.size)
    problem = ElfProblem::kTruncated;
  return {};
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kBlanks) + 1));
  return text;
}

// As the kernel does it: an interpreter, and all the rest of the line as one argument.
Failure parse_script(std::string_view start, ScriptLine& script) {
  std::string_view line(start.data(), std::min(start.size(), ScriptLine::kMaxSize - 1));
  const size_t end = line.find_first_of(std::string_view("\n\0", 2));
  const bool whole = end != std::string_view::npos || line.size() == start.size();
  const std::string_view text(line.data() + 2, std::min(end, line.size()) - 2);
  line = trimmed(text);
  const size_t name_size = std::min(line.find_first_of(kBlanks), line.size());
  if (line.empty()) return {-ENOEXEC, "its #! line names no interpreter"};
  if (!whole && line.data() + name_size == text.data() + text.size())
    return {-ENOEXEC, "its #! line is too long"};
  script.interpreter.append(std::string_view(line.data(), name_size));
  line.remove_prefix(name_size);
  script.argument.append(trimmed(line));
  return {};
}

Failure read_linker_name(const ElfFile& file, Path& name) {
  const Elf64_Phdr* segment = file.headers.find(PT_INTERP);
  if (segment == nullptr) return {};
  const Failure malformed = {-ENOEXEC, "malformed interpreter name"};
  char buffer[PATH_MAX];
  if (segment->p_filesz < 2 || segment->p_filesz > sizeof buffer) return malformed;
  const std::span<const char> start = file.headers.start();
  const char* text = buffer;
  if (segment->p_offset < start.size() && segment->p_filesz <= start.size() - segment->p_offset) {
    text = start.data() + segment->p_offset;
  } else if (to_word(sys_retry(SYS_pread64, file.fd.get(), buffer, segment->p_filesz, segment->p_offset)) !=
             segment->p_filesz) {
    return malformed;
  }
  if (text[0] == '\0' || text[segment->p_filesz - 1] != '\0') return malformed;
  name.append(text);
  return {};
}

}  // namespace

Descriptor Executable::open_file(const char* path, int directory, int flags) const {
  flags |= O_RDONLY | O_NOCTTY | O_NONBLOCK | (inheritable ? 0 : O_CLOEXEC);
  return Descriptor(sys_retry(SYS_openat, directory, path, flags));
}

void Executable::open_interpreter(ElfFile& file, const char* name, const char* rootfs) const {
  if (in_rootfs(rootfs, name, true, file.path) == name) {
    file.path.truncate(0);
    file.path.append(name);
  }
  file.fd = open_file(file.path.c_str());
  file.status = {};
}

Failure Executable::follow(const char* path, const char* rootfs) {
  program.path.append(path);
  ElfProblem problem = ElfProblem::kNone;
  for (;;) {
    if (const Failure failure = inspect(program, problem, !passed_by_kernel)) {
      const bool carriage_return =
          failure.error == -ENOENT && script_count != 0 && program.path.view().ends_with('\r');
      return carriage_return ? Failure{-ENOENT, "not found; the script has CRLF line endings"} : failure;
    }
    if (problem != ElfProblem::kNotElf) break;
    const std::string_view start(program.headers.start().data(), program.headers.start().size());
    if (start.starts_with("\xef\xbb\xbf#!")) return {-ENOEXEC, "a byte order mark comes before its #! line"};
    if (!start.starts_with("#!")) break;
    if (script_count == kMaxScripts) return {-ELOOP};
    if (const Failure failure = parse_script(start, scripts[script_count])) return failure;
    open_interpreter(program, scripts[script_count++].interpreter.c_str(), rootfs);
  }
  guest = problem == ElfProblem::kNone || problem == ElfProblem::kMalformed ||
          (problem == ElfProblem::kTruncated && program.headers.start().size() >= sizeof(Elf64_Ehdr));
  if (problem != ElfProblem::kNone) return {-ENOEXEC, describe(problem)};

  if (const Failure failure = read_linker_name(program, linker_name); failure || linker_name.empty())
    return failure;
  if (linker.fd.valid()) {
    linker.path.append(linker_name);
  } else {
    open_interpreter(linker, linker_name.c_str(), rootfs);
  }
  if (const Failure failure = inspect(linker, problem, false)) return failure;
  if (problem != ElfProblem::kNone) return {-ELIBBAD, describe(problem)};
  const bool suits = linker.headers.is_32_bit() == program.headers.is_32_bit();
  return suits ? Failure{} : Failure{-ELIBBAD, "one is for x86-64, and the other for i386"};
}

}  // namespace transom::elf
