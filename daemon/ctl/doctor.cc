#include <fmt/core.h>
#include <sys/statvfs.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "daemon/cache/build.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/guest_root.h"
#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"
#include "daemon/service/client.h"
#include "daemon/service/settings.h"
#include "loader/abi/broker.h"

namespace transom::ctl {
namespace {

struct Finding {
  std::string text;
  std::string fix = {};  // empty if all is well
};

std::string read_text(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// `magic_end` is how the magic of a rule for these programs ends: with e_type and e_machine.
Finding check_rule(const std::string& own_name, const std::string& machine, const std::string& magic_end) {
  const std::string folder = "/proc/sys/fs/binfmt_misc/";
  const std::string restart = "run `sudo systemctl restart systemd-binfmt`";
  if (read_text(folder + "status") == "disabled\n") {
    return {"binfmt_misc is disabled", "run `echo 1 | sudo tee " + folder + "status`"};
  }
  for (const std::string& name : posix::list_directory(folder)) {
    if (name == own_name || name == "register") continue;
    const std::string rule = read_text(folder + name);
    if (rule.starts_with("enabled") && rule.find(magic_end + "\nmask") != std::string::npos) {
      return {"the rule " + name + " also claims " + machine + " programs",
              "remove the package that installed it, and " + restart};
    }
  }
  const std::string rule = read_text(folder + own_name);
  if (rule.empty()) {
    return {"no rule, so " + machine + " programs run only as `transom PROGRAM`",
            "install the package, or " + restart};
  }
  if (!rule.starts_with("enabled") || rule.find("flags: POCF") == std::string::npos) {
    return {"the rule " + own_name + " is disabled, or lacks the flags POCF", restart};
  }
  return {"x86-64 and i386 programs run by themselves"};
}

Finding check_binfmt() {
  const Finding wide = check_rule("transom", "x86-64", "02003e00");
  return wide.fix.empty() ? check_rule("transom-i386", "i386", "02000300") : wide;
}

Finding check_settings() {
  try {
    service::load_settings(service::kSettingsPath);
    return {posix::exists(service::kSettingsPath) ? service::kSettingsPath : "the defaults"};
  } catch (const std::exception& error) {
    return {error.what(), "correct that line"};
  }
}

Finding check_socket() {
  const service::Place place = service::Place::from_environment();
  try {
    const service::Response response =
        service::Client::connect_or_start(place, daemon_program()).call({.op = abi::Op::kStatus});
    if (response.failed()) throw std::runtime_error(response.text());
    return {"a daemon answers at " + place.socket};
  } catch (const std::exception& error) {
    return {error.what(),
            place.system ? "run `sudo systemctl restart transomd.socket`, and read `journalctl -u transomd`"
                         : "keep transomd beside transom, and set TRANSOM_CACHE_DIR to a folder of your own"};
  }
}

Finding check_containers() {
  if (!service::Place::from_environment().system) {
    return {"with no system service, each container translates for itself, in memory"};
  }
  const std::string restart =
      "run `sudo systemctl restart transom-broker`, and read `journalctl -u transom-broker`";
  try {
    posix::Descriptor socket =
        posix::connect_to(std::string(abi::AbstractName(cache::abi_id(), abi::kBrokerSocket).view()));
    if (!socket) return {"no broker listens, so each container translates for itself", restart};
    if (const ucred peer = posix::peer_of(socket); peer.uid != 0) {
      return {fmt::format("process {} of user {} has taken the broker's socket", peer.pid, peer.uid),
              "end that process, and " + restart};
    }
    posix::set_timeouts(socket, std::chrono::seconds(20));
    uint64_t greeting = 0;
    if (read(socket.get(), &greeting, sizeof greeting) != sizeof greeting) {
      return {"the broker does not answer, or cannot reach the daemon", restart};
    }
    return {"containers and chroots share the system cache"};
  } catch (const std::exception& error) {
    return {error.what(), restart};
  }
}

Finding check_cache_mount() {
  constexpr uint64_t kLowSpace = 64 << 20;
  const service::Place place = service::Place::from_environment();
  std::string path = place.root;
  struct statvfs mount = {};
  while (statvfs(path.c_str(), &mount) != 0 && path != "/") path = posix::parent_of(path);
  if ((mount.f_flag & ST_NOEXEC) != 0) {
    return {place.root + " is mounted noexec, so images cannot be mapped",
            "remount it with `exec`, or set TRANSOM_CACHE_DIR to a folder elsewhere"};
  }
  const uint64_t free = mount.f_bavail * mount.f_frsize;
  return {place.root + " has " + describe_size(free) + " free",
          free < kLowSpace ? "free some space, as with `transomctl gc --size`" : ""};
}

Finding check_page_size() {
  const long size = sysconf(_SC_PAGESIZE);
  if (size == 4096) return {"4 KiB"};
  return {
      fmt::format("{} KiB; guests get 4 KiB pages, and any that maps a shared file between host pages needs a "
                  "4 KiB kernel",
                  size / 1024)};
}

Finding check_guest_libraries() {
  const char* chosen = std::getenv("TRANSOM_ROOTFS");
  for (const std::string& folder : {std::string(chosen != nullptr ? chosen : "/"), std::string("/")}) {
    const GuestRoot root(folder);
    const auto interpreter = root.resolve("/lib64/ld-linux-x86-64.so.2");
    if (interpreter && root.is_module(*interpreter)) return {root.on_host(*interpreter)};
  }
  // A host that runs only containers needs none.
  return {
      "none, so only containers, chroots and static programs run; for others, install libc6:amd64 or set "
      "TRANSOM_ROOTFS"};
}

Finding check_host_features() {
  const auto level = host_level();
  if (!level)
    return {"this is not an AArch64 machine",
            "use it to `prewarm --level` and `export`, and run guests on Arm"};
  return {fmt::format("level {}{}", kLevelNames.at(static_cast<size_t>(*level)),
                      host_ordering() == abi::Ordering::kHardwareTso ? ", with hardware TSO" : "")};
}

}  // namespace

int doctor(bool json) {
  const std::initializer_list<std::pair<const char*, Finding (*)()>> checks = {
      {"binfmt", check_binfmt},
      {"settings", check_settings},
      {"socket", check_socket},
      {"containers", check_containers},
      {"cache", check_cache_mount},
      {"page size", check_page_size},
      {"guest libraries", check_guest_libraries},
      {"host features", check_host_features}};
  nlohmann::ordered_json findings = nlohmann::ordered_json::array();
  bool healthy = true;
  for (const auto& [name, check] : checks) {
    const Finding finding = check();
    const bool ok = finding.fix.empty();
    healthy &= ok;
    findings.push_back({{"check", name}, {"ok", ok}, {"finding", finding.text}, {"fix", finding.fix}});
    if (json) continue;
    fmt::print("{:<8} {}: {}\n", ok ? "ok" : "PROBLEM", name, posix::printable(finding.text));
    if (!ok) fmt::print("{:<8} To fix it, {}.\n", "", finding.fix);
  }
  if (json) fmt::print("{}\n", findings.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
  return healthy ? 0 : 1;
}

}  // namespace transom::ctl
