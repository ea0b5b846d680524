#include "tests/fleet/fixtures.h"

namespace transom::test {
namespace {

std::string checked_metrics(const Daemon& daemon) {
  const std::string metrics = output_of(daemon.control({"metrics"}));
  output_of(run_natively(
      {.arguments = {runfile("external/servers/promtool"), "check", "metrics"}, .input = metrics}));
  return metrics;
}

double sample(const std::string& metrics, const std::string& name) {
  const std::string start = "\ntransom_" + name + " ";
  REQUIRE_MESSAGE(metrics.find(start) != std::string::npos, name);
  return std::stod(metrics.substr(metrics.find(start) + start.size()));
}

TEST_CASE("metrics pass promtool, and count what the daemon did") {
  const Daemon daemon;
  const OpenImage image = daemon.open(guest_path("tiny1"));
  for (int times = 0; times < 2; ++times) REQUIRE(!daemon.call(image.demand(image.entry)).failed());
  const std::string metrics = checked_metrics(daemon);
  CHECK(sample(metrics, "daemon_running") == 1);
  CHECK(sample(metrics, R"(requests_total{kind="image"})") == 1);
  CHECK(sample(metrics, R"(requests_total{kind="code"})") == 2);
  CHECK(sample(metrics, R"(hits_total{kind="code"})") == 1);
  CHECK(sample(metrics, R"(request_duration_seconds_bucket{kind="module_code",le="+Inf"})") == 2);
  CHECK(sample(metrics, R"(request_duration_seconds_sum{kind="image"})") > 0);
  CHECK(sample(metrics, R"(cache_images{store="private"})") == 1);
  CHECK(sample(metrics, R"(cache_bytes{store="private"})") > 0);
  CHECK(sample(metrics, "evictions_total") == 0);
  daemon.stop();
  const std::string stopped = checked_metrics(daemon);
  CHECK(sample(stopped, "daemon_running") == 0);
  CHECK(sample(stopped, R"(requests_total{kind="code"})") == 2);
}

TEST_CASE("metrics count evictions") {
  constexpr int kModules = 6;
  const Daemon daemon(Daemon::Kind::kPrivate, "cache_size = 1M");
  for (int number = 0; number < kModules; ++number) {
    const std::string path = daemon.folder / std::to_string(number);
    write_file(path, module_marked(std::string(300'000 + number, 'x')));
    std::ignore = daemon.open(path);
  }
  const size_t left = origins_in(daemon.place.root).size();
  REQUIRE(left < kModules);
  CHECK(sample(checked_metrics(daemon), "evictions_total") == kModules - left);
}

}  // namespace
}  // namespace transom::test
