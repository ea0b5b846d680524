// Running one case of a guest from guests/cases.h.
#pragma once

#include <string>

#include "tests/support/same_as_native.h"

namespace transom::test {

inline Command guest_case(const std::string& program, const std::string& name, Core core = Core::kNeoverseN2) {
  return {.arguments = {runfile("tests/runtime/" + program), name}, .core = core};
}

inline void check_case(const std::string& program, const std::string& name, Core core = Core::kNeoverseN2) {
  INFO(name);
  check_same_as_native(guest_case(program, name, core));
}

// One of the figures that the last process to exit printed for --stats.
inline long statistic(Command command, const std::string& name, const Machine& machine = Machine::shared()) {
  command.loader_options = {"--stats"};
  const Outcome outcome = machine.run(command);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  const size_t found = outcome.err.rfind(' ' + name + '=');
  REQUIRE(found != std::string::npos);
  return std::stol(outcome.err.substr(found + name.size() + 2));
}

}  // namespace transom::test
