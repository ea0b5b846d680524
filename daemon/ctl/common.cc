#include "daemon/ctl/common.h"

#include <grp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "daemon/cache/digest.h"
#include "daemon/cache/record.h"
#include "daemon/service/settings.h"
#include "loader/abi/host_level.h"

namespace transom::ctl {

std::optional<abi::FeatureLevel> host_level() {
#ifdef __aarch64__
  return abi::ordered_level(abi::host_level(getauxval(AT_HWCAP), getauxval(AT_HWCAP2)), getauxval(AT_HWCAP));
#else
  return std::nullopt;
#endif
}

abi::Ordering host_ordering() {
  return prctl(abi::kSetMemoryModel, abi::kTsoMemoryModel, 0, 0, 0) == 0 ? abi::Ordering::kHardwareTso
                                                                         : abi::Ordering::kOrdered;
}

abi::FeatureLevel chosen_level(std::optional<abi::FeatureLevel> given) {
  if (const auto level = given ? given : host_level()) return *level;
  throw std::runtime_error(
      "this is not an Arm machine: give the fleet's --level (see `transomctl doctor` there)");
}

std::vector<abi::Variant> variants_for(abi::FeatureLevel level, const std::vector<abi::Ordering>& orderings,
                                       bool for_fleet) {
  std::vector<abi::Variant> variants;
  for (const abi::Ordering ordering : orderings) {
    const bool acquires = ordering == abi::Ordering::kOrdered;
    variants.push_back({acquires ? level : solo_level(level), ordering});
    if (acquires && for_fleet && abi::with_fast_ldapur(level) != level)
      variants.push_back({abi::with_fast_ldapur(level), ordering});
  }
  return variants;
}

std::string name_of(abi::FeatureLevel level) { return std::string(kLevelNames.at(static_cast<size_t>(level))); }

std::string describe(abi::Variant variant) {
  return name_of(variant.level) + ' ' + std::string(kOrderingNames.at(static_cast<size_t>(variant.ordering)));
}

std::string describe_size(uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  std::array<char, 32> text;
  std::snprintf(text.data(), text.size(), "%.1f %s", amount, kUnits[unit]);
  return text.data();
}

std::string describe_module(const cache::Store& store, const abi::ModuleId& module) {
  const std::string origin = posix::read_link(store.origin_path(module));
  return origin.empty() ? cache::name_of(module) : origin;
}

std::string describe_eviction(size_t images) {
  return std::to_string(images) +
         " images were evicted to make room for the rest; raise cache_size, or a user's or container's share "
         "of it, in " +
         service::kSettingsPath;
}

void complain(std::string_view message) {
  std::fprintf(stderr, "transomctl: %s\n", posix::printable(message).c_str());
}

posix::Buffer read_source(const cache::Store& store, const abi::ModuleId& module) {
  posix::Buffer source = posix::read_file(store.source_path(module));
  if (cache::sha256({source.bytes()}) != module) throw std::runtime_error("the cache's copy is damaged");
  return source;
}

posix::Buffer read_sound_image(const std::string& path, const abi::ImageHeader& empty) {
  // A daemon may be appending, and then one reading can be torn.
  constexpr int kReadings = 5;
  for (int reading = 0; reading < kReadings; ++reading) {
    posix::Buffer image = posix::read_file(path);
    if (cache::is_sound_image(image.bytes(), empty)) return image;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  throw std::runtime_error("an image is damaged");
}

std::string daemon_program() {
  const char* chosen = std::getenv("TRANSOM_DAEMON");
  return chosen != nullptr && *chosen != '\0'
             ? chosen
             : posix::parent_of(posix::read_link("/proc/self/exe")) + "/transomd";
}

cache::Cache::Options cache_options(const service::Place& place) {
  const service::Settings settings = service::load_settings(service::kSettingsPath);
  return {.root = place.root,
          .system = place.system,
          .size_limit = settings.cache_size,
          .user_size_limit = settings.user_cache_size,
          .container_size_limit = settings.container_cache_size};
}

bool become_owner(const service::Place& place) {
  struct stat root = {};
  if (stat(place.root.c_str(), &root) != 0) return !place.system;
  if (root.st_uid == geteuid()) return true;
  return geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(root.st_gid) == 0 && setuid(root.st_uid) == 0;
}

void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> pool;
  while (pool.size() < std::min<size_t>(count, threads)) {
    pool.emplace_back([&] {
      for (size_t index = next++; index < count; index = next++) work(index);
    });
  }
}

std::vector<std::string> errors_of(size_t count, unsigned threads, const std::function<void(size_t)>& work) {
  std::vector<std::string> errors(count);
  parallel_for(count, threads, [&](size_t index) {
    try {
      work(index);
    } catch (const std::exception& error) {
      errors[index] = error.what();
    }
  });
  return errors;
}

}  // namespace transom::ctl
