#include "tests/support/machine.h"

#include <sys/stat.h>

#include <cstdio>
#include <exception>

namespace transom::test {

Machine::Machine() {
  checked(chmod(folder_.path().c_str(), 0755), folder_.path());
  checked(mkdir((folder_ / "bin").c_str(), 0755), folder_.path());
  write_file(program("transom"), read_file(runfile("loader/transom")), 0755);
  copy_exempt(runfile("daemon/transomd"), program("transomd"));
  copy_exempt(runfile("daemon/ctl/transomctl"), program("transomctl"));
}

Machine::~Machine() {
  try {
    control({"stop"});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cannot stop the test's daemon: %s\n", error.what());
  }
}

Machine& Machine::shared() {
  static Machine machine;
  return machine;
}

std::unique_ptr<Process> Machine::start(const Command& command) const {
  Command boxed = command;
  boxed.arguments.insert(boxed.arguments.begin(), command.loader_options.begin(), command.loader_options.end());
  boxed.arguments.insert(boxed.arguments.begin(), program("transom"));
  boxed.environment.insert(boxed.environment.begin(), "TRANSOM_CACHE_DIR=" + cache_directory());
  return std::make_unique<Process>(boxed, [&](Command& child) { box_.enter(child); });
}

Outcome Machine::finish(Process& process) const {
  Outcome outcome = process.wait();
  box_.check_nothing_escaped();
  return outcome;
}

Outcome Machine::run(const Command& command) const { return finish(*start(command)); }

Outcome Machine::control(const std::vector<std::string>& arguments) const {
  Command command = {.arguments = arguments, .environment = {"TRANSOM_CACHE_DIR=" + cache_directory()}};
  command.arguments.insert(command.arguments.begin(), program("transomctl"));
  return run_natively(command);
}

}  // namespace transom::test
