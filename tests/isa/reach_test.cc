// The comparison with the processor says nothing of an optimisation that the fuzzer's programs never meet.
#include <doctest/doctest.h>

#include "daemon/translator/translator.h"
#include "ir/function.h"
#include "loader/abi/unit.h"
#include "tests/isa/program.h"

namespace transom::isa {
namespace {

TEST_CASE("programs have faults in inlined leaves, calls through the GOT and loops that hold upper halves") {
  size_t inlined_loads = 0;
  size_t guesses = 0;
  size_t points_with_held_halves = 0;
  const auto count = [&](std::string_view stage, const ir::Function& function) {
    if (stage != "lift") return;
    for (const ir::Instruction& each : function.instructions) {
      inlined_loads += each.is_inlined && has(each.op, ir::kFaults) ? 1 : 0;
      guesses += each.op == ir::Op::kDiffers ? 1 : 0;
    }
  };
  const std::vector<Vocabulary> kinds = vocabularies(select_forms({}));
  for (uint64_t seed = 0; seed < 180; ++seed) {
    const Snippet snippet = random_program(kinds[seed % kinds.size()], seed, SNIPPET_BASE, 1, {}, {}).snippet;
    frontend::GuestCode code;
    code.executable = {{snippet.address, snippet.code}};
    for (const auto& [slot, expected] : snippet.slots) code.likely_pointers.push_back({slot, expected});
    const translator::Unit unit = translator::translate(
        code, {.variant = {}, .wanted = {&snippet.address, 1}, .whole_module = true, .observer = count});
    abi::UnitView(unit.bytes.data()).for_each_state_point(0, [&](uint32_t, const abi::StatePoint& point) {
      points_with_held_halves += point.held_halves != 0 ? 1 : 0;
      return true;
    });
  }
  CHECK(inlined_loads > 10);
  CHECK(guesses > 10);
  CHECK(points_with_held_halves > 10);
}

}  // namespace
}  // namespace transom::isa
