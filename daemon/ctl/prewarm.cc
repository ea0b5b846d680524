#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>

#include "daemon/cache/client_file.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/guest_root.h"
#include "daemon/service/client.h"
#include "daemon/service/settings.h"
#include "loader/abi/vdso.h"

namespace transom::ctl {
namespace {

constexpr int kAttempts = 3;

// Gathers modules, each once, with all that they depend on.
class Finder {
 public:
  struct Module {
    std::string path;  // on this machine
    off_t size;
  };

  explicit Finder(const std::string& root) : root_(root) {}

  // Something that the user named, and so expects to be there.
  void add_named(const std::string& path) {
    const auto resolved = root_.resolve(path);
    if (!resolved) return fail(path + ": no such file or folder");
    if (access(root_.on_host(*resolved).c_str(), R_OK) != 0) return fail(path + ": permission denied");
    if (!add_folder(*resolved) && !add_module(*resolved)) fail(path + ": not an x86-64 program or library");
  }

  void add_if_module(const std::string& path) {
    if (const auto resolved = root_.resolve(path)) add_module(*resolved);
  }

  std::vector<Module> modules;
  size_t failures = 0;

 private:
  void fail(const std::string& message) {
    complain(message);
    ++failures;
  }

  [[nodiscard]] struct stat status_of(const std::string& resolved) const {
    struct stat status = {};
    lstat(root_.on_host(resolved).c_str(), &status);
    return status;
  }

  // Links to files are followed, and links to folders are not.
  bool add_folder(const std::string& resolved) {
    if (!S_ISDIR(status_of(resolved).st_mode)) return false;
    if (resolved == "/proc" || resolved == "/sys" || resolved == "/dev") return true;
    for (const std::string& name : posix::list_directory(root_.on_host(resolved))) {
      const std::string path = (resolved == "/" ? "" : resolved) + "/" + name;
      if (!add_folder(path)) add_if_module(path);
    }
    return true;
  }

  bool add_module(const std::string& resolved) {
    if (!root_.is_module(resolved)) return false;
    const struct stat status = status_of(resolved);
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return true;
    try {
      const GuestRoot::Dependencies dependencies = root_.dependencies(resolved);
      modules.push_back({root_.on_host(resolved), status.st_size});
      for (const std::string& name : dependencies.missing)
        complain(resolved + " needs " + name + ", which was not found");
      for (const std::string& path : dependencies.found) add_module(path);
    } catch (const std::exception& error) {
      fail(resolved + ": " + error.what());
    }
    return true;
  }

