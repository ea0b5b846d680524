#include "daemon/ctl/status.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "daemon/cache/build.h"
#include "daemon/cache/inventory.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/posix/files.h"
#include "daemon/service/client.h"

namespace transom::ctl {
namespace {

void print_text(const Status& status) {
  const service::Report& report = status.report;
  const service::Counters& counters = report.counters;
  fmt::print("Cache         {} ({})\n", posix::printable(status.place.root),
             status.place.system ? "system" : "private");
  if (status.running) {
    fmt::print("Daemon        running on {}, with {} connections\n", status.event_loop(), report.connections);
    fmt::print("Queue         {} demands, {} background tasks\n", report.demand_queue, report.background_queue);
  } else {
    fmt::print("Daemon        not running\n");
  }
  fmt::print("Images        {}, of {}\n", status.images.size(), describe_size(status.image_bytes()));
  fmt::print("Size          {} of {}\n", describe_size(total_bytes(status.holdings)),
             describe_size(status.size_limit));
  fmt::print("Translations  {}, of {} functions and {} instructions; {} failures\n", counters.translations,
             counters.functions, counters.guest_instructions, counters.failures);
  fmt::print("Hit rate      {:.0f}% of {} requests (a warm launch makes none)\n", 100 * status.hit_rate(),
             counters.opens + counters.demands);
  if (!status.images.empty()) fmt::print("Biggest images\n");
  for (const CachedImage& image : status.biggest()) {
    fmt::print("  {:>10}  {:<14}  {}\n", describe_size(image.size), describe(image.variant),
               posix::printable(image.module()));
  }
}

void print_json(const Status& status) {
  using Json = nlohmann::ordered_json;
  const service::Report& report = status.report;
  const service::Counters& counters = report.counters;
  Json biggest = Json::array();
  for (const CachedImage& image : status.biggest()) {
    biggest.push_back(
        {{"module", image.module()}, {"variant", describe(image.variant)}, {"bytes", image.size}});
  }
  const Json all = {{"cache", status.place.root},
                    {"system", status.place.system},
                    {"build", cache::build_name()},
                    {"running", status.running},
                    {"event_loop", status.running ? Json(status.event_loop()) : Json()},
                    {"connections", report.connections},
                    {"demand_queue", report.demand_queue},
                    {"background_queue", report.background_queue},
                    {"images", status.images.size()},
                    {"image_bytes", status.image_bytes()},
                    {"bytes", total_bytes(status.holdings)},
                    {"byte_limit", status.size_limit},
                    {"translations", counters.translations},
                    {"functions", counters.functions},
                    {"guest_instructions", counters.guest_instructions},
                    {"hashed_bytes", counters.hashed_bytes},
                    {"failures", counters.failures},
                    {"requests", counters.opens + counters.demands},
                    {"hit_rate", status.hit_rate()},
                    {"biggest", biggest}};
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

Status Status::gather() {
  Status status;
  status.place = service::Place::from_environment();
  status.size_limit = cache_options(status.place).size_limit;
  status.report.counters = status.place.saved_counters();
  if (auto client = service::Client::connect(status.place)) {
    status.report = service::Report::in(client->call({.op = abi::Op::kStatus}));
    status.running = true;
  }
  status.holdings = cache::list_holdings(cache::list_stores(status.place.root, status.place.system));
  for (const cache::Holding& holding : status.holdings) {
    for (const auto& image : holding.images) status.images.push_back({&holding, image.variant, image.size});
  }
  std::ranges::sort(status.images, std::greater(), &CachedImage::size);
  return status;
}

int status(bool json) {
  (json ? print_json : print_text)(Status::gather());
  return 0;
}

}  // namespace transom::ctl
