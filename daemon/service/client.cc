#include "daemon/service/client.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"

namespace transom::service {
namespace {

ucred peer_of(const posix::Descriptor& socket) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  posix::check(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "getsockopt");
  return peer;
}

}  // namespace

std::optional<Client> Client::connect(const Place& place) {
  posix::Descriptor socket = posix::connect_to(place.socket);
  if (!socket) return std::nullopt;
  return Client(std::move(socket));
}

Client Client::connect_or_start(const Place& place, const std::string& daemon) {
  auto client = connect(place);
  if (!client && !place.system && run_program({daemon, "--cache-dir", place.root, "--detach"}) == 0) {
    client = connect(place);
  }
  if (!client) throw std::runtime_error("no daemon answers at " + place.socket);
  return std::move(*client);
}

Response Client::call(abi::Request request, std::span<const uint8_t> payload, int descriptor) {
  request.abi = cache::abi_id();
  request.payload_size = payload.size();
  send(posix::bytes_of(request), descriptor);
  send(payload, -1);
  return receive();
}

Response Client::receive() {
  abi::Reply reply;
  Response response;
  fill({reinterpret_cast<uint8_t*>(&reply), sizeof reply}, response.descriptor);
  response.status = reply.status;
  response.payload.resize(reply.payload_size);
  fill(response.payload, response.descriptor);
  return response;
}

void Client::await_close() {
  uint8_t byte = 0;
  while (read(socket_.get(), &byte, 1) > 0) continue;
}

pid_t Client::daemon_pid() const { return peer_of(socket_).pid; }

// A daemon that refuses a request may hang up before it has all been sent. Its reply still says why.
void Client::send(std::span<const uint8_t> bytes, int descriptor) {
  while (!bytes.empty()) {
    const ssize_t count = posix::send_some(socket_, bytes, std::exchange(descriptor, -1));
    if (count < 0) return;
    bytes = bytes.subspan(count);
  }
}

void Client::fill(std::span<uint8_t> bytes, posix::Descriptor& received) {
  while (!bytes.empty()) {
    const ssize_t count = posix::receive_some(socket_, bytes, received);
    if (count <= 0) throw Disconnected();
    bytes = bytes.subspan(count);
  }
}

int run_program(const std::vector<std::string>& arguments, int file, int file_number) {
  std::vector<char*> words;
  for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (file >= 0) posix_spawn_file_actions_adddup2(&actions, file, file_number);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + arguments[0]);
  int status = 0;
  posix::check(waitpid(child, &status, 0), "waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace transom::service
