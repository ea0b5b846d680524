// Runs an AArch64 program in an ArmBox, with this process's environment and descriptors.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "tests/support/arm_box.h"

int main(int argc, char** argv) try {
  using namespace transom::test;
  const auto* core = std::ranges::find(kAllCores, argc >= 3 ? argv[1] : "", name_of);
  if (core == kAllCores.end()) throw std::invalid_argument("give a core, such as neoverse-n2, and a command");
  const ArmBox box;
  const pid_t child = checked(fork(), "fork");
  if (child == 0) {
    Command command = {.arguments = {argv + 2, argv + argc}, .core = *core};
    box.enter(command);
    execute(command.arguments);
  }
  int status = 0;
  checked(waitpid(child, &status, 0), "waitpid");
  box.check_nothing_escaped();
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
} catch (const std::exception& error) {
  std::fprintf(stderr, "armbox: %s\n", error.what());
  return 125;
}
