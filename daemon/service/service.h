// What the daemon does with each request: checks it, and gives it to whoever answers it.
#pragma once

#include <atomic>

#include "daemon/service/container_access.h"
#include "daemon/service/demand_pool.h"
#include "daemon/service/generated_code.h"
#include "daemon/service/library.h"
#include "daemon/service/place.h"
#include "daemon/service/server.h"
#include "daemon/service/settings.h"

namespace transom::service {

class Service final : private Server::Handler {
 public:
  Service(const Place& place, const Settings& settings, std::function<bool()> is_writer);

  Server& server() { return server_; }
  // One turn of the event loop, which waits a second at most.
  void step();
  // Ends background work and saves the counters. The process should then exit, without waiting for demands.
  void finish();

  [[nodiscard]] bool was_told_to_stop() const { return told_to_stop_; }
  // How long there has been no connection and no work.
  [[nodiscard]] Clock::duration idle_time() const { return Clock::now() - last_busy_; }

 private:
  void handle(std::shared_ptr<Incoming> incoming, Respond respond) override;
  void discard(std::shared_ptr<Incoming> incoming, std::function<void()> done) override;
  bool handle_control(const Incoming& incoming, const Respond& respond);
  void serve(Incoming& incoming, const Respond& respond);
  Response answer(const Incoming& incoming);
  std::unique_ptr<IoQueue> choose_io_queue();
  // Null for a request that no guest waits for.
  Latency* latency_of(abi::Op op);

  const Place place_;
  Counters counters_;
  Latencies latencies_;
  bool uses_io_uring_ = false;
  bool told_to_stop_ = false;
  Clock::time_point last_busy_ = Clock::now();
  cache::Cache cache_;
  GeneratedCode generated_code_;
  Library library_;
  ContainerAccess containers_;
  Server server_;
  // Last, so that their threads end before what they use.
  Background background_;
  DemandPool demands_;
};

}  // namespace transom::service
