#include "daemon/service/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"

namespace transom::service {
namespace {

// At one go, so that a flood of connections cannot starve those already open.
constexpr int kAcceptBatch = 16;

bool would_block(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

bool is_unix_stream(const posix::Descriptor& socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
  };
  return option(SO_DOMAIN) == AF_UNIX && option(SO_TYPE) == SOCK_STREAM;
}

}  // namespace

Server::Server(std::unique_ptr<Poller> poller, Handler& handler, UserLimits limits)
    : poller_(std::move(poller)),
      handler_(handler),
      limits_(limits),
      doorbell_(posix::check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
  poller_->watch(doorbell_.get(), POLLIN);
}

void Server::listen(posix::Descriptor listener) {
  posix::check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "fcntl");
  poller_->watch(listener.get(), POLLIN);
  listeners_.push_back(std::move(listener));
}

void Server::step(std::chrono::milliseconds timeout) {
  const std::vector<int> ready = poller_->wait(timeout);
  for (const int listener : std::exchange(resting_listeners_, {})) poller_->watch(listener, POLLIN);
  for (const int descriptor : ready) {
    if (const auto found = connections_.find(descriptor); found != connections_.end()) {
      found->second.response.payload.empty() ? read(found->second) : write(found->second);
    } else if (descriptor == doorbell_.get()) {
      eventfd_t rings = 0;
      eventfd_read(descriptor, &rings);
      poller_->watch(descriptor, POLLIN);
      auto finished = (std::scoped_lock(mutex_), std::exchange(finished_, {}));
      for (auto& [socket, response] : finished) reply(connections_.at(socket), std::move(response));
    } else {
      accept_from(descriptor);
    }
  }
}

void Server::accept_from(int listener) {
  for (int count = 0; count < kAcceptBatch; ++count) {
    posix::Descriptor socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE)) return resting_listeners_.push_back(listener);
    if (!socket) break;
    welcome(std::move(socket));
  }
  poller_->watch(listener, POLLIN);
}

void Server::welcome(posix::Descriptor socket) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
    adopt(std::move(socket), peer.uid, true);
}

// A client may share the socket's open file and change its flags, so every call on it says MSG_DONTWAIT.
void Server::adopt(posix::Descriptor socket, uid_t user, bool may_keep) {
  Connection& connection = connections_[socket.get()];
  connection.socket = std::move(socket);
  connection.user = user;
  connection.may_keep = may_keep;
  if (++usage_[user].connections > limits_.connections) {
    return refuse(connection, abi::Status::kBusy, "too many connections from this user");
  }
  poller_->watch(connection.socket.get(), POLLIN);
}

void Server::read(Connection& connection) {
  Usage& usage = usage_[connection.user];
  if (!connection.in_request && usage.requests >= limits_.requests) {
    abi::Request next;
    if (would_block(recv(connection.socket.get(), &next, sizeof next, MSG_PEEK | MSG_DONTWAIT))) {
      return poller_->watch(connection.socket.get(), POLLIN);
    }
    // A connection that carries others cannot be made again, so it is they that are refused.
    if (next.op != abi::Op::kConnect) {
      return refuse(connection, abi::Status::kBusy, "too many requests from this user at once");
    }
  }
  if (!connection.incoming) connection.incoming = std::make_shared<Incoming>();
  Incoming& incoming = *connection.incoming;
  const std::span header(reinterpret_cast<uint8_t*>(&incoming.request), sizeof incoming.request);
  while (connection.done < header.size() + incoming.payload.size()) {
    const auto rest = connection.done < header.size()
                          ? header.subspan(connection.done)
                          : std::span(incoming.payload).subspan(connection.done - header.size());
    const ssize_t count = posix::receive_some(connection.socket, rest, incoming.descriptor, MSG_DONTWAIT);
    if (would_block(count)) return poller_->watch(connection.socket.get(), POLLIN);
    if (count <= 0)
      return connection.in_request ? refuse(connection, abi::Status::kRefused, "the request is cut short")
                                   : drop(connection);
    if (!std::exchange(connection.in_request, true)) ++usage.requests;
    connection.done += count;
    if (connection.done == header.size() && !admit_payload(connection)) return;
  }
  incoming.user = connection.user;
  if (incoming.request.op != abi::Op::kConnect) {
    return handler_.handle(std::move(connection.incoming), responder(connection));
  }
  if (incoming.descriptor && !is_unix_stream(incoming.descriptor)) {
    return refuse(connection, abi::Status::kRefused, "the descriptor is not a Unix stream socket");
  }
  if (incoming.descriptor) {
    adopt(std::move(incoming.descriptor), connection.user);
  } else if (keep_ && std::exchange(connection.may_keep, false)) {
    keep_(connection.socket);
  }
  connection.incoming.reset();
  end_request(connection);
  poller_->watch(connection.socket.get(), POLLIN);
}

