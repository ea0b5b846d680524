// transomd. It parses its few options with getopt, since every cold launch waits for it to start.
#include <getopt.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <exception>
#include <optional>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"
#include "daemon/service/startup.h"
#include "loader/abi/version.h"

namespace {

namespace service = transom::service;

constexpr const char* kHelp = R"(Usage: transomd [OPTION...]
Translate x86-64 code for Transom's loaders and keep it in a cache.
systemd or the loader starts it when it is needed.

  --cache-dir DIR    serve the private cache in DIR (default: the one that the loader would use)
  --detach           return once the socket is ready, and serve in the background
  --idle-exit SECS   exit after this long with nothing to do; 0 for never (default: 60 if detached)
  --system           serve every user, from /var/cache/transom unless --cache-dir is given
  --socket PATH      with --system, listen here instead of at /run/transom/socket
  --read-only-view DIR
                     with --system, hand out images through DIR, a read-only mount of the cache, not as copies
  --in-memory        serve the loader that runs this, and write no file
  --config FILE      read the settings from FILE instead of /etc/transom/transom.conf
  --check-config     print the settings, or what is wrong with them, and exit
  --help, --version

Examples:
  transomd --cache-dir /tmp/cache     watch a private daemon's messages
  transomd --check-config             check the settings before a restart
)";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::chrono::seconds parse_seconds(std::string_view text) {
  uint32_t seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end()) throw UsageError("--idle-exit needs a number of seconds");
  return std::chrono::seconds(seconds);
}

int run(int count, char** arguments) {
  static constexpr std::array<option, 12> kOptions = {{{"cache-dir", required_argument, nullptr, 'c'},
                                                       {"detach", no_argument, nullptr, 'd'},
                                                       {"idle-exit", required_argument, nullptr, 'i'},
                                                       {"system", no_argument, nullptr, 's'},
                                                       {"socket", required_argument, nullptr, 'S'},
                                                       {"read-only-view", required_argument, nullptr, 'r'},
                                                       {"in-memory", no_argument, nullptr, 'm'},
                                                       {"config", required_argument, nullptr, 'f'},
                                                       {"check-config", no_argument, nullptr, 'k'},
                                                       {"help", no_argument, nullptr, 'h'},
                                                       {"version", no_argument, nullptr, 'V'},
                                                       {}}};
  service::StartOptions options;
  std::optional<std::chrono::seconds> idle_limit;
  std::string root;
  std::string socket;
  std::string view;
  std::string settings_path = service::kSettingsPath;
  bool system = false;
  bool check = false;
  bool in_memory = false;
  for (int letter = 0; (letter = getopt_long(count, arguments, "h", kOptions.data(), nullptr)) != -1;) {
    switch (letter) {
      case 'c': root = optarg; break;
      case 'd': options.detach = true; break;
      case 'i': idle_limit = parse_seconds(optarg); break;
      case 's': system = true; break;
      case 'S': socket = optarg; break;
      case 'r': view = optarg; break;
      case 'm': in_memory = true; break;
      case 'f': settings_path = optarg; break;
      case 'k': check = true; break;
      case 'h': std::fputs(kHelp, stdout); return 0;
      case 'V':
        std::printf("transomd %s (translator %s)\n", transom::kVersion, transom::cache::build_name());
        return 0;
      default: return 2;
    }
  }
  if (optind < count) throw UsageError("unexpected argument '" + std::string(arguments[optind]) + "'");
  if (!socket.empty() && !system) throw UsageError("--socket needs --system");
  if (!view.empty() && !system) throw UsageError("--read-only-view needs --system");
  if (in_memory) service::run_in_memory_daemon(idle_limit.value_or(std::chrono::seconds(0)));

  options.settings = service::load_settings(settings_path);
  if (check) {
    std::fputs(to_text(options.settings).c_str(), stdout);
    return 0;
  }
  if (system) {
    options.place = service::Place::system_cache();
    if (!root.empty()) options.place.root = service::Place::private_cache(root).root;
    if (!socket.empty()) options.place.socket = socket;
    options.place.read_only_view = view;
  } else {
    options.place = root.empty() ? service::Place::from_environment() : service::Place::private_cache(root);
    if (options.place.system) throw UsageError("the system service is installed; give --cache-dir or --system");
  }
  options.idle_limit = idle_limit.value_or(std::chrono::seconds(options.detach && !system ? 60 : 0));
  service::run_daemon(options);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return run(count, arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "transomd: %s\n", transom::posix::printable(error.what()).c_str());
    // Not return: threads may be running.
    _exit(dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1);
  }
}
