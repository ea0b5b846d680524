#include "loader/main/command_line.h"

#include <algorithm>

#include "loader/abi/version.h"
#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/access.h"
#include "loader/cache/location.h"
#include "loader/code/perf_map.h"
#include "loader/linux/seccomp/seccomp.h"
#include "loader/runtime/handover.h"
#include "loader/runtime/process.h"

namespace transom {
namespace {

constexpr uint64_t kPreserveArgv0 = 1;  // AT_FLAGS_PRESERVE_ARGV0

constexpr std::string_view kHelp = R"(Usage: transom [OPTION...] PROGRAM [ARG...]
Run an x86-64 or i386 Linux program. Its code is translated once, and cached for every process.

Options:
  --rootfs DIR     look for absolute paths in DIR, an unpacked x86-64 tree, first (TRANSOM_ROOTFS)
  --cache-dir DIR  use a private cache in DIR, with its own daemon (TRANSOM_CACHE_DIR)
  --daemon FILE    start FILE as that daemon, not the transomd beside transom (TRANSOM_DAEMON)
  --argv0 NAME     give the program NAME as argv[0]
  --strace         print the program's system calls
  --perf-map       write guest function names to /tmp/perf-PID.map, for perf report
  --stats          print cache hits, misses and variant switches as each process exits
  --help           print this text
  --version        print the version

Examples:
  transom ./hello
  transom --rootfs ~/amd64 /usr/bin/python3 -c 'print(1)'
  transom --stats make -j8
  perf record transom --perf-map ./server

The exit status is the program's; or 125 for a bad option, 126 if the program cannot run, and 127 if it or its
interpreter is not found.
)";

struct Settings {
  const char* rootfs = nullptr;
  const char* cache_directory = nullptr;
  const char* daemon = nullptr;
  const char* xdg_cache_home = nullptr;
  const char* home = nullptr;
};

void read_environment(Settings& settings, Invocation& invocation) {
  for (const char* const* next = host.environment; *next != nullptr; ++next) {
    const auto take = [&](std::string_view name, const char*& value) {
      if (value == nullptr) value = after_prefix(*next, name);
    };
    switch (**next) {
      case 'H': take("HOME=", settings.home); break;
      case 'P': take("PATH=", invocation.search_path); break;
      case 'X': take("XDG_CACHE_HOME=", settings.xdg_cache_home); break;
      case 'T':
        take("TRANSOM_ROOTFS=", settings.rootfs);
        if (invocation.from_user || invocation.from_kernel)
          take("TRANSOM_CACHE_DIR=", settings.cache_directory);
        take("TRANSOM_DAEMON=", settings.daemon);
        break;
      default: break;
    }
  }
}

void inherit(std::string_view text, Invocation& invocation) {
  const std::optional<runtime::Handover> handover = runtime::parse_handover(text);
  if (!handover) fatal(kBadUsage, "malformed ", runtime::kExecOption);
  invocation.program_file = handover->program;
  invocation.linker_file = handover->linker;
  invocation.signal_mask = handover->signal_mask;
  std::ranges::copy(handover->held, cache::held().lasting().begin());
  cache::keep_descriptors_across_exec(false);
  cache::held().server = handover->server;
  cache::held().confined = handover->confined;
  static_cast<cache::Choice&>(cache::location()) = handover->choice;
  runtime::process.has_binfmt_rule = handover->has_binfmt_rule;
  runtime::process.poses_as_i686 = handover->poses_as_i686;
  cache::location().boot.append(handover->boot.data());
  invocation.from_user = invocation.from_kernel = false;
}

// Returns what follows the options.
const char* const* parse_options(const char* const* next, Settings& settings, Invocation& invocation) {
  while (*next != nullptr && **next == '-') {
    const char* const word = *next++;
    const std::string_view option = word;
    const auto takes_value = [&](std::string_view name, const char*& value) {
      const char* rest = after_prefix(word, name);
      if (rest == nullptr || (*rest != '\0' && *rest != '=')) return false;
      value = *rest == '=' ? rest + 1 : *next++;
      if (value == nullptr) fatal(kBadUsage, name, " needs a value");
      return true;
    };
    if (option == "--") break;
    if (after_prefix(word, runtime::kExecOption) != nullptr) {
      inherit({word + runtime::kExecOption.size(), option.end()}, invocation);
    } else if (!invocation.from_user && option.starts_with(os::kFilterOption)) {
      if (!os::adopt_filter(word + os::kFilterOption.size())) fatal(kBadUsage, "malformed ", os::kFilterOption);
    } else if (option == "--stats") {
      runtime::process.options.stats = true;
    } else if (option == "--perf-map") {
      code::PerfMap::wanted = true;
    } else if (option == "--strace") {
      runtime::process.options.strace = true;
    } else if (option == "--help" || option == "-h") {
      write_all(1, kHelp);
      exit_process(0);
    } else if (option == "--version") {
      write_all(1, Text<96>("transom ", kVersion, " (build ", cache::build_name(), ")\n").view());
      exit_process(0);
    } else if (!takes_value("--cache-dir", settings.cache_directory) &&
               !takes_value("--daemon", settings.daemon) && !takes_value("--rootfs", settings.rootfs) &&
               !takes_value("--argv0", invocation.argv0)) {
      fatal(kBadUsage, "unknown option ", option, "; try --help");
    }
  }
  return next;
}

const char* absolute_or_null(const char* path) {
  return path == nullptr || *path == '\0' ? nullptr : cache::absolute_path(path);
}

void apply(const Settings& settings, const Invocation& invocation) {
  const char* rootfs = absolute_or_null(settings.rootfs);
  if (rootfs != nullptr && invocation.from_user) {
    const Descriptor directory = Descriptor::open(rootfs, O_PATH | O_DIRECTORY);
    if (!directory.valid()) fatal(kBadUsage, "rootfs ", rootfs, ": ", error_text(directory.get()));
  }
  runtime::process.options.rootfs = rootfs != nullptr && rootfs[1] != '\0' ? rootfs : nullptr;
  cache::Location& location = cache::location();
  location.directory = absolute_or_null(settings.cache_directory);
  location.daemon = absolute_or_null(settings.daemon);
  if (invocation.from_user || invocation.from_kernel)
    cache::choose_location(settings.xdg_cache_home, settings.home);
}

}  // namespace

