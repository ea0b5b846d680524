#include "daemon/service/client.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"

namespace transom::service {
namespace {

bool is_stopped(pid_t process) {
  const posix::Descriptor file(
      open(("/proc/" + std::to_string(process) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return false;
  std::array<char, 128> start = {};
  const std::string_view line(start.data(), std::max<ssize_t>(0, read(file.get(), start.data(), start.size())));
  // The state follows the name, which is in brackets.
  return line.substr(line.rfind(')') + 1).starts_with(" T");
}

Unresponsive stuck(pid_t daemon, const std::string& symptom, std::chrono::milliseconds period) {
  // Behind systemd's socket the peer is process 1, and from a container it is 0.
  const std::string remedy =
      daemon > 1 ? "kill -KILL " + std::to_string(daemon) : "sudo systemctl restart transomd";
  return Unresponsive("the daemon has " + symptom + " for " + std::to_string(period.count() / 1000) +
                      " seconds; end it with `" + remedy + "`");
}

}  // namespace

std::optional<Client> Client::connect(const Place& place) {
  posix::Descriptor socket;
  try {
    socket = posix::connect_to(place.socket);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) throw;
    throw Unresponsive("the daemon at " + place.socket + " accepts no connections; it is stopped or stuck");
  }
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
  if (request.op == abi::Op::kWait || request.op == abi::Op::kPrewarm) {
    Client monitor = open_another();
    send_request(request, payload, descriptor);
    await_work(monitor);
  } else {
    send_request(request, payload, descriptor);
  }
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

pid_t Client::daemon_pid() const { return daemon_ ? *daemon_ : posix::peer_of(socket_).pid; }

void Client::send_request(abi::Request request, std::span<const uint8_t> payload, int descriptor) {
  request.abi = cache::abi_id();
  request.payload_size = payload.size();
  send(posix::bytes_of(request), descriptor);
  send(payload, -1);
}

// Not by the socket's name, which by now may be gone or another daemon's.
Client Client::open_another() {
  std::array<int, 2> ends = {};
  posix::check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  Client other(posix::Descriptor{ends[0]}, patience_);
  other.daemon_ = daemon_pid();
  send_request({.op = abi::Op::kConnect}, {}, posix::Descriptor(ends[1]).get());
  return other;
}

void Client::await_work(Client& monitor) {
  uint64_t progress = 0;
  for (unsigned idle_intervals = 0; !becomes_ready(POLLIN);) {
    monitor.send_request({.op = abi::Op::kStatus}, {}, -1);
    const uint64_t before = std::exchange(progress, Report::in(monitor.receive()).progress);
    idle_intervals = progress == before ? idle_intervals + 1 : 0;
    if (idle_intervals == patience_.for_progress)
      throw stuck(daemon_pid(), "made no progress", patience_.interval * idle_intervals);
  }
}

void Client::await_ready(int16_t events) const {
  for (unsigned intervals = 1; !becomes_ready(events); ++intervals) {
    if (is_stopped(daemon_pid())) {
      throw Unresponsive("the daemon is stopped by a signal; resume it with `kill -CONT " +
                         std::to_string(daemon_pid()) + "`");
    }
    if (intervals == patience_.for_answer)
      throw stuck(daemon_pid(), "not answered", patience_.interval * intervals);
  }
}

bool Client::becomes_ready(int16_t events) const {
  pollfd wanted = {socket_.get(), events, 0};
  return poll(&wanted, 1, static_cast<int>(patience_.interval.count())) > 0;
}

// A daemon that refuses a request may hang up before it has all been sent. Its reply still says why.
void Client::send(std::span<const uint8_t> bytes, int descriptor) {
  while (!bytes.empty()) {
    await_ready(POLLOUT);
    const ssize_t count = posix::send_some(socket_, bytes, std::exchange(descriptor, -1), MSG_DONTWAIT);
    if (count < 0) return;
    bytes = bytes.subspan(count);
  }
}

void Client::fill(std::span<uint8_t> bytes, posix::Descriptor& received) {
  while (!bytes.empty()) {
    await_ready(POLLIN);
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
