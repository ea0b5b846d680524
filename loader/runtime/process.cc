#include "loader/runtime/process.h"

#include <fcntl.h>

#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"
#include "loader/cache/location.h"
#include "loader/code/perf_map.h"
#include "loader/elf/examine.h"
#include "loader/runtime/internals.h"
#include "loader/runtime/os.h"

namespace transom::runtime {
namespace {

constexpr size_t kMaxArguments = 1 << 20;  // more pointers than the kernel's limit has room for
constexpr const char* kEmulator = "/usr/bin/qemu-aarch64";

constinit std::atomic<const char*> resolved_program = nullptr;

void resolve_program(int fd) {
  Path target;
  const bool found = read_link(Text<32>("/proc/self/fd/", fd).c_str(), target);
  resolved_program = found ? duplicate(target.view()) : cache::absolute_path(process.program);
}

long append_guest_arguments(Array<uint64_t>& arguments, uint64_t argv) {
  size_t count = 0;
  for (; argv != 0; ++count) {
    const std::optional<uint64_t> argument = read_guest<uint64_t>(argv + (8 * count));
    if (!argument) return -EFAULT;
    if (*argument == 0) break;
    if (count == kMaxArguments) return -E2BIG;
    arguments.push_back(*argument);
  }
  if (count == 0) arguments.push_back(to_address(""));
  arguments.push_back(0);
  return 0;
}

// `arguments` has a free word before it.
long exec_loader(uint64_t* arguments, uint64_t envp) {
  const int held = cache::held().descriptors[cache::Held::kLoader];
  long result = held < 0 ? -ENOSYS : os::host_exec(held, "", to_address(arguments), envp, AT_EMPTY_PATH);
  if (result == -ENOSYS) result = os::host_exec(AT_FDCWD, cache::kLoaderPath, to_address(arguments), envp, 0);
  Path loader;
  if (result != -ENOEXEC || !read_link(cache::kLoaderPath, loader)) return result;
  // The kernel cannot run the loader, so qemu-user does, and was started by hand.
  arguments[-1] = to_address(kEmulator);
  arguments[0] = to_address(loader.c_str());
  return os::host_exec(AT_FDCWD, kEmulator, to_address(arguments - 1), envp, 0);
}

}  // namespace

void set_program(const char* path, int fd) {
  process.program = duplicate(path);
  // Few programs ask, so a path that will mean the same later is resolved then.
  if (path[0] != '/' || after_prefix(path, "/dev/") != nullptr || after_prefix(path, "/proc/") != nullptr) {
    resolve_program(fd);
  }
}

const char* executable_path() {
  if (resolved_program == nullptr) resolve_program(Descriptor::open(process.program, O_PATH).get());
  return resolved_program;
}

long exec_guest(int directory, const char* path, int flags, uint64_t argv, uint64_t envp) {
  // A file that has no path from the working directory goes as a descriptor, under the kernel's name for it.
  Descriptor file;
  Path name(path);
  if (directory != AT_FDCWD && path[0] != '/') {
    file = elf::open_to_run(directory, path, flags);
    if (!file.valid()) return file.get();
    sys(SYS_fcntl, file.get(), F_SETFD, 0);
    name = Path("/dev/fd/", directory, path[0] != '\0' ? "/" : "", path);
  }

  const cache::Location& location = cache::location();
  const auto& held = cache::held().descriptors;
  // Descriptors are written one higher, so that none is 0.
  const Text<96> exec(kExecOption, file.valid() ? file.get() + 1 : 0, ',', held[0] + 1, ',', held[1] + 1, ',',
                      location.system ? 1 : 0, ',', location.boot);
  Array<uint64_t>& arguments = current_thread().internals->exec_arguments;
  arguments.resize(1);
  const auto add = [&](auto... texts) { (arguments.push_back(to_address(texts)), ...); };
  add("transom", exec.c_str());
  if (location.directory != nullptr) add("--cache-dir", location.directory);
  if (location.daemon != nullptr) add("--daemon", location.daemon);
  if (process.options.rootfs != nullptr) add("--rootfs", process.options.rootfs);
  if (process.options.stats) add("--stats");
  if (process.options.strace) add("--strace");
  if (code::perf_map::wanted) add("--perf-map");
  add("--", name.c_str());
  if (const long result = append_guest_arguments(arguments, argv); failed(result)) return result;

  cache::keep_descriptors_across_exec(true);
  const long result = exec_loader(arguments.begin() + 1, envp);
  cache::keep_descriptors_across_exec(false);
  return result;
}

void before_exit() {
  if (!process.options.stats) return;
  const Statistics& all = statistics;
  report(process.program, ": modules=", all.modules.load(), " memo_hits=", all.memo_hits.load(),
         " daemon_calls=", all.daemon_calls.load(), " translations=", all.translations.load(),
         " lookup_misses=", all.lookup_misses.load(), " generated_units=", all.generated_units.load(),
         " invalidations=", all.invalidations.load(), " shortcuts=", all.shortcuts.load(),
         " variant_switches=", all.variant_switches.load(),
         " misaligned_accesses=", all.misaligned_accesses.load());
}

}  // namespace transom::runtime
