#include "loader/runtime/handover.h"

#include <fcntl.h>

#include <bit>
#include <type_traits>

#include "loader/base/guest_copy.h"
#include "loader/cache/location.h"
#include "loader/code/perf_map.h"
#include "loader/runtime/internals.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::runtime {
namespace {

constexpr size_t kMaxArguments = 1 << 20;  // more pointers than the kernel's limit has room for
constexpr const char* kEmulator = "/usr/bin/qemu-aarch64";

// Other users can read a command line, so it must have no padding.
static_assert(std::has_unique_object_representations_v<Handover>);

// A handover is written as the low halves of its bytes, a word at a time, and then the high halves. Each half
// is a character from @ to O.
using Words = std::array<uint64_t, sizeof(Handover) / sizeof(uint64_t)>;
using Letters = std::array<Words, 2>;
constexpr uint64_t kHalves = 0x0f0f'0f0f'0f0f'0f0f;
constexpr uint64_t kZeros = 0x4040'4040'4040'4040;
using Option = Text<kExecOption.size() + sizeof(Letters) + 1>;

Option option_for(const Handover& handover) {
  const auto words = std::bit_cast<Words>(handover);
  Letters letters;
  for (size_t i = 0; i < words.size(); ++i) {
    letters[0][i] = kZeros | (words[i] & kHalves);
    letters[1][i] = kZeros | (words[i] >> 4 & kHalves);
  }
  return Option(kExecOption, std::string_view(reinterpret_cast<const char*>(&letters), sizeof letters));
}

// The first `skipped` are checked, and left out. The kernel gives an empty list one empty word.
long append_guest_arguments(Array<uint64_t>& arguments, uint64_t argv, size_t skipped) {
  size_t count = 0;
  for (; argv != 0; ++count) {
    const std::optional<uint64_t> argument = read_guest<uint64_t>(argv + (8 * count));
    if (!argument) return -EFAULT;
    if (*argument == 0) break;
    if (count == kMaxArguments) return -E2BIG;
    if (count >= skipped) {
      arguments.push_back(*argument);
    } else if (!read_guest<char>(*argument)) {
      return -EFAULT;
    }
  }
  if (count == 0 && skipped == 0) arguments.push_back(to_address(""));
  arguments.push_back(0);
  return 0;
}

// For a kernel that cannot run the loader: qemu-user does, and was started by hand.
[[gnu::cold, gnu::noinline]] long exec_emulator(uint64_t* arguments, uint64_t envp) {
  Path loader;
  if (!read_link(cache::kLoaderPath, loader)) return -ENOEXEC;
  arguments[-1] = to_address(kEmulator);
  arguments[0] = to_address(loader.c_str());
  return os::host_exec(AT_FDCWD, kEmulator, to_address(arguments - 1), envp, 0);
}

// `arguments` has a free word before it.
long exec_loader(uint64_t* arguments, uint64_t envp) {
  const int held = cache::held().descriptors[cache::Held::kLoader];
  long result = held < 0 ? -ENOSYS : os::host_exec(held, "", to_address(arguments), envp, AT_EMPTY_PATH);
  if (result == -ENOSYS) result = os::host_exec(AT_FDCWD, cache::kLoaderPath, to_address(arguments), envp, 0);
  return result == -ENOEXEC ? exec_emulator(arguments, envp) : result;
}

}  // namespace

std::optional<Handover> parse_handover(std::string_view text) {
  Letters letters;
  if (text.size() != sizeof letters) return std::nullopt;
  std::memcpy(&letters, text.data(), sizeof letters);
  Words words;
  for (size_t i = 0; i < words.size(); ++i)
    words[i] = (letters[0][i] & kHalves) | (letters[1][i] & kHalves) << 4;
  auto handover = std::bit_cast<Handover>(words);
  handover.boot.back() = '\0';
  return handover;
}

long exec_guest(const elf::Executable& executable, const char* name, uint64_t argv, uint64_t envp,
                uint64_t signal_mask) {
  const cache::Location& location = cache::location();
  Handover handover = {.program = executable.program.handed(),
                       .linker = executable.linker.handed(),
                       .signal_mask = signal_mask,
                       .held = {},
                       .server = cache::held().server,
                       .choice = location,
                       .confined = cache::held().confined,
                       .has_binfmt_rule = process.has_binfmt_rule,
                       .poses_as_i686 = process.poses_as_i686,
                       .boot = {}};
  std::ranges::copy(cache::held().lasting(), handover.held.begin());
  std::ranges::copy(location.boot.view(), handover.boot.begin());
  const Option option = option_for(handover);

  const bool is_script = executable.script_count != 0;
  Array<uint64_t>& arguments = current_thread().internals->exec_arguments;
  arguments.resize(1);
  const auto add = [&](auto... texts) { (arguments.push_back(to_address(texts)), ...); };
  add("transom", option.c_str());
  if (location.directory != nullptr) add("--cache-dir", location.directory);
  if (location.daemon != nullptr) add("--daemon", location.daemon);
  if (process.options.rootfs != nullptr) add("--rootfs", process.options.rootfs);
  if (process.options.stats) add("--stats");
  if (process.options.strace) add("--strace");
  if (code::PerfMap::wanted) add("--perf-map");
  os::for_each_filter_option(add);
  const char* program = is_script ? executable.program.path.c_str() : name;
  add("--", name, program);
  executable.for_each_script_word(name, add);
  if (const long result = append_guest_arguments(arguments, argv, is_script ? 1 : 0); failed(result))
    return result;

  cache::keep_descriptors_across_exec(true);
  long result = exec_loader(arguments.begin() + 1, envp);
  if (process.has_binfmt_rule && failed(result)) {
    const Descriptor& file = executable.program.fd;
    const uint64_t words = to_address(arguments.begin() + 2);
    result = file.valid() ? os::host_exec(file.get(), "", words, envp, AT_EMPTY_PATH)
                          : os::host_exec(AT_FDCWD, program, words, envp, 0);
  }
  cache::keep_descriptors_across_exec(false);
  return result;
}

}  // namespace transom::runtime