  GuestRoot root_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

Finder find_modules(const PrewarmOptions& options, const service::Settings& settings) {
  posix::open_file(options.root, O_PATH | O_DIRECTORY);
  Finder finder(options.root);
  const bool whole_tree = options.paths.empty() && options.list.empty() && !options.configured;
  if (whole_tree && options.root == "/")
    throw std::runtime_error("name programs or folders to prewarm, or a --root");
  if (whole_tree) finder.add_named("/");
  const std::string here = options.root == "/" ? posix::read_link("/proc/self/cwd") : "";
  for (const std::string& path : options.paths)
    finder.add_named(path.starts_with('/') ? path : here + "/" + path);
  if (options.configured) {
    for (const std::string& path : settings.prewarm) finder.add_named(path);
  }
  if (!options.list.empty()) {
    std::ifstream list(options.list == "-" ? "/dev/stdin" : options.list);
    if (!list) posix::check(-1, options.list);
    for (std::string line; std::getline(list, line);) {
      if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      if (line.ends_with('\r')) line.pop_back();
      finder.add_if_module(line.starts_with('/') ? line : here + "/" + line);
    }
  }
  // The biggest first, so that no core is left with one of them at the end.
  std::ranges::stable_sort(finder.modules, std::greater(), &Finder::Module::size);
  return finder;
}

// The first store's file that passes `test`, or nothing.
std::string find_in_stores(const service::Place& place,
                           const std::function<std::string(const cache::Store&)>& path_in,
                           bool (*test)(const std::string&)) {
  for (const cache::Store& store : cache::Cache({place.root, place.system}).stores_for(geteuid())) {
    if (std::string path = path_in(store); test(path)) return path;
  }
  return {};
}

bool is_whole_image(const std::string& path) {
  const posix::Descriptor image(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!image || posix::status_of(image).st_mtime != abi::kSealTime) return false;
  const posix::Buffer start = posix::read_start(image, sizeof(abi::ImageHeader) + sizeof(abi::RecordHeader));
  const auto first = elf::read<abi::RecordHeader>(elf::slice(start.bytes(), sizeof(abi::ImageHeader)));
  return static_cast<cache::RecordKind>(first.kind) == cache::RecordKind::kWholeModule;
}

struct Compiled {
  bool was_current;
  std::string image;  // a path that leads to it, or nothing if this user has none
};

Compiled compile(const service::Place& place, const std::string& path, abi::Variant variant, bool idle) {
  const posix::Descriptor file = posix::open_file(path, O_RDONLY | O_NONBLOCK);
  // Looking as a loader would spares the daemon reading the module.
  const auto memo = [&](const cache::Store& store) { return store.memo_path(cache::identify(file), variant); };
  if (std::string link = find_in_stores(place, memo, is_whole_image); !link.empty()) return {true, link};
  for (int attempt = 1;; ++attempt) {
    try {
      const abi::Request request = {
          .op = abi::Op::kPrewarm, .variant = variant, .address = idle ? service::kPrewarmWhenIdle : 0};
      const service::Response response =
          service::Client::connect_or_start(place, daemon_program()).call(request, {}, file.get());
      if (response.failed()) throw std::runtime_error(response.text());
      const auto module = elf::read<abi::ModuleId>(elf::slice(response.payload, 1));
      const auto image = [&](const cache::Store& store) { return store.image_path(module, variant); };
      return {response.payload.at(0) == service::kAlreadyCurrent, find_in_stores(place, image, posix::exists)};
    } catch (const service::Disconnected&) {
      if (attempt == kAttempts) throw;
    }
  }
}

// No file holds it, yet nearly every program calls it.
void compile_vdso(const service::Place& place, abi::Variant variant, bool idle) {
  const posix::Descriptor file(posix::check(memfd_create("vdso", MFD_CLOEXEC), "memfd_create"));
  posix::write_all(file, abi::kVdso);
  compile(place, file.proc_path(), variant, idle);
}

}  // namespace

int prewarm(const PrewarmOptions& options) {
  const service::Place place = service::Place::from_environment();
  const service::Settings settings = service::load_settings(service::kSettingsPath);
  const std::optional<abi::FeatureLevel> level = options.level ? options.level : host_level();
  if (!level)
    throw std::runtime_error(
        "this is not an Arm machine: give the fleet's --level (see `transomctl doctor` there)");
  std::vector<abi::Variant> variants;
  for (const abi::Ordering ordering : options.orderings) {
    const bool acquires = ordering == abi::Ordering::kOrdered;
    variants.push_back({acquires ? *level : std::min(*level, abi::FeatureLevel::kV85), ordering});
    // A fleet that is given by its features may have either kind of core.
    if (acquires && options.level == abi::FeatureLevel::kV85)
      variants.push_back({abi::FeatureLevel::kV85Ldapur, ordering});
  }
  const Finder finder = find_modules(options, settings);

  const size_t total = finder.modules.size() * variants.size();
  const bool show_progress = isatty(STDERR_FILENO) != 0;
  std::mutex mutex;  // for the counts and the terminal
  std::vector<Compiled> finished;
  size_t failed = 0;
  // Set if the daemon is stuck, when each further module would only wait as long again.
  std::exception_ptr fatal_error;
  parallel_for(total, settings.worker_count(), [&](size_t index) {
    if ((std::scoped_lock(mutex), fatal_error != nullptr)) return;
    const std::string& path = finder.modules[index / variants.size()].path;
    std::unique_lock lock(mutex, std::defer_lock);
    std::string error_text;
    try {
      Compiled result = compile(place, path, variants[index % variants.size()], options.idle);
      lock.lock();
      finished.push_back(std::move(result));
    } catch (const service::Unresponsive&) {
      lock.lock();
      fatal_error = std::current_exception();
    } catch (const std::exception& error) {
      lock.lock();
      error_text = path + ": " + error.what();
      ++failed;
    }
    if (show_progress) fmt::print(stderr, "\r\x1b[K");
    if (!error_text.empty()) complain(error_text);
    if (const size_t done = finished.size() + failed; show_progress && done < total) {
      fmt::print(stderr, "[{}/{}] {:.50}", done, total, posix::printable(posix::last_component(path)));
    }
  });
  if (fatal_error) std::rethrow_exception(fatal_error);
  if (!finished.empty()) {
    for (const abi::Ordering ordering : options.orderings)
      compile_vdso(place, {*level, ordering}, options.idle);
  }
  const size_t evicted = std::erase_if(
      finished, [](const Compiled& result) { return !result.image.empty() && !posix::exists(result.image); });
  if (evicted != 0) complain(describe_eviction(evicted));
  failed += finder.failures + evicted;
  const size_t current = std::ranges::count(finished, true, &Compiled::was_current);
  const size_t translated = finished.size() - current;
  if (options.json) {
    fmt::print("{{\"modules\": {}, \"translated\": {}, \"current\": {}, \"failed\": {}}}\n",
               finder.modules.size(), translated, current, failed);
  } else {
    fmt::print("{} modules: {} images translated, {} already current, {} failed.\n", finder.modules.size(),
               translated, current, failed);
  }
  return failed == 0 ? 0 : 1;
}

}  // namespace transom::ctl
