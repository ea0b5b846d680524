#include "daemon/service/server.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/posix/files.h"

namespace transom::service {
namespace {

using Operation = IoQueue::Operation;

bool is_unix_stream(const posix::Descriptor& socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
  };
  return option(SO_DOMAIN) == AF_UNIX && option(SO_TYPE) == SOCK_STREAM;
}

bool passes_connection(const abi::Request& request) {
  return request.op == abi::Op::kConnect || request.op == abi::Op::kAdmit;
}

}  // namespace

Server::Server(std::unique_ptr<IoQueue> queue, Handler& handler, UserLimits limits)
    : handler_(handler),
      limits_(limits),
      doorbell_(posix::check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      queue_(std::move(queue)) {
  queue_->start({Operation::kAwaitInput, doorbell_.get()});
}

void Server::listen(posix::Descriptor listener) {
  posix::check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "fcntl");
  queue_->start({Operation::kAccept, listener.get()});
  listeners_.push_back(std::move(listener));
}

void Server::step(std::chrono::milliseconds timeout) {
  const std::vector<IoQueue::Completion> completions = queue_->wait(timeout);
  for (const int listener : std::exchange(resting_listeners_, {}))
    queue_->start({Operation::kAccept, listener});
  for (const auto [descriptor, result] : completions) {
    if (const auto found = connections_.find(descriptor); found != connections_.end()) {
      found->second.response.payload.empty() ? received(found->second, result) : sent(found->second, result);
    } else if (descriptor == doorbell_.get()) {
      answer_doorbell();
    } else {
      accepted(descriptor, result);
    }
  }
}

void Server::answer_doorbell() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  queue_->start({Operation::kAwaitInput, doorbell_.get()});
  auto finished = (std::scoped_lock(mutex_), std::exchange(finished_, {}));
  for (auto& [socket, response] : finished) reply(connections_.at(socket), std::move(response));
  auto admitted = (std::scoped_lock(mutex_), std::exchange(admitted_, {}));
  for (auto& [socket, party] : admitted) {
    const uid_t account = posix::peer_of(socket).uid;
    adopt(std::move(socket), party, account);
  }
}

void Server::accepted(int listener, int result) {
  if (result < 0) return resting_listeners_.push_back(listener);
  welcome(posix::Descriptor(result));
  queue_->start({Operation::kAccept, listener});
}

void Server::welcome(posix::Descriptor socket) {
  const uid_t user = posix::peer_of(socket).uid;
  if (user != -1U) adopt(std::move(socket), user, user);
}

void Server::admit(posix::Descriptor socket, cache::Party party) {
  const std::scoped_lock lock(mutex_);
  admitted_.emplace_back(std::move(socket), party);
  eventfd_write(doorbell_.get(), 1);
}

void Server::adopt_passed(const Connection& carrier, Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const uid_t peer = posix::peer_of(incoming.descriptor).uid;
  if (request.op == abi::Op::kAdmit) {
    return adopt(std::move(incoming.descriptor), cache::container_party(request.address), peer);
  }
  // A later daemon would take it for the connection of the user that the kernel names.
  if (keep_ && request.address == abi::kLasting && peer == carrier.party) keep_(incoming.descriptor);
  adopt(std::move(incoming.descriptor), carrier.party, carrier.account);
}

void Server::adopt(posix::Descriptor socket, cache::Party party, uid_t account) {
  Connection& connection = connections_[socket.get()];
  connection.socket = std::move(socket);
  connection.party = party;
  connection.account = account;
  if (++usage_[party].connections > limits_.connections) {
    return refuse(connection, abi::Status::kBusy, "too many connections from this user");
  }
  read(connection);
}

void Server::read(Connection& connection) {
  if (!connection.incoming) connection.incoming = std::make_shared<Incoming>();
  Incoming& incoming = *connection.incoming;
  const std::span header(reinterpret_cast<uint8_t*>(&incoming.request), sizeof incoming.request);
  const auto rest = connection.done < header.size()
                        ? header.subspan(connection.done)
                        : std::span(incoming.payload).subspan(connection.done - header.size());
  connection.message.emplace(rest, incoming.descriptor);
  queue_->start({Operation::kReceive, connection.socket.get(), connection.message->header()});
}

void Server::received(Connection& connection, int count) {
  if (count <= 0) {
    return connection.in_request ? refuse(connection, abi::Status::kRefused, "the request is cut short")
                                 : drop(connection);
  }
  Incoming& incoming = *connection.incoming;
  connection.message->take_descriptor(incoming.descriptor);
  if (!connection.in_request) {
    Usage& usage = usage_[connection.party];
    // A connection that carries others cannot be made again, so it is they that are refused.
    if (usage.requests >= limits_.requests && !passes_connection(incoming.request)) {
      return refuse(connection, abi::Status::kBusy, "too many requests from this user at once");
    }
    connection.in_request = true;
    ++usage.requests;
  }
  connection.done += count;
  if (connection.done == sizeof incoming.request && !admit_payload(connection)) return;
  connection.done < sizeof incoming.request + incoming.payload.size() ? read(connection) : dispatch(connection);
}

void Server::dispatch(Connection& connection) {
  Incoming& incoming = *connection.incoming;
  incoming.party = connection.party;
  incoming.account = connection.account;
  if (!passes_connection(incoming.request)) {
    return handler_.handle(std::move(connection.incoming), responder(connection));
  }
  if (incoming.request.op == abi::Op::kAdmit && connection.party != 0) {
    return refuse(connection, abi::Status::kRefused, "only root may admit a container");
  }
  if (!is_unix_stream(incoming.descriptor)) {
    return refuse(connection, abi::Status::kRefused, "the descriptor is not a Unix stream socket");
  }
  adopt_passed(connection, incoming);
  connection.incoming.reset();
  end_request(connection);
  read(connection);
}

bool Server::admit_payload(Connection& connection) {
  const uint32_t size = connection.incoming->request.payload_size;
  if (size > abi::kMaxRequestPayload) {
    refuse(connection, abi::Status::kRefused, "the request is larger than 1 MiB");
    return false;
  }
  if (usage_[connection.party].buffered_bytes + size > limits_.buffered_bytes) {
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
  connection.incoming->party = connection.party;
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
  const Response& response = connection.response;
  connection.message.emplace(std::span(response.payload).subspan(connection.done), response.descriptor.get());
  queue_->start({Operation::kSend, connection.socket.get(), connection.message->header()});
}

void Server::sent(Connection& connection, int count) {
  if (count < 0) return drop(connection);
  connection.response.descriptor = {};
  connection.done += count;
  if (connection.done < connection.response.payload.size()) return write(connection);
  if (connection.closing) return drop(connection);
  end_request(connection);
  read(connection);
}

void Server::set_buffered(Connection& connection, size_t bytes) {
  usage_[connection.party].buffered_bytes += bytes - std::exchange(connection.buffered_bytes, bytes);
}

void Server::end_request(Connection& connection) {
  if (std::exchange(connection.in_request, false)) --usage_[connection.party].requests;
  set_buffered(connection, 0);
  connection.response = {};
  connection.done = 0;
}

void Server::drop(Connection& connection) {
  // Whoever keeps a copy must see it end too.
  if (keep_) shutdown(connection.socket.get(), SHUT_RDWR);
  end_request(connection);
  if (--usage_[connection.party].connections == 0) usage_.erase(connection.party);
  connections_.erase(connection.socket.get());
}

}  // namespace transom::service
