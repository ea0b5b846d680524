#include "daemon/service/place.h"

#include <fcntl.h>

#include <cstdlib>
#include <memory>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"

namespace transom::service {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Place Place::private_cache(const std::string& root) {
  Place place = {.root = root, .socket = {}};
  if (!root.starts_with('/')) place.root = posix::read_link("/proc/self/cwd") + "/" + root;
  place.socket = place.daemon_directory() + "/socket";
  return place;
}

Place Place::system_cache() { return {abi::kSystemCache, abi::kSystemSocket, true}; }

Place Place::from_environment() {
  if (const std::string root = variable("TRANSOM_CACHE_DIR"); !root.empty()) return private_cache(root);
  if (posix::exists(abi::kSystemSocket)) return system_cache();
  if (const std::string caches = variable("XDG_CACHE_HOME"); caches.starts_with('/')) {
    return private_cache(caches + "/transom");
  }
  if (const std::string home = variable("HOME"); !home.empty()) return private_cache(home + "/.cache/transom");
  throw std::runtime_error("there is no system service, and neither TRANSOM_CACHE_DIR nor HOME is set");
}

std::string Place::daemon_directory() const { return system ? root : root + "/" + cache::build_name(); }

Counters Place::saved_counters() const {
  Counters counters;
  if (root.empty()) return counters;
  const posix::Descriptor file(
      open((daemon_directory() + "/counters").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return read(file.get(), &counters, sizeof counters) == sizeof counters ? counters : Counters();
}

void Place::save(const Counters& counters) const {
  posix::Draft draft(daemon_directory() + "/counters");
  posix::write_all(draft.file(), posix::bytes_of(counters));
  draft.publish();
}

}  // namespace transom::service
