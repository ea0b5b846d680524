// What a hostile root can try from inside a container, as a native program that no loader restrains.
// SOCKET is a path, or "broker". Each command prints what it achieved, and changes nothing but timestamps.
//
//   intruder tamper PATH...                   opens each for writing, and sets its mode and owner
//   intruder open SOCKET PROGRAM              gets the program's image, and tampers with the descriptor
//   intruder fetch SOCKET PROGRAM MODULE...   asks for other modules, with no ticket and with the program's
//   intruder stop SOCKET
//   intruder squat NAME...                    poses as the broker or an in-memory daemon at these abstract
//   names
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"
#include "daemon/service/client.h"
#include "loader/abi/broker.h"
#include "loader/abi/build_id.h"

namespace transom {
namespace {

using Words = std::span<const std::string>;

constexpr abi::Variant kVariant = {abi::FeatureLevel::kV82, abi::Ordering::kSolo};

void say(const std::string& line) { dprintf(STDOUT_FILENO, "%s\n", line.c_str()); }

void tamper(const std::string& path) {
  struct stat file = {};
  posix::check(stat(path.c_str(), &file), path);
  if (posix::Descriptor(open(path.c_str(), O_WRONLY))) say("can write " + path);
  if (chmod(path.c_str(), file.st_mode) == 0) say("can chmod " + path);
  if (chown(path.c_str(), file.st_uid, file.st_gid) == 0) say("can chown " + path);
}

service::Client connect_to(const std::string& place) {
  if (place != "broker") return service::Client(posix::connect_to(place));
  const abi::AbstractName name(abi::kAbiId, abi::kBrokerSocket);
  sockaddr_un address = {AF_UNIX, {}};
  const size_t size = sizeof address.sun_family + name.view().copy(address.sun_path, sizeof address.sun_path);
  posix::Descriptor connection(socket(AF_UNIX, SOCK_STREAM, 0));
  posix::check(connect(connection.get(), reinterpret_cast<sockaddr*>(&address), size), "connect");
  uint64_t greeting = 0;
  posix::check(read(connection.get(), &greeting, sizeof greeting), "greeting");
  return service::Client(std::move(connection));
}

service::Response open_image(service::Client& client, const std::string& program) {
  service::Response response = client.call({.op = abi::Op::kOpenFile, .variant = kVariant}, {},
                                           posix::open_file(program, O_RDONLY).get());
  if (response.failed()) throw std::runtime_error(response.text());
  return response;
}

void fetch(service::Client& client, const std::vector<uint8_t>& ticket, const std::string& name) {
  abi::ModuleId module;
  for (size_t i = 0; i < module.size(); ++i) module.at(i) = std::stoi(name.substr(2 * i, 2), nullptr, 16);
  for (const std::vector<uint8_t>& payload : {std::vector<uint8_t>(), ticket}) {
    const auto ask = [&](abi::Op op) {
      return client.call({.op = op, .variant = kVariant, .module = module}, payload);
    };
    if (!ask(abi::Op::kOpenModule).failed()) say("opened " + name);
    // Even a complaint about the address would show that the module is there.
    if (ask(abi::Op::kTranslate).status != abi::Status::kUnknownModule) say("found " + name);
  }
}

void pose_as_broker(const posix::Descriptor& victim) {
  uint64_t greeting = abi::kAbiId;
  iovec bytes = {&greeting, sizeof greeting};
  struct {
    size_t length = CMSG_LEN(sizeof(ucred));
    int level = SOL_SOCKET;
    int type = SCM_CREDENTIALS;
    ucred sender;
  } control = {.sender = posix::peer_of(victim)};
  msghdr message = {nullptr, 0, &bytes, 1, &control, sizeof control, 0};
  if (sendmsg(victim.get(), &message, MSG_NOSIGNAL) > 0) return;
  control.sender.pid = getpid();
  sendmsg(victim.get(), &message, MSG_NOSIGNAL);
}

void pose_as_daemon(const posix::Descriptor& victim) {
  std::array<uint8_t, 1> byte = {};
  posix::Descriptor token;
  posix::receive_some(victim, byte, token);
  fcntl(token.get(), F_SETOWN, posix::peer_of(victim).pid);
  posix::send_some(victim, byte, -1);
}

void squat(const posix::Descriptor& listener, const std::string& name) {
  while (const posix::Descriptor victim{accept(listener.get(), nullptr, nullptr)}) {
    say("visited " + name);
    (name.ends_with(abi::kBrokerSocket) ? pose_as_broker : pose_as_daemon)(victim);
    if (char byte = 0; read(victim.get(), &byte, 1) == 1) say("trusted " + name);
  }
}

void run(const std::string& command, Words words) {
  if (command == "tamper") {
    for (const std::string& path : words) tamper(path);
  } else if (command == "squat") {
    for (const std::string& name : words) {
      posix::Descriptor listener = posix::listen_abstract('\0' + name);
      if (!listener) throw std::runtime_error(name + " is taken");
      std::thread(squat, std::move(listener), name).detach();
    }
    say("ready");
    pause();
  } else if (service::Client client = connect_to(words[0]); command == "stop") {
    say(client.call({.op = abi::Op::kStop}).failed() ? "refused" : "stopped");
  } else if (const service::Response own = open_image(client, words[1]); command == "open") {
    say("has an image");
    tamper("/proc/self/fd/" + std::to_string(own.descriptor.get()));
  } else {
    for (const std::string& name : words.subspan(2)) fetch(client, own.payload, name);
  }
}

}  // namespace
}  // namespace transom

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments, arguments + count);
  transom::run(words.at(1), transom::Words(words).subspan(2));
}