bool Server::admit_payload(Connection& connection) {
  const uint32_t size = connection.incoming->request.payload_size;
  if (size > abi::kMaxRequestPayload) {
    refuse(connection, abi::Status::kRefused, "the request is larger than 1 MiB");
    return false;
  }
  if (usage_[connection.user].buffered_bytes + size > limits_.buffered_bytes) {
    refuse(connection, abi::Status::kBusy, "too many bytes from this user at once");
    return false;
  }
  set_buffered(connection, size);
  connection.incoming->payload.resize(size);
  return true;
}

// The rest of the stream can no longer be framed, so the connection ends with this reply.
void Server::refuse(Connection& connection, abi::Status status, std::string_view cause) {
  connection.closing = true;
  if (!connection.incoming || !connection.incoming->descriptor) {
    return reply(connection, Response::failure(status, cause));
  }
  connection.incoming->user = connection.user;
  handler_.discard(std::move(connection.incoming),
                   [=, respond = responder(connection)] { respond(Response::failure(status, cause)); });
}

Respond Server::responder(const Connection& connection) {
  return [this, socket = connection.socket.get()](Response response) {
    const std::scoped_lock lock(mutex_);
    finished_.emplace_back(socket, std::move(response));
    eventfd_write(doorbell_.get(), 1);
  };
}

void Server::reply(Connection& connection, Response response) {
  const abi::Reply header = {response.status, static_cast<uint32_t>(response.payload.size())};
  const auto bytes = posix::bytes_of(header);
  response.payload.insert(response.payload.begin(), bytes.begin(), bytes.end());
  set_buffered(connection, response.payload.size());
  connection.response = std::move(response);
  connection.done = 0;
  write(connection);
}

void Server::write(Connection& connection) {
  Response& response = connection.response;
  while (connection.done < response.payload.size()) {
    const auto rest = std::span(response.payload).subspan(connection.done);
    const ssize_t count = posix::send_some(connection.socket, rest, response.descriptor.get(), MSG_DONTWAIT);
    if (would_block(count)) return poller_->watch(connection.socket.get(), POLLOUT);
    if (count < 0) return drop(connection);
    response.descriptor = {};
    connection.done += count;
  }
  if (connection.closing) return drop(connection);
  end_request(connection);
  poller_->watch(connection.socket.get(), POLLIN);
}

void Server::set_buffered(Connection& connection, size_t bytes) {
  usage_[connection.user].buffered_bytes += bytes - std::exchange(connection.buffered_bytes, bytes);
}

void Server::end_request(Connection& connection) {
  if (std::exchange(connection.in_request, false)) --usage_[connection.user].requests;
  set_buffered(connection, 0);
  connection.response = {};
  connection.done = 0;
}

void Server::drop(Connection& connection) {
  // Whoever keeps a copy must see it end too.
  if (keep_) shutdown(connection.socket.get(), SHUT_RDWR);
  end_request(connection);
  if (--usage_[connection.user].connections == 0) usage_.erase(connection.user);
  connections_.erase(connection.socket.get());
}

}  // namespace transom::service
