#include "tests/support/arm_box.h"

#include <doctest/doctest.h>

namespace transom::test {
namespace {

Outcome run_in(const ArmBox& box, const Command& command) {
  return Process(command, [&](Command& child) { box.enter(child); }).wait();
}

TEST_CASE("AArch64 programs run and start each other on every core") {
  const ArmBox box;
  const std::string exec = runfile("tests/support/exec");
  for (const Core core : kAllCores) {
    const Outcome outcome =
        run_in(box, {.arguments = std::vector(box.runs_aarch64_children() ? 2 : 1, exec), .core = core});
    CHECK(outcome.err == "");
    CHECK(outcome.out == "end of the chain\n");
  }
  CHECK_NOTHROW(box.check_nothing_escaped());
}

TEST_CASE("an x86-64 child is refused and reported" * doctest::skip(!kHostIsX86)) {
  const ArmBox box;
  const ScratchFolder elsewhere;
  const std::string hello = elsewhere / "hello";
  write_file(hello, read_file(runfile("tests/support/hello")), 0755);
  CHECK(run_natively({{hello}}).out == "hello\n");
  const Outcome outcome = run_in(box, {{runfile("tests/support/exec"), hello}});
  CHECK(outcome.out == "");
  CHECK(outcome.status == 126);
  if (box.runs_aarch64_children()) CHECK_THROWS(box.check_nothing_escaped());
}

}  // namespace
}  // namespace transom::test