Invocation parse_invocation(const char* const* argv, int binfmt_fd, uint64_t flags) {
  const bool binfmt = binfmt_fd >= 0 || (flags & kPreserveArgv0) != 0;
  Invocation invocation = {.program_file = {binfmt_fd}, .from_user = !binfmt, .from_kernel = binfmt};
  Settings settings;
  const char* const* next = argv[0] != nullptr ? argv + 1 : argv;
  runtime::process.has_binfmt_rule = (flags & kPreserveArgv0) != 0;
  // The rule puts the program's path before the last loader's own words.
  const bool handed_over = runtime::process.has_binfmt_rule && !host.secure && next[0] != nullptr &&
                           next[1] != nullptr && after_prefix(next[1], runtime::kExecOption) != nullptr;
  if (handed_over) sys(SYS_close, binfmt_fd);
  if (!binfmt || handed_over) next = parse_options(handed_over ? next + 1 : next, settings, invocation);
  if (*next == nullptr) fatal(kBadUsage, "no program to run; try --help");
  invocation.name = invocation.program = *next++;
  if (!invocation.from_user && !invocation.from_kernel && *next != nullptr) invocation.program = *next++;
  if (!invocation.from_user && *next != nullptr) invocation.argv0 = *next++;
  if (invocation.argv0 == nullptr) invocation.argv0 = invocation.program;
  invocation.arguments = next;
  if (!host.secure) read_environment(settings, invocation);
  apply(settings, invocation);
  if (code::PerfMap::wanted && invocation.from_user) code::PerfMap::start_afresh();
  return invocation;
}

}  // namespace transom
