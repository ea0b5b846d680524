// transomctl's command line. To add a command, declare it in commands.h and give it a block in add_commands.
#include <CLI/CLI.hpp>

#include "daemon/cache/build.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/version.h"

namespace transom::ctl {
namespace {

constexpr const char* kFooter =
    R"(The cache is $TRANSOM_CACHE_DIR, or else the system's, or else ~/.cache/transom.

Examples:
  transomctl doctor                  check that x86-64 programs can run
  transomctl prewarm /opt/app        translate a folder before its first launch
  transomctl status --json           the cache's figures, for a script)";

constexpr const char* kPrewarmFooter = R"(It is safe to interrupt: a second run skips what is done.

Examples:
  transomctl prewarm /usr/bin/python3
  transomctl prewarm --root ./image --level v8.2)";

struct Arguments {
  bool json = false;
  std::string size;
  std::string archive;
  PrewarmOptions prewarm;
  std::function<int()> chosen;
};

void add_prewarm_options(CLI::App& command, PrewarmOptions& options) {
  command.footer(kPrewarmFooter);
  command.add_option("paths", options.paths, "Programs, libraries or folders");
  command
      .add_option("--root", options.root,
                  "An unpacked x86-64 tree that the paths are in; without paths, all of it")
      ->type_name("DIR");
  const std::vector<std::string> levels(kLevelNames.begin(), kLevelNames.end());
  const auto set_level = [&](const std::string& name) {
    options.level = static_cast<abi::FeatureLevel>(std::ranges::find(kLevelNames, name) - kLevelNames.begin());
  };
  command
      .add_option_function<std::string>("--level", set_level,
                                        "The Arm features to use (default: this machine's)")
      ->check(CLI::IsMember(levels));
  const auto set_ordering = [&](const std::string& name) {
    options.orderings = {name == "solo" ? abi::Ordering::kSolo : abi::Ordering::kOrdered};
  };
  command
      .add_option_function<std::string>("--only", set_ordering,
                                        "Only for single-threaded or for threaded processes")
      ->check(CLI::IsMember(std::vector<std::string>{"solo", "ordered"}));
  command
      .add_option("--files-from", options.list,
                  "Also the modules among the paths in FILE, one a line; - is stdin")
      ->type_name("FILE");
  command.add_flag("--configured", options.configured, "Also the prewarm paths in /etc/transom/transom.conf");
  command.add_flag("--idle", options.idle,
                   "Work at the lowest priority, and only while no guest needs the daemon");
  command.add_flag("--json", options.json, "Print the totals as JSON");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto add = [&](const char* name, const char* summary, const std::function<int()>& run) -> CLI::App& {
    return *app.add_subcommand(name, summary)->footer("")->callback([&arguments, run] {
      arguments.chosen = run;
    });
  };
  const auto with_json = [&](CLI::App& command) { command.add_flag("--json", arguments.json, "Print JSON"); };

  with_json(add("status", "Show the daemon, the cache and its biggest images",
                [&] { return status(arguments.json); }));
  add_prewarm_options(add("prewarm", "Translate programs and their libraries ahead of their first launch",
                          [&] { return prewarm(arguments.prewarm); }),
                      arguments.prewarm);
  add("wait", "Return when no translation is pending", wait);
  add("stop", "End the daemon; it starts again when it is needed", stop);
  add("gc", "Remove other versions' images, and the least recently used past the size limit", [&] {
    return collect(arguments.size);
  }).add_option("--size", arguments.size, "Trim to this size instead, such as 500M; 0 empties the cache");
  with_json(add("verify", "Translate everything again, compare, and remove what differs",
                [&] { return verify(arguments.json); }));
  add("export", "Write the images to a tar archive", [&] { return export_images(arguments.archive); })
      .add_option("archive", arguments.archive, "Compressed if it ends in .gz, .xz or .zst; - is stdout")
      ->required();
  add("import", "Add the images of an archive that you trust", [&] { return import_images(arguments.archive); })
      .add_option("archive", arguments.archive, "From `transomctl export`; - is stdin")
      ->required();
  with_json(add("doctor", "Check this machine's set-up and say how to fix it",
                [&] { return doctor(arguments.json); }));
}

int run(int count, char** words) {
  CLI::App app("Look after Transom's cache of translated code.", "transomctl");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag("--version",
                       std::string("transomctl ") + kVersion + " (translator " + cache::build_name() + ")");
  Arguments arguments;
  add_commands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (arguments.chosen) return arguments.chosen();
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace transom::ctl

int main(int count, char** words) {
  try {
    return transom::ctl::run(count, words);
  } catch (const std::exception& error) {
    transom::ctl::complain(error.what());
    return 1;
  }
}
