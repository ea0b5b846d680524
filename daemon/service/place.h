// Where a cache and its daemon are.
#pragma once

#include <string>

#include "daemon/service/messages.h"

namespace transom::service {

struct Place {
  std::string root;  // empty for a cache in memory
  std::string socket;
  bool system = false;
  std::string read_only_view = {};  // see cache::Cache::Options

  static Place private_cache(const std::string& root);
  static Place system_cache();
  // The one that a loader with this environment would use.
  static Place from_environment();

  // Holds the lock, the counters and a private daemon's socket and log.
  [[nodiscard]] std::string daemon_directory() const;
  // As the last daemon left them, or zeros.
  [[nodiscard]] Counters saved_counters() const;
  void save(const Counters& counters) const;
};

}  // namespace transom::service
