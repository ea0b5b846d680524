// The comparison with the processor says nothing of an optimisation that the fuzzer's programs never meet.
#include <doctest/doctest.h>

#include "daemon/translator/translator.h"
#include "ir/function.h"
#include "ir/vector.h"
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

TEST_CASE("32-bit programs take their own address, call through the GOT and do x87 arithmetic on the host") {
  size_t guesses = 0;
  size_t host_quotients = 0;
  size_t stores_of_own_address = 0;
  const std::vector<Vocabulary> kinds = vocabularies(select_forms({}, Mode::k32));
  for (uint64_t seed = 0; seed < 90; ++seed) {
    const Snippet snippet = random_program(kinds[seed % kinds.size()], seed, SNIPPET_BASE, 1, {}, {}).snippet;
    const auto count = [&](std::string_view stage, const ir::Function& function) {
      if (stage != "lift") return;
      for (const ir::Instruction& each : function.instructions) {
        guesses += each.op == ir::Op::kDiffers ? 1 : 0;
        host_quotients += each.op == ir::Op::kFloatDiv && (each.aux & ir::kUnchecked) != 0 ? 1 : 0;
        const bool is_of_call = each.op == ir::Op::kStore &&
                                snippet.code.at(function.address + each.guest - snippet.address) == 0xe8;
        stores_of_own_address += is_of_call && ir::Access(each.aux) == ir::Access::kStack ? 1 : 0;
      }
    };
    frontend::GuestCode code;
    code.executable = {{snippet.address, snippet.code}};
    code.mode = Mode::k32;
    code.global_offset_table = kGlobalOffsetTable;
    for (const auto& [slot, expected] : snippet.slots) code.likely_pointers.push_back({slot, expected});
    translator::translate(
        code, {.variant = {}, .wanted = {&snippet.address, 1}, .whole_module = true, .observer = count});
    translator::translate(code, {.variant = {},
                                 .scope = abi::Scope::kFloatSlowPath,
                                 .wanted = {&snippet.address, 1},
                                 .observer = count});
  }
  CHECK(guesses > 5);
  CHECK(host_quotients > 10);
  CHECK(stores_of_own_address > 10);
}

}  // namespace
}  // namespace transom::isa
