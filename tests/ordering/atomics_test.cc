// What can be seen of atomic accesses by running them. Their order takes a model: see `run`.
#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

std::string output_of(const std::string& scene, Core core) {
  return check_same_as_native({.arguments = {runfile("tests/ordering/atomics"), scene}, .core = core}).out;
}

// Debian's QEMU has the other features of the later levels, but not LSE2.
TEST_CASE("aligned moves of 16 bytes do not tear") {
  for (const Core core : {Core::kCortexA53, Core::kNeoverseN1}) CHECK(output_of("tear", core) == "0 torn\n");
}

TEST_CASE("an atomic load may read constants, and other atomics fault as writes even if they fail") {
  const std::string write = "signal 11, write 1\n";
  for (const Core core : {Core::kCortexA53, Core::kNeoverseN1, Core::kNeoverseN2})
    CHECK(output_of("read_only", core) == "3 4\n" + write + write + "signal 11, write 0\n" + write);
}

}  // namespace
}  // namespace transom::test
