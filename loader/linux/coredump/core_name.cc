#include "loader/linux/coredump/core_name.h"

#include <linux/utsname.h>
#include <sys/stat.h>

#include "loader/base/descriptor.h"
#include "loader/linux/line_reader.h"

namespace transom::os::coredump {
namespace {

// Appends the file's first line, and says whether it has one.
template <size_t Capacity>
bool read_setting(const char* path, Text<Capacity>& text) {
  const Descriptor file = Descriptor::open(path);
  LineReader lines(file.get());
  const std::optional<std::string_view> line = lines.next();
  if (line) text.append(*line);
  return line.has_value();
}

bool is_in_first_pid_namespace() {
  constexpr uint64_t kFirstNamespace = 0xefff'fffc;  // PROC_PID_INIT_INO
  struct stat file;
  return !failed(sys(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &file)) && file.st_ino == kFirstNamespace;
}

// As the kernel does, so that a process's name cannot lead into another folder.
void append_escaped(Path& name, std::string_view text) {
  const bool is_special = text.empty() || text == "." || text == "..";
  if (is_special) name.append('!');
  if (is_special && !text.empty()) text.remove_prefix(1);
  for (const char character : text) name.append(character == '/' ? '!' : character);
}

// Calls visit(character, is_specifier) for each part.
template <typename Visit>
void for_each_part(std::string_view pattern, Visit visit) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool is_specifier = pattern[i] == '%';
    if (is_specifier && ++i == pattern.size()) return;
    visit(pattern[i], is_specifier);
  }
}

}  // namespace

void CoreName::read_settings(int signal, uint64_t size_limit, const char* program) {
  signal_ = signal;
  size_limit_ = size_limit;
  program_ = program;
  process_id_ = static_cast<int>(sys(SYS_getpid));
  is_known_ = read_setting("/proc/sys/kernel/core_pattern", pattern_);
  if (!is_known_) pattern_.append("core");
  Text<16> uses_pid;
  adds_pid_ = read_setting("/proc/sys/kernel/core_uses_pid", uses_pid) && uses_pid.view() != "0";
  for_each_part(pattern_.view(), [&](char part, bool is_specifier) {
    if (is_specifier && part == 'p') adds_pid_ = false;
  });
  has_global_ids_ = is_in_first_pid_namespace();
}

bool CoreName::is_file() const {
  return pattern_.empty() ? adds_pid_ : !pattern_.view().starts_with('|') && !pattern_.view().starts_with('@');
}

bool CoreName::is_kernels_too() const {
  const std::string_view differing = has_global_ids_ ? "cCEf" : "cCEfIP";
  bool same = is_known_;
  for_each_part(pattern_.view(), [&](char part, bool is_specifier) {
    if (is_specifier && differing.find(part) != std::string_view::npos) same = false;
  });
  return same;
}

void CoreName::expand(char specifier, int64_t seconds, Path& name) const {
  std::string_view program = program_;
  new_utsname machine;
  unsigned processor = 0;
  switch (specifier) {
    case '%': name.append('%'); break;
    case 'p':
    case 'P': name.append(process_id_); break;
    case 'i':
    case 'I': name.append(thread_id); break;
    case 'u': name.append(sys(SYS_getuid)); break;
    case 'g': name.append(sys(SYS_getgid)); break;
    case 'd': name.append('1'); break;
    case 's': name.append(signal_); break;
    case 't': name.append(seconds); break;
    case 'c': name.append(size_limit_); break;
    case 'C': sys(SYS_getcpu, &processor), name.append(processor); break;
    case 'h': sys(SYS_uname, &machine), append_escaped(name, machine.nodename); break;
    case 'e': append_escaped(name, thread_name); break;
    case 'f': program.remove_prefix(program.rfind('/') + 1); [[fallthrough]];
    case 'E': append_escaped(name, program); break;
    default: break;
  }
}

Path CoreName::at_time(int64_t seconds) const {
  Path name;
  for_each_part(pattern_.view(), [&](char part, bool is_specifier) {
    is_specifier ? expand(part, seconds, name) : static_cast<void>(name.append(part));
  });
  if (adds_pid_) name.append('.', process_id_);
  return name;
}

}  // namespace transom::os::coredump
