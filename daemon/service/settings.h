// /etc/transom/transom.conf: lines of `key = value`, and comments.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace transom::service {

inline constexpr const char* kSettingsPath = "/etc/transom/transom.conf";

struct Settings {
  uint64_t cache_size = uint64_t{8} << 30;
  uint64_t user_cache_size = uint64_t{2} << 30;
  uint64_t container_cache_size = uint64_t{4} << 30;
  unsigned workers = 0;  // 0: one for each core
  std::vector<std::string> prewarm;
  std::vector<std::string> registries = {};  // HOST[:PORT][/PATH], with no slash at the end

  [[nodiscard]] unsigned worker_count() const;
  // Whether a repository, given with its host, is in one of the registries.
  [[nodiscard]] bool trusts(std::string_view repository) const;
  friend bool operator==(const Settings&, const Settings&) = default;
};

// These throw std::runtime_error; for a file, with "NAME:LINE: " before the cause.
uint64_t parse_size(std::string_view text);
Settings parse_settings(std::string_view text, const std::string& name);
// Only the file at kSettingsPath may be missing.
Settings load_settings(const std::string& path);

// A file that parses to the same settings.
std::string to_text(const Settings& settings);

}  // namespace transom::service
