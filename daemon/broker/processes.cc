#include "daemon/broker/processes.h"

#include <fcntl.h>

#include <array>
#include <charconv>
#include <string>

#include "daemon/posix/files.h"

namespace transom::broker {
namespace {

std::string path_of(pid_t process, const char* file) { return "/proc/" + std::to_string(process) + file; }

}  // namespace

std::optional<Network> network_of(pid_t process) {
  struct stat status = {};
  return stat(path_of(process, "/ns/net").c_str(), &status) == 0 ? std::optional(status.st_ino) : std::nullopt;
}

posix::Descriptor open_network(pid_t process, Network network) {
  posix::Descriptor file(open(path_of(process, "/ns/net").c_str(), O_RDONLY | O_CLOEXEC));
  return file && posix::status_of(file).st_ino == network ? std::move(file) : posix::Descriptor();
}

std::map<Network, pid_t> inhabited_networks() {
  std::map<Network, pid_t> networks;
  for (const std::string& name : posix::list_directory("/proc")) {
    pid_t process = 0;
    std::from_chars(name.data(), name.data() + name.size(), process);
    if (const auto network = process > 0 ? network_of(process) : std::nullopt)
      networks.emplace(*network, process);
  }
  return networks;
}

uint64_t container_number(pid_t process) {
  constexpr std::string_view kUserSlice = "/user.slice/user-";
  std::array<char, 4096> bytes;
  const posix::Descriptor file(open(path_of(process, "/cgroup").c_str(), O_RDONLY | O_CLOEXEC));
  std::string_view groups(bytes.data(), std::max<ssize_t>(read(file.get(), bytes.data(), bytes.size()), 0));
  // Below there, the user makes groups at will.
  if (const size_t slice = groups.find(kUserSlice); slice != std::string_view::npos) {
    groups = groups.substr(0, groups.find('.', slice + kUserSlice.size()));
  }
  return std::hash<std::string_view>()(groups);
}

}  // namespace transom::broker
