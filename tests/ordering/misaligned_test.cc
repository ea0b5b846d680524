// A Cortex-A53 faults on every misaligned `ldar` and `stlr`, in any version of QEMU.
#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

constexpr long kSites = 4500;  // as in the guest, which runs each ten times
constexpr const char* kSum = "afc800020f58\n";

long faults_of(const Machine& machine, const std::string& scene) {
  const Outcome outcome = machine.run({.arguments = {runfile("tests/ordering/misaligned"), scene},
                                       .core = Core::kCortexA53,
                                       .loader_options = {"--stats"}});
  INFO(outcome.err);
  CHECK(outcome.out == kSum);
  const std::string name = " misaligned_accesses=";
  const size_t found = outcome.err.rfind(name);
  REQUIRE(found != std::string::npos);
  return std::stol(outcome.err.substr(found + name.size()));
}

TEST_CASE("each of thousands of misaligned sites faults once") {
  const Machine machine;
  for (const char* scene : {"generated", "module"}) {
    const long faults = faults_of(machine, scene);
    CHECK(faults >= kSites);
    CHECK(faults < kSites + 200);
  }
}

TEST_CASE("later processes take no signal at sites that were misaligned, and keep sharing their code") {
  const Machine machine;
  // The first image is of the whole module, and knows no site.
  faults_of(machine, "aligned");
  REQUIRE(machine.control({"wait"}).status == 0);
  CHECK(faults_of(machine, "module") >= kSites);
  REQUIRE(machine.control({"wait"}).status == 0);
  CHECK(faults_of(machine, "module") == 0);
  CHECK(faults_of(machine, "aligned") == 0);
  CHECK(machine.control({"verify"}).status == 0);
}

}  // namespace
}  // namespace transom::test
