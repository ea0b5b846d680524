#include "tests/support/arm_box.h"

#include <doctest/doctest.h>

namespace transom::test {
namespace {

Outcome run_in(const ArmBox& box, const Command& command) {
  return Process(command, [&] { box.enter(command.core); }).wait();
}

TEST_CASE("AArch64 programs run and start each other on every core") {
  const ArmBox box;
  const std::string exec = runfile("tests/support/exec");
  for (const Core core : kAllCores) {
    const Outcome outcome = run_in(box, {.arguments = {exec, exec}, .core = core});
    CHECK(outcome.err == "");
    CHECK(outcome.out == "end of the chain\n");
  }
  CHECK_NOTHROW(box.check_nothing_escaped());
}

TEST_CASE("an x86-64 child is refused and reported" * doctest::skip(!kHostIsX86)) {
  const ArmBox box;
  const std::string hello = runfile("tests/support/hello");
  CHECK(run_natively({{hello}}).out == "hello\n");
  CHECK(run_in(box, {{runfile("tests/support/exec"), hello}}).status == 126);
  CHECK_THROWS(box.check_nothing_escaped());
}

}  // namespace
}  // namespace transom::test
