// Prometheus's text format.
#include <fmt/core.h>

#include <map>

#include "daemon/cache/build.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/status.h"
#include "loader/abi/version.h"

namespace transom::ctl {
namespace {

// By their labels.
using Samples = std::map<std::string, uint64_t>;

void print_heading(std::string_view name, const char* type, const char* help) {
  fmt::print("# HELP transom_{0} {1}\n# TYPE transom_{0} {2}\n", name, help, type);
}

void print(std::string_view name, const char* help, const Samples& samples) {
  print_heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
  for (const auto& [labels, value] : samples)
    fmt::print("transom_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
}

void print(std::string_view name, const char* help, uint64_t value) { print(name, help, Samples{{"", value}}); }

void print_latencies(const service::Latencies& latencies) {
  constexpr const char* kName = "request_duration_seconds";
  constexpr auto& kBounds = service::Latency::kBoundsInMicroseconds;
  const auto seconds = [](uint64_t microseconds) {
    return fmt::format("{}", static_cast<double>(microseconds) / 1e6);
  };
  print_heading(kName, "histogram", "How long guests waited for the daemon.");
  for (const auto& [kind, latency] : {std::pair{"image", latencies.image},
                                      {"module_code", latencies.module_code},
                                      {"generated_code", latencies.generated_code}}) {
    uint64_t total = 0;
    for (size_t index = 0; index < latency.requests.size(); ++index) {
      total += latency.requests.at(index);
      fmt::print("transom_{}_bucket{{kind=\"{}\",le=\"{}\"}} {}\n", kName, kind,
                 index < kBounds.size() ? seconds(kBounds.at(index)) : "+Inf", total);
    }
    fmt::print("transom_{0}_sum{{kind=\"{1}\"}} {2}\ntransom_{0}_count{{kind=\"{1}\"}} {3}\n", kName, kind,
               seconds(latency.microseconds), total);
  }
}

// Containers come and go, so a store's kind is the label, and not its name.
std::string label_of(cache::Store::Readers readers) {
  constexpr std::array kNames = {"private", "public", "users", "containers"};
  return fmt::format("store=\"{}\"", kNames.at(static_cast<size_t>(readers)));
}

void print_stores(const Status& status) {
  using Readers = cache::Store::Readers;
  Samples bytes = {{label_of(Readers::kOwner), 0}};
  if (status.place.system)
    bytes = {
        {label_of(Readers::kEveryone), 0}, {label_of(Readers::kOneUser), 0}, {label_of(Readers::kNobody), 0}};
  Samples images = bytes;
  for (const cache::Holding& holding : status.holdings) {
    bytes[label_of(holding.store.readers)] += holding.bytes;
    images[label_of(holding.store.readers)] += holding.images.size();
  }
  print("cache_bytes", "What the cache takes on disk.", bytes);
  print("cache_images", "This build's images in the cache.", images);
  print("cache_limit_bytes", "The setting cache_size.", status.size_limit);
}

}  // namespace

int metrics() {
  const Status status = Status::gather();
  const service::Report& report = status.report;
  const service::Counters& counters = report.counters;
  print("build_info", "The version and the translator's build.",
        {{fmt::format(R"(version="{}",build="{}")", kVersion, cache::build_name()), 1}});
  print("daemon_running", "Whether a daemon answers.", status.running ? 1 : 0);
  print("connections", "Open connections to the daemon.", report.connections);
  print("requests_total", "Requests for an image or for code.",
        {{R"(kind="image")", counters.opens}, {R"(kind="code")", counters.demands}});
  print("hits_total", "Requests that found their translation in the cache.",
        {{R"(kind="image")", counters.open_hits}, {R"(kind="code")", counters.demand_hits}});
  print_latencies(report.latencies);
  print("translations_total", "Translations, on demand or in the background.", counters.translations);
  print("translated_functions_total", "Functions in those translations.", counters.functions);
  print("translated_instructions_total", "Guest instructions in those translations.",
        counters.guest_instructions);
  print("hashed_bytes_total", "Bytes of modules that the daemon has hashed.", counters.hashed_bytes);
  print("evictions_total", "Modules that the daemon has removed to make room.", report.evictions);
  print("failures_total", "Requests and background tasks that failed.", counters.failures);
  print("queued_tasks", "Tasks that are waiting or running.",
        {{R"(queue="demand")", report.demand_queue}, {R"(queue="background")", report.background_queue}});
  print_stores(status);
  return 0;
}

}  // namespace transom::ctl
