#include "daemon/ctl/prewarm.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <thread>

#include "daemon/cache/client_file.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/finder.h"
#include "daemon/service/client.h"
#include "daemon/service/settings.h"
#include "loader/abi/vdso.h"

namespace transom::ctl {
namespace {

constexpr int kAttempts = 3;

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

void compile_vdso(const service::Place& place, const abi::Vdso& vdso, abi::Variant variant, bool idle) {
  const posix::Descriptor file(posix::check(memfd_create("vdso", MFD_CLOEXEC), "memfd_create"));
  posix::write_all(file, vdso.image);
  compile(place, file.proc_path(), variant, idle);
}

PrewarmTotals prewarm_files(const PrewarmOptions& options, const std::vector<abi::Variant>& variants) {
  const service::Place place = service::Place::from_environment();
  const service::Settings settings = service::load_settings(service::kSettingsPath);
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
    for (const abi::Vdso& vdso : finder.vdsos()) {
      for (const abi::Variant variant : variants) compile_vdso(place, vdso, variant, options.idle);
    }
  }
  const size_t evicted = std::erase_if(
      finished, [](const Compiled& result) { return !result.image.empty() && !posix::exists(result.image); });
  if (evicted != 0) complain(describe_eviction(evicted));
  failed += finder.failures + evicted;
  const size_t current = std::ranges::count(finished, true, &Compiled::was_current);
  return {finder.modules.size(), finished.size() - current, current, failed};
}

}  // namespace

int prewarm(const PrewarmOptions& options) {
  const auto variants = variants_for(chosen_level(options.level), options.orderings, options.level.has_value());
  const auto [modules, translated, current, failed] =
      (options.image.empty() ? prewarm_files : prewarm_image)(options, variants);
  if (options.json) {
    fmt::print("{{\"modules\": {}, \"translated\": {}, \"current\": {}, \"failed\": {}}}\n", modules,
               translated, current, failed);
  } else {
    fmt::print("{} modules: {} images translated, {} already current, {} failed.\n", modules, translated,
               current, failed);
  }
  return failed == 0 ? 0 : 1;
}

}  // namespace transom::ctl
