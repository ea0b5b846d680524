// transomctl's command line. To add a command, declare it in commands.h and give it a block in add_commands.
#include <CLI/CLI.hpp>
#include <csignal>

#include "daemon/cache/build.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/posix/files.h"
#include "daemon/translator/reference.h"
#include "loader/abi/version.h"

namespace transom::ctl {
namespace {

constexpr const char* kFooter =
    R"(The cache is $TRANSOM_CACHE_DIR, or else the system's, or else ~/.cache/transom.

Examples:
  transomctl doctor                  check that x86-64 programs can run
  transomctl prewarm /opt/app        translate a folder before its first launch
  transomctl status --json           the cache's figures, for a script)";

constexpr const char* kPrewarmExamples = R"(  transomctl prewarm /usr/bin/python3
  transomctl prewarm --root ./image --level v8.2
  transomctl prewarm --image registry.example/app:1 --level v8.2)";

constexpr const char* kInspectExamples = R"(  transomctl inspect /lib/x86_64-linux-gnu/libc.so.6 qsort
  transomctl inspect --bytes '48 01 f8 c3' --before fold --after fold
  transomctl inspect ./program main --dot | dot -Tsvg > main.svg
  transomctl inspect --check ./program)";

struct Arguments {
  bool json = false;
  std::string size;
  std::string archive;
  PrewarmOptions prewarm;
  ExportOptions exported;
  RegistryOptions registry;
  InspectOptions inspect;
  std::function<int()> chosen;
};

void add_level_option(CLI::App& command, std::optional<abi::FeatureLevel>& level,
                      const char* help = "The Arm features to use (default: this machine's)") {
  const std::vector<std::string> levels(kLevelNames.begin(), kLevelNames.end());
  const auto set_level = [&](const std::string& name) {
    level = static_cast<abi::FeatureLevel>(std::ranges::find(kLevelNames, name) - kLevelNames.begin());
  };
  command.add_option_function<std::string>("--level", set_level, help)->check(CLI::IsMember(levels));
}

CLI::Option* add_insecure_option(CLI::App& command, bool& insecure) {
  return command.add_flag("--insecure", insecure, "Accept plain HTTP, or any certificate, from the registry");
}

void add_inspect_options(CLI::App& command, InspectOptions& options) {
  CLI::Option* file = command.add_option("file", options.file, "An x86-64 program or library");
  CLI::Option* bytes = command.add_option("--bytes", options.bytes, "A snippet of machine code")
                           ->type_name("HEX")
                           ->excludes(file);
  command.add_flag("--i386", options.is_32_bit, "The snippet is 32-bit code")->needs(bytes);
  command.add_flag("--opcodes", options.opcodes, "List every IR op and machine opcode")
      ->excludes(file)
      ->excludes(bytes);
  command.parse_complete_callback([&] {
    if (options.file.empty() && !options.bytes && !options.opcodes)
      throw CLI::RequiredError("A file, --bytes or --opcodes");
  });
  command.add_option("function", options.function,
                     "A symbol, or an address in hexadecimal (default: the entry point)");
  const CLI::IsMember is_pass(translator::pass_names());
  command.add_option("--before", options.before, "Show the IR before this pass")
      ->check(is_pass)
      ->allow_extra_args(false);
  command.add_option("--after", options.after, "Show the IR after this pass")
      ->check(is_pass)
      ->allow_extra_args(false);
  add_level_option(command, options.level);
  command.add_flag_callback(
      "--ordered", [&] { options.ordering = abi::Ordering::kOrdered; },
      "Show the code that a threaded process runs");
  command
      .add_flag_callback(
          "--tso", [&] { options.ordering = abi::Ordering::kHardwareTso; },
          "The same, where the processor has hardware TSO")
      ->excludes("--ordered");
  command.add_flag("--no-address-pass", options.no_address_pass, "Leave out the address-generation pass");
  command.add_flag("--dot", options.dot, "Draw the control-flow graph, for Graphviz");
  CLI::Option* check =
      command
          .add_flag("--check", options.check,
                    "List what would stop a program: missing libraries and unsupported instructions")
          ->needs(file);
  command.add_option("--root", options.root, "The unpacked x86-64 tree that the file is in")
      ->type_name("DIR")
      ->needs(check);
  command.add_flag("--json", options.json, "Print JSON")->excludes("--dot");
}

void add_prewarm_options(CLI::App& command, PrewarmOptions& options) {
  command.add_option("paths", options.paths, "Programs, libraries or folders");
  command
      .add_option("--root", options.root,
                  "An unpacked x86-64 tree that the paths are in; without paths, all of it")
      ->type_name("DIR");
  add_level_option(command, options.level);
  options.orderings = {abi::Ordering::kSolo, host_ordering()};
  const auto set_ordering = [&](const std::string& name) {
    options.orderings = {
        static_cast<abi::Ordering>(std::ranges::find(kOrderingNames, name) - kOrderingNames.begin())};
  };
  command
      .add_option_function<std::string>(
          "--only", set_ordering,
          "Only for single-threaded processes, threaded ones, or those with hardware TSO")
      ->check(CLI::IsMember(std::vector<std::string>(kOrderingNames.begin(), kOrderingNames.end())));
  command
      .add_option("--files-from", options.list,
                  "Also the modules among the paths in FILE, one a line; - is stdin")
      ->type_name("FILE");
  command.add_flag("--configured", options.configured, "Also the prewarm paths in /etc/transom/transom.conf");
  command.add_flag("--idle", options.idle,
                   "Work at the lowest priority, and only while no guest needs the daemon");
  command.add_flag("--json", options.json, "Print the totals as JSON");
  CLI::Option* image =
      command
          .add_option(
              "--image", options.image,
              "A container image that the paths are in: a registry reference, an OCI layout, an archive, "
              "docker-daemon:NAME:TAG or containers-storage:NAME")
          ->type_name("REF")
          ->excludes("--root", "--files-from", "--configured");
  command.add_option("--profile", options.profiles, "Only what ran in this archive from `transomctl export`")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(image);
  add_insecure_option(command, options.insecure)->needs(image);
}

