#include "daemon/service/settings.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <stdexcept>
#include <thread>

#include "daemon/posix/files.h"

namespace transom::service {
namespace {

constexpr unsigned kMaxWorkers = 1024;
constexpr uint64_t kMinCacheSize = 1 << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
constexpr std::string_view kBlanks = " \t\r";

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string quoted(std::string_view text) { return "'" + posix::printable(text.substr(0, 80)) + "'"; }

// A '#' starts a comment unless it is inside a word, as it may be in a path.
std::string_view without_comment(std::string_view line) {
  if (line.starts_with('#')) return {};
  return line.substr(0, std::min(line.find(" #"), line.find("\t#")));
}

std::string_view unquoted(std::string_view value) {
  const bool is_quoted =
      value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

uint64_t parse_cache_size(std::string_view text) {
  const uint64_t size = parse_size(text);
  if (size < kMinCacheSize) throw std::runtime_error(quoted(text) + " is less than 1M; write a unit, as in 8G");
  return size;
}

unsigned parse_workers(std::string_view text) {
  if (text == "auto") return 0;
  unsigned count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1 || count > kMaxWorkers) {
    throw std::runtime_error("workers must be auto or a number from 1 to 1024, not " + quoted(text));
  }
  return count;
}

// A first part that is not plainly a host would be looked up on some default registry.
std::string parse_registry(std::string_view text) {
  std::string_view name = text;
  if (name.ends_with('/')) name.remove_suffix(1);
  const std::string_view host = name.substr(0, name.find('/'));
  const auto is_allowed = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("._-/:[]").find(c) != std::string_view::npos;
  };
  if (!std::ranges::all_of(name, is_allowed) || name.find(':', host.size()) != std::string_view::npos ||
      host.ends_with(':') || (host != "localhost" && host.find_first_of(".:") == std::string_view::npos)) {
    throw std::runtime_error("registry needs one HOST[:PORT][/PATH], with no scheme or tag, not " +
                             quoted(text));
  }
  return std::string(name);
}

void apply(Settings& settings, std::string_view key, std::string_view value) {
  if (key == "cache_size") {
    settings.cache_size = parse_cache_size(value);
  } else if (key == "user_cache_size") {
    settings.user_cache_size = parse_cache_size(value);
  } else if (key == "container_cache_size") {
    settings.container_cache_size = parse_cache_size(value);
  } else if (key == "workers") {
    settings.workers = parse_workers(value);
  } else if (key == "prewarm") {
    if (!value.starts_with('/'))
      throw std::runtime_error("prewarm needs an absolute path, not " + quoted(value));
    settings.prewarm.emplace_back(value);
  } else if (key == "registry") {
    settings.registries.push_back(parse_registry(value));
  } else {
    throw std::runtime_error(
        "unknown key " + quoted(key) +
        "; the keys are cache_size, user_cache_size, container_cache_size, workers, prewarm and registry");
  }
}

}  // namespace

unsigned Settings::worker_count() const {
  return workers != 0 ? workers : std::max(1U, std::thread::hardware_concurrency());
}

bool Settings::trusts(std::string_view repository) const {
  const std::string path = std::string(repository) + "/";
  return std::ranges::any_of(registries, [&](const std::string& name) { return path.starts_with(name + "/"); });
}

uint64_t parse_size(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  std::string unit(trim({end, text.end()}));
  for (char& letter : unit) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  unsigned shift = 0;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const bool matches = unit == prefix || unit == prefix + "B" || (shift != 0 && unit == prefix + "IB");
    if (error == std::errc() && matches && number <= uint64_t{INT64_MAX} >> shift) return number << shift;
    shift += 10;
  }
  throw std::runtime_error(quoted(text) + " is not a size; write a whole number and K, M, G or T, as in 8G");
}

Settings parse_settings(std::string_view text, const std::string& name) {
  if (text.find('\0') != std::string_view::npos) throw std::runtime_error(name + ":1: not UTF-8 text");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Settings settings;
  std::set<std::string_view> seen;
  for (unsigned number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trim(without_comment(text.substr(0, end)));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    if (line.empty()) continue;
    try {
      if (line.find(kNoBreakSpace) != std::string_view::npos)
        throw std::runtime_error("a no-break space; type a plain one");
      const size_t equals = line.find('=');
      if (equals == std::string_view::npos)
        throw std::runtime_error("expected KEY = VALUE, not " + quoted(line));
      const std::string_view key = trim(line.substr(0, equals));
      apply(settings, key, unquoted(trim(line.substr(equals + 1))));
      if (key != "prewarm" && key != "registry" && !seen.insert(key).second)
        throw std::runtime_error(quoted(key) + " is set twice");
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(name + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  return settings;
}

Settings load_settings(const std::string& path) {
  if (path == kSettingsPath && !posix::exists(path)) return {};
  const posix::Buffer text = posix::read_file(path);
  return parse_settings({reinterpret_cast<const char*>(text.bytes().data()), text.bytes().size()}, path);
}

std::string to_text(const Settings& settings) {
  std::string text = "cache_size = " + std::to_string(settings.cache_size) +
                     "\nuser_cache_size = " + std::to_string(settings.user_cache_size) +
                     "\ncontainer_cache_size = " + std::to_string(settings.container_cache_size) +
                     "\nworkers = " + (settings.workers == 0 ? "auto" : std::to_string(settings.workers)) +
                     "\n";
  for (const std::string& path : settings.prewarm) text += "prewarm = " + path + "\n";
  for (const std::string& registry : settings.registries) text += "registry = " + registry + "\n";
  return text;
}

}  // namespace transom::service
