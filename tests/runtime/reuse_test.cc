// Code that is no ELF file's as it was mapped: PE files, changed modules and generated code. None may run
// stale, and little may be translated again.
#include <filesystem>

#include "tests/runtime/guest_cases.h"

namespace transom::test {
namespace {

std::string sample() { return runfile("tests/runtime/sample.dll"); }

// Then the guest's functions call each other directly, and know what each other does.
void prewarm(const Machine& machine, const std::string& path) {
  const Outcome outcome = machine.control({"prewarm", "--level", "v8.5", path});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
}

TEST_CASE("a PE file runs as it was put in place, and as it is changed") {
  for (const char* name : {"pe_mapped", "pe_copied", "pe_relocated_code", "pe_changed", "pe_discarded"})
    check_case("modules", name);
}

TEST_CASE("a prewarmed PE file needs no translation, but for the code that is relocated") {
  const Machine machine;
  prewarm(machine, sample());
  // With these its own image is complete, and it has not touched the PE file.
  statistic(guest_case("modules", "hook_left_writable"), "translations", machine);
  CHECK(machine.control({"status"}).out.find("sample.dll") != std::string::npos);
  for (const char* name : {"pe_mapped", "pe_copied"})
    CHECK(statistic(guest_case("modules", name), "generated_units", machine) == 0);
  CHECK(statistic(guest_case("modules", "pe_relocated_code"), "generated_units", machine) == 1);
  CHECK(machine.control({"verify"}).status == 0);
}

TEST_CASE("inspect finds a PE file's exports") {
  const Outcome outcome = Machine::shared().control({"inspect", sample(), "answer"});
  CHECK_MESSAGE(outcome.out.starts_with("x86-64, 45 instructions"), outcome.err);
}

TEST_CASE("a module's changed code runs as changed, whoever has taken it in") {
  for (const bool compiled : {false, true}) {
    if (compiled) REQUIRE(Machine::shared().control({"wait"}).status == 0);
    for (const char* name :
         {"hook_and_unhook", "hook_left_writable", "hook_through_proc", "hook_under_threads"})
      check_case("modules", name);
  }
}

TEST_CASE("a hook in the C library costs one function, and on the next run no request") {
  const Command command = guest_case("modules", "hook_the_c_library");
  statistic(command, "translations");
  REQUIRE(Machine::shared().control({"wait"}).status == 0);
  CHECK(statistic(command, "generated_units") <= 3);
  CHECK(statistic(command, "translations") == 0);
}

TEST_CASE("appending code drops only what changes") {
  for (const char* name : {"append", "append_between_flips", "call_between_flips"}) {
    check_case("generated", name);
    CHECK(statistic(guest_case("generated", name), "invalidations") <= (name[0] == 'a' ? 8 : 80));
  }
  check_case("generated", "append_beside_threads");
}

TEST_CASE("code in a memfd that stays open runs as changed, by the function") {
  for (const char* name :
       {"passing_views", "passing_views_with_threads", "other_ways_to_an_open_file", "overlapping_views"})
    check_case("generated", name);
  CHECK(statistic(guest_case("generated", "passing_views"), "generated_units") < 30);
}

TEST_CASE("code that differs only in its addresses is translated once, and not again on the next run") {
  const Machine machine;
  for (const char* name : {"stubs", "inline_cache"}) {
    INFO(name);
    check_case("generated", name);
    const Command command = guest_case("generated", name);
    statistic(command, "translations", machine);
    REQUIRE(machine.control({"stop"}).status == 0);
    CHECK(statistic(command, "translations", machine) == 0);
  }
  // Without the templates, but with every module's code.
  for (const auto& entry : std::filesystem::recursive_directory_iterator(machine.cache_directory())) {
    if (entry.path().extension() == ".generated" && !entry.is_symlink())
      write_file(entry.path(), std::string(8192, 'x'));
  }
  CHECK(statistic(guest_case("generated", "stubs"), "translations", machine) == 2);
  CHECK(statistic(guest_case("generated", "inline_cache"), "translations", machine) == 3);
}

TEST_CASE("a constant, a call or a stub's data that changes costs few translations") {
  const std::pair<const char*, long> kMostNew[] = {
      {"changing_constants", 2 * 19}, {"calls_change_apart", 3}, {"stubs_with_data", 2}};
  const Machine machine;
  prewarm(machine, runfile("tests/runtime/generated"));
  for (const auto& [name, most] : kMostNew) {
    INFO(std::string(name));
    check_case("generated", name);
    CHECK(statistic(guest_case("generated", name), "translations", machine) <= most);
  }
  check_case("generated", "changing_constants_with_threads");
}

TEST_CASE("a signal may come at any instruction of a template") {
  Command command = guest_case("generated", "interrupted_template");
  command.single_step = true;
  check_same_as_native(command);
}

TEST_CASE("code runs although the page before it cannot be read") {
  check_case("generated", "after_the_end_of_a_file");
}

}  // namespace
}  // namespace transom::test
