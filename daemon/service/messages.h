// Replies as the daemon and transomctl hold them. loader/abi/protocol.h says how they travel.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/posix/descriptor.h"
#include "loader/abi/protocol.h"

namespace transom::service {

struct Response {
  abi::Status status = abi::Status::kDone;
  std::vector<uint8_t> payload = {};
  posix::Descriptor descriptor = {};

  static Response failure(abi::Status status, std::string_view cause) {
    cause = cause.substr(0, abi::kMaxFailureText);
    return {status, {cause.begin(), cause.end()}};
  }
  [[nodiscard]] bool failed() const { return status >= abi::Status::kBusy; }
  [[nodiscard]] std::string text() const { return {payload.begin(), payload.end()}; }
};

// Totals over the life of a cache. A warm launch never reaches the daemon, so it is in none of them.
struct Counters {
  uint64_t opens = 0;         // requests for an image
  uint64_t open_hits = 0;     // those that found translations in it
  uint64_t demands = 0;       // requests for code
  uint64_t demand_hits = 0;   // those that needed no translation
  uint64_t translations = 0;  // units made, on demand or in the background
  uint64_t functions = 0;
  uint64_t guest_instructions = 0;
  uint64_t failures = 0;
  uint64_t hashed_bytes = 0;  // of clients' files and the cache's copies
};

inline void count(uint64_t& counter, uint64_t amount = 1) {
  std::atomic_ref(counter).fetch_add(amount, std::memory_order_relaxed);
}

// How long one kind of request has taken, from its arrival to its answer.
struct Latency {
  static constexpr std::array<uint64_t, 10> kBoundsInMicroseconds = {
      100, 300, 1'000, 3'000, 10'000, 30'000, 100'000, 300'000, 1'000'000, 3'000'000};

  // By the first bound that is not exceeded.
  std::array<uint64_t, kBoundsInMicroseconds.size() + 1> requests = {};
  uint64_t microseconds = 0;

  void record(uint64_t taken) {
    count(requests.at(std::ranges::lower_bound(kBoundsInMicroseconds, taken) - kBoundsInMicroseconds.begin()));
    count(microseconds, taken);
  }
};

struct Latencies {
  Latency image;
  Latency module_code;
  Latency generated_code;
};

// The payload of the reply to Op::kStatus.
struct Report {
  Counters counters;
  uint64_t uses_io_uring = 0;
  uint64_t connections = 0;
  uint64_t demand_queue = 0;
  uint64_t background_queue = 0;
  uint64_t progress = 0;  // Background::progress()
  // Since this daemon started.
  uint64_t evictions = 0;
  Latencies latencies = {};

  // An older daemon's report is shorter.
  static Report in(const Response& response) {
    if (response.failed()) throw std::runtime_error(response.text());
    Report report;
    std::copy_n(response.payload.begin(), std::min(response.payload.size(), sizeof report),
                reinterpret_cast<uint8_t*>(&report));
    return report;
  }
};

// Op::kPrewarm is kOpenFile, answered once the whole module is compiled. This in `address` makes it idle work.
inline constexpr uint64_t kPrewarmWhenIdle = 1;
// Its reply has one byte, which is this if there was nothing to do, and then the ModuleId.
inline constexpr uint8_t kAlreadyCurrent = 0;

}  // namespace transom::service
