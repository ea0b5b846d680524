// The event loop: accepts connections, frames requests, sends replies, and holds each party to the limits.
//
// A connection is reading, with the handler, or writing, and never blocks. Everything here runs on the loop's
// thread, except a Respond, which any thread may call, once.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "daemon/cache/party.h"
#include "daemon/posix/socket.h"
#include "daemon/service/io_queue.h"
#include "daemon/service/messages.h"

namespace transom::service {

struct Incoming {
  cache::Party party = 0;
  abi::Request request;
  std::vector<uint8_t> payload;
  posix::Descriptor descriptor;
  uid_t account = 0;  // the host's number for the user who connected, in a container too
};

using Respond = std::function<void(Response)>;

struct UserLimits {
  size_t connections = 4096;
  size_t requests = 1024;               // being read, queued or answered
  size_t buffered_bytes = 64ULL << 20;  // in those requests and their replies
};

class Server {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void handle(std::shared_ptr<Incoming> incoming, Respond respond) = 0;
    // Closing a client's file can block on its file system, so the loop leaves that to the handler too.
    virtual void discard(std::shared_ptr<Incoming> incoming, std::function<void()> done) = 0;
  };

  Server(std::unique_ptr<IoQueue> queue, Handler& handler, UserLimits limits = {});

  void listen(posix::Descriptor listener);
  // Takes on a connection that a listener gave, to this daemon or to an earlier one.
  void welcome(posix::Descriptor socket);
  // Takes on a container's connection. Any thread may call it.
  void admit(posix::Descriptor socket, cache::Party party);
  // Has `keep` called with each user's lasting connection, which its client may be unable to make again.
  void on_carrier(std::function<void(const posix::Descriptor&)> keep) { keep_ = std::move(keep); }
  // Serves what is ready, or becomes so within `timeout`.
  void step(std::chrono::milliseconds timeout);
  [[nodiscard]] size_t connections() const { return connections_.size(); }

 private:
  struct Usage {
    size_t connections = 0;
    size_t requests = 0;
    size_t buffered_bytes = 0;
  };

  struct Connection {
    posix::Descriptor socket;
    cache::Party party = 0;
    uid_t account = 0;
    std::shared_ptr<Incoming> incoming;     // while reading
    Response response;                      // while writing, when its payload starts with the Reply
    size_t done = 0;                        // bytes of either
    std::optional<posix::Message> message;  // the part of it that the queue is moving
    bool in_request = false;
    size_t buffered_bytes = 0;
    bool closing = false;
  };

  void answer_doorbell();
  void accepted(int listener, int result);
  void adopt(posix::Descriptor socket, cache::Party party, uid_t account);
  void adopt_passed(const Connection& carrier, Incoming& incoming);
  void read(Connection& connection);
  void received(Connection& connection, int count);
  void dispatch(Connection& connection);
  bool admit_payload(Connection& connection);
  void refuse(Connection& connection, abi::Status status, std::string_view cause);
  Respond responder(const Connection& connection);
  void reply(Connection& connection, Response response);
  void write(Connection& connection);
  void sent(Connection& connection, int count);
  void set_buffered(Connection& connection, size_t bytes);
  void end_request(Connection& connection);
  void drop(Connection& connection);

  Handler& handler_;
  UserLimits limits_;
  std::function<void(const posix::Descriptor&)> keep_;
  std::vector<posix::Descriptor> listeners_;
  std::vector<int> resting_listeners_;  // for one step, after a failure such as want of descriptors
  std::unordered_map<int, Connection> connections_;
  std::unordered_map<cache::Party, Usage> usage_;

  posix::Descriptor doorbell_;
  std::mutex mutex_;  // for the next two
  std::vector<std::pair<int, Response>> finished_;
  std::vector<std::pair<posix::Descriptor, cache::Party>> admitted_;

  // Last, so that its operations end before what they use.
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace transom::service
