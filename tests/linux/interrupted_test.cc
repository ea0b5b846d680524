// Signals that land on any host instruction, and faults that depend on the core.
#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

void check_interrupted(const std::string& name) {
  for (const Core core : kAllCores) {
    for (const bool ordered : {false, true}) {
      Command command = {.arguments = {runfile("tests/linux/interrupted"), name},
                         .timeout_seconds = 600,
                         .core = core,
                         .single_step = true,
                         .with_sve = core == Core::kNeoverseN2};
      if (ordered) command.arguments.emplace_back("ordered");
      INFO(name_of(core), ", ordered: ", ordered);
      check_same_as_native(command);
    }
  }
}

TEST_CASE("a handler never runs inside an instruction") { check_interrupted("instructions_are_whole"); }
TEST_CASE("a string move stops between elements") { check_interrupted("a_string_move_stops_between_elements"); }
TEST_CASE("no sem_post of a handler is lost") { check_interrupted("a_handler_posts_to_a_busy_semaphore"); }

TEST_CASE("a misaligned atomic on a bad page reaches the handler on every core") {
  for (const Core core : kAllCores) {
    INFO(name_of(core));
    for (const char* name :
         {"misaligned_atomics_fault_as_any_access_does", "a_misaligned_atomic_grows_the_stack"})
      check_same_as_native({.arguments = {runfile("tests/linux/cases"), name}, .core = core});
  }
}

}  // namespace
}  // namespace transom::test
