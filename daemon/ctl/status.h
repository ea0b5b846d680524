// What `status` and `metrics` show.
#pragma once

#include <algorithm>

#include "daemon/cache/inventory.h"
#include "daemon/ctl/common.h"

namespace transom::ctl {

struct CachedImage {
  const cache::Holding* holding;
  abi::Variant variant;
  uint64_t size;

  [[nodiscard]] std::string module() const { return describe_module(holding->store, holding->module); }
};

struct Status {
  static constexpr size_t kBiggestShown = 5;

  // It starts no private daemon.
  static Status gather();

  service::Place place;
  bool running = false;
  service::Report report;
  std::vector<cache::Holding> holdings;
  std::vector<CachedImage> images;  // the biggest first
  uint64_t size_limit = 0;

  [[nodiscard]] std::span<const CachedImage> biggest() const {
    return std::span(images).first(std::min(images.size(), kBiggestShown));
  }
  [[nodiscard]] uint64_t image_bytes() const {
    uint64_t total = 0;
    for (const CachedImage& image : images) total += image.size;
    return total;
  }
  [[nodiscard]] const char* event_loop() const { return report.uses_io_uring != 0 ? "io_uring" : "poll"; }
  [[nodiscard]] double hit_rate() const {
    const service::Counters& counters = report.counters;
    const uint64_t requests = std::max<uint64_t>(1, counters.opens + counters.demands);
    return static_cast<double>(counters.open_hits + counters.demand_hits) / static_cast<double>(requests);
  }
};

}  // namespace transom::ctl
