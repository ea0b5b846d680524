// Runs the scripts of long/ by themselves and under Transom, and compares what they print.
//
//   workloads [NAME [ARGUMENT...]]      The default is every script.
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

constexpr int kTimeoutSeconds = 2 * 60 * 60;

bool same_as_native(const std::filesystem::path& script, const std::vector<std::string>& arguments) {
  const auto run = [&](auto runner) {
    const ScratchFolder folder;
    chmod(folder.path().c_str(), 0777);
    Command command = {.arguments = {"/bin/bash", script},
                       .environment = {"HOME=" + folder.path()},
                       .directory = folder.path(),
                       .timeout_seconds = kTimeoutSeconds};
    for (const std::string name : {"DOTNET_ROOT", "I386_TREE"}) {
      if (const char* folder = std::getenv(name.c_str())) command.environment.push_back(name + '=' + folder);
    }
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    return runner(command);
  };
  const Outcome native = run(run_natively);
  const Outcome translated = run([](const Command& command) { return Machine::shared().run(command); });
  const bool same = native.status == 0 && translated.status == 0 && native.out == translated.out;
  std::printf("%s %s\n%s", same ? "PASSED" : "FAILED", script.stem().c_str(), translated.out.c_str());
  if (!same) {
    std::printf("%s-- status %d; natively %d, after:\n%s%s", translated.err.c_str(), translated.status,
                native.status, native.out.c_str(), native.err.c_str());
  }
  std::fflush(stdout);
  return same;
}

int run_all(std::vector<std::string> arguments) {
  std::vector<std::filesystem::path> scripts;
  for (const auto& entry : std::filesystem::directory_iterator(runfile("tests/programs/long"))) {
    const auto& path = entry.path();
    if (path.extension() == ".sh" && (arguments.empty() || path.stem() == arguments[0]))
      scripts.push_back(path);
  }
  if (scripts.empty()) throw std::invalid_argument("tests/programs/long has no " + arguments.at(0) + ".sh");
  if (!arguments.empty()) arguments.erase(arguments.begin());
  std::ranges::sort(scripts);
  const size_t passed =
      std::ranges::count_if(scripts, [&](const auto& script) { return same_as_native(script, arguments); });
  std::printf("%zu passed, %zu failed\n", passed, scripts.size() - passed);
  return passed == scripts.size() ? 0 : 1;
}

}  // namespace
}  // namespace transom::test

int main(int argc, char** argv) try {
  return transom::test::run_all({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "workloads: %s\n", error.what());
  return 2;
}
