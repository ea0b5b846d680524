// A module's image calls and inlines the module's own functions, but only while its GOT leads to them.
#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

TEST_CASE("calls follow lazy binding, interposition and a rewritten or unreadable GOT") {
  const std::string program = runfile("tests/optimiser/binding");
  const std::string preload = "LD_PRELOAD=" + runfile("tests/optimiser/libinterposer.so");
  const Machine machine;
  for (const bool is_compiled : {false, true}) {
    CAPTURE(is_compiled);
    for (const std::string name : {"libthrough_plt.so", "libthrough_got.so"}) {
      CAPTURE(name);
      const std::string library = runfile("tests/optimiser/" + name);
      CHECK(check_same_as_native({{program, library}}, 0, machine).out ==
            "bound: 2002002\nbound: 2002004\nsignal 11 both\nfault in the leaf: 1001006\nsignal 11 elsewhere\n"
            "unreadable: 2002008\nrewritten: 41041010\nrestored: 2002012\n");
      CHECK(check_same_as_native({.arguments = {program, library}, .environment = {preload}}, 0, machine)
                .out.starts_with("bound: 8008102\nbound: 8008102\n"));
    }
    REQUIRE(machine.control({"wait"}).status == 0);
  }
}

}  // namespace
}  // namespace transom::test
