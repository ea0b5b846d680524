// Debian's x86-64 programs that check their own arithmetic.
#include <doctest/doctest.h>

#include <string>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

constexpr int kTimeoutSeconds = 1500;

// The lines of regrtest's report that count tests and give the verdict, without their times.
std::string verdict(const std::string& report) {
  const size_t count = report.find("\nRan ");
  const size_t result = report.find("\nOK", count);
  REQUIRE_MESSAGE(result != std::string::npos, report);
  return report.substr(count + 1, report.find(" in ", count) - count - 1) + ", " +
         report.substr(result + 1, report.find('\n', result + 1) - result - 1);
}

void check_python_suite(const std::string& name) {
  const ScratchFolder folder;
  const Command command = {.arguments = {"/usr/bin/python3", "-m", "test", "--verbose", name},
                           .directory = folder.path(),
                           .timeout_seconds = kTimeoutSeconds};
  const Outcome translated = Machine::shared().run(command);
  INFO(translated.err);
  CHECK(translated.status == 0);
  CHECK(verdict(translated.out) == verdict(run_natively(command).out));
  MESSAGE(name, ": ", verdict(translated.out));
}

TEST_CASE("ld.so finds x86-64-v3 and not v4") {
  const std::string help = Machine::shared().run({{"/lib64/ld-linux-x86-64.so.2", "--help"}}).out;
  CHECK(help.find("x86-64-v3 (supported, searched)") != std::string::npos);
  CHECK(help.find("x86-64-v4\n") != std::string::npos);
}

TEST_CASE("test_math") { check_python_suite("test_math"); }
TEST_CASE("test_cmath") { check_python_suite("test_cmath"); }
TEST_CASE("test_float") { check_python_suite("test_float"); }
TEST_CASE("test_decimal") { check_python_suite("test_decimal"); }
TEST_CASE("test_hashlib") { check_python_suite("test_hashlib"); }
TEST_CASE("test_zlib") { check_python_suite("test_zlib"); }

TEST_CASE("stress-ng verifies all its processor methods") {
  const ScratchFolder folder;
  const Outcome outcome = Machine::shared().run(
      {.arguments = {"/usr/bin/stress-ng", "--cpu", "1", "--cpu-method", "all", "--verify", "--cpu-ops", "200"},
       .directory = folder.path(),
       .timeout_seconds = kTimeoutSeconds});
  const std::string report = outcome.out + outcome.err;
  INFO(report);
  CHECK(outcome.status == 0);
  CHECK(report.find(" successful run completed") != std::string::npos);
  CHECK(report.find("fail:") == std::string::npos);
}

}  // namespace
}  // namespace transom::test
