#include "tests/service/daemon_fixture.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/cache/cache.h"
#include "daemon/cache/client_file.h"
#include "daemon/elf/elf_file.h"

namespace transom::test {

ActingAs::ActingAs(uid_t user) {
  checked(setegid(user), "setegid");
  checked(seteuid(user), "seteuid");
}

ActingAs::~ActingAs() {
  if (seteuid(0) != 0 || setegid(0) != 0) std::abort();
}

OpenImage OpenImage::of(posix::Descriptor image, const posix::Descriptor& program) {
  OpenImage opened = {
      std::move(image), {}, elf::read<Elf64_Ehdr>(posix::read_start(program, 64).bytes()).e_entry};
  opened.module = elf::read<abi::ImageHeader>(opened.read().bytes()).module;
  return opened;
}

abi::Request OpenImage::demand(uint64_t address, abi::Scope scope) const {
  constexpr uint64_t kBias = 0x5500'0000'0000;
  const struct stat status = posix::status_of(file);
  return {.op = abi::Op::kTranslate,
          .scope = scope,
          .address = kBias + address,
          .base = kBias,
          .image_device = status.st_dev,
          .image_inode = status.st_ino,
          .module = module};
}

bool OpenImage::holds(uint64_t address, abi::Scope scope) const {
  return static_cast<bool>(abi::ImageView(read().bytes().data()).find(address, scope));
}

Daemon::Daemon(Kind kind, const std::string& settings)
    : place(service::Place::private_cache(folder / "cache")) {
  checked(chmod(folder.path().c_str(), 0755), folder.path());
  write_file(folder / "settings", settings);
  if (kind != Kind::kPrivate) {
    place = {place.root, place.root + "/socket", true, kind == Kind::kSystem ? folder / "view" : ""};
    posix::make_directories(folder / "view", 0755);
    posix::make_directories(place.root, 0755);
    checked(chown(place.root.c_str(), kServiceUser, kServiceUser), place.root);
    // The build's own folders may be closed to that user.
    write_file(folder / "transomd", read_file(runfile("daemon/transomd")), 0755);
  }
  start();
}

Daemon::~Daemon() {
  try {
    stop();
  } catch (const std::exception&) {
    return;  // its folder is about to go, and then it exits
  }
}

void Daemon::start() const {
  Command command = {
      {runfile("daemon/transomd"), "--cache-dir", place.root, "--config", folder / "settings", "--detach"}};
  if (place.system) {
    const std::string user = std::to_string(kServiceUser);
    command.arguments.insert(command.arguments.end(), {"--system", "--socket", place.socket});
    command.arguments.front() = folder / "transomd";
    command.arguments.insert(command.arguments.begin(),
                             {"/usr/bin/setpriv", "--reuid", user, "--regid", user, "--clear-groups",
                              "--inh-caps=+lease", "--ambient-caps=+lease"});
  }
  if (!place.read_only_view.empty()) {
    command.arguments.insert(command.arguments.end(), {"--read-only-view", place.read_only_view});
    command.arguments.insert(command.arguments.begin(), {"/usr/bin/unshare", "--mount", "/bin/sh", "-c",
                                                         R"(mount -o bind,ro "$0" "$1" && shift && exec "$@")",
                                                         place.root, place.read_only_view});
  }
  const Outcome outcome = run_natively(command);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
}

void Daemon::stop() const {
  try {
    if (auto client = service::Client::connect(place))
      throw std::runtime_error(client->call({.op = abi::Op::kStop}).text());
  } catch (const service::Disconnected&) {
    return;
  }
}

service::Response Daemon::call(const abi::Request& request, std::span<const uint8_t> payload,
                               int descriptor) const {
  return service::Client::connect(place).value().call(request, payload, descriptor);
}

OpenImage Daemon::open(const std::string& path) const {
  const posix::Descriptor file = posix::open_file(path, O_RDONLY);
  service::Response response = call({.op = abi::Op::kOpenFile}, {}, file.get());
  if (response.status != abi::Status::kImage) throw std::runtime_error(response.text());
  return OpenImage::of(std::move(response.descriptor), file);
}

service::Counters Daemon::counters() const {
  return elf::read<service::Report>(call({.op = abi::Op::kStatus}).payload).counters;
}

bool Daemon::has_memo(const std::string& path) const {
  const abi::FileIdentity identity = cache::identify(posix::open_file(path, O_RDONLY));
  return std::ranges::any_of(
      cache::Cache({place.root, place.system}).stores_for(geteuid()), [&](const cache::Store& store) {
        return static_cast<bool>(posix::Descriptor(::open(store.memo_path(identity, {}).c_str(), O_RDONLY)));
      });
}

Command Daemon::control_command(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), runfile("daemon/ctl/transomctl"));
  return {arguments, {"TRANSOM_CACHE_DIR=" + place.root, "TRANSOM_DAEMON=" + runfile("daemon/transomd")}};
}

std::string Daemon::install(const std::string& guest, const std::string& name, mode_t mode) const {
  const std::string path = folder / name;
  posix::make_directories(posix::parent_of(path), 0755);
  write_file(path, read_file(guest_path(guest)), mode);
  return path;
}

}  // namespace transom::test