void add_export_options(CLI::App& command, ExportOptions& options) {
  command
      .add_option("archive", options.archive, "Compressed if it ends in .gz, .xz, .zst or .bz2; - is stdout")
      ->required();
  command.add_option("modules", options.modules,
                     "Only these: files, or folders or patterns of the paths that they ran from");
  command.add_flag("--containers", options.containers, "Also what containers ran");
}

void add_registry_options(CLI::App& command, RegistryOptions& options) {
  command.add_option("image", options.image, "HOST/REPOSITORY:TAG or HOST/REPOSITORY@DIGEST")->required();
  command
      .add_option("--repository", options.repository, "Where the translations are kept (default: the image's)")
      ->type_name("NAME");
  add_insecure_option(command, options.insecure);
}

void add_push_options(CLI::App& command, RegistryOptions& options) {
  add_registry_options(command, options);
  add_level_option(command, options.level, "Only this level (default: each that the cache has)");
}

void add_pull_options(CLI::App& command, RegistryOptions& options) {
  add_registry_options(command, options);
  add_level_option(command, options.level);
  command
      .add_option("--artifact", options.pins, "Accept only an artifact that push printed; once for each level")
      ->type_name("DIGEST")
      ->allow_extra_args(false);
  command.add_option("--config", options.settings, "The settings that name the trusted registries")
      ->type_name("FILE");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto add = [&](const char* name, const char* summary, const std::string& examples,
                       const std::function<int()>& run) -> CLI::App& {
    return *app.add_subcommand(name, summary)->footer("Examples:\n" + examples)->callback([&arguments, run] {
      arguments.chosen = run;
    });
  };
  const auto with_json = [&](CLI::App& command) { command.add_flag("--json", arguments.json, "Print JSON"); };

  with_json(add("status", "Show the daemon, the cache and its biggest images", "  transomctl status --json",
                [&] { return status(arguments.json); }));
  add_prewarm_options(
      add("prewarm", "Translate programs and their libraries ahead of their first launch; safe to interrupt",
          kPrewarmExamples, [&] { return prewarm(arguments.prewarm); }),
      arguments.prewarm);
  add("wait", "Return when no translation is pending", "  transom ./program && transomctl wait", wait);
  add("stop", "End the daemon; it starts again when it is needed",
      "  TRANSOM_CACHE_DIR=./cache transomctl stop", stop);
  add("gc", "Remove other versions' images, and the least recently used past the size limit",
      "  transomctl gc --size 500M", [&] { return collect(arguments.size); })
      .add_option("--size", arguments.size, "Trim to this size instead, such as 500M; 0 empties the cache");
  with_json(add("verify", "Translate everything again, compare, and remove what differs",
                "  sudo transomctl verify", [&] { return verify(arguments.json); }));
  add_export_options(add("export", "Write the images to a tar archive",
                         "  transomctl export images.tar.zst\n  sudo transomctl export --containers "
                         "app.tar.zst /opt/app '*/libc.so*'",
                         [&] { return export_images(arguments.exported); }),
                     arguments.exported);
  add("import", "Add the images of an archive that you trust", "  sudo transomctl import images.tar.zst",
      [&] { return import_images(arguments.archive); })
      .add_option("archive", arguments.archive, "From `transomctl export`, of any version; - is stdin")
      ->required();
  add_push_options(add("push", "Store a prewarmed container image's translations in its registry",
                       "  transomctl push registry.example/app:1", [&] { return push(arguments.registry); }),
                   arguments.registry);
  add_pull_options(
      add("pull", "Install a container image's translations from a registry that you trust",
          "  sudo transomctl pull registry.example/app:1", [&] { return pull(arguments.registry); }),
      arguments.registry);
  add("metrics", "Print the daemon's and the cache's figures for Prometheus", "  sudo transomctl metrics",
      metrics);
  add_inspect_options(add("inspect", "Show how a function is translated, or whether a program will run",
                          kInspectExamples, [&] { return inspect(arguments.inspect); }),
                      arguments.inspect);
  with_json(add("doctor", "Check this machine's set-up and say how to fix it",
                "  transomctl doctor || echo 'needs attention'", [&] { return doctor(arguments.json); }));
}

int run(int count, char** words) {
  CLI::App app("Look after Transom's cache of translated code.", "transomctl");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag("--version",
                       std::string("transomctl ") + kVersion + " (translator " + cache::build_name() + ")");
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return "transomctl: " + posix::printable(error.what()) + "; try --help\n";
  });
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
  // A write past `ulimit -f` then fails like any other, with a message.
  signal(SIGXFSZ, SIG_IGN);
  try {
    return transom::ctl::run(count, words);
  } catch (const std::exception& error) {
    transom::ctl::complain(error.what());
    return 1;
  }
}
