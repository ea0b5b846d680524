#include <doctest/doctest.h>

#include "ir/passes/vector_code.h"

namespace transom::ir {
namespace {

TEST_CASE_FIXTURE(VectorCode, "a chain of arithmetic is checked once, before it changes a register") {
  for (int i = 0; i < 4; ++i) update(vector_slot(0), Op::kFloatAdd, 16 * i);
  optimise();
  CHECK(body() != 0);
  CHECK(all(Op::kFloatIsExact).size() == 1);
  CHECK(all(Op::kStoreContext).empty());
  for (const Instruction& load : all(Op::kLoadVector)) CHECK((load.replay && load.guest == 0));
  CHECK(all(Op::kRedo, function.blocks[body()].successors[1]).size() == 1);
}

TEST_CASE_FIXTURE(VectorCode, "a slow-path function has a form for each need, and never leaves") {
  function.is_slow_path = true;
  using Form = std::pair<bool, uint64_t>;  // whether on the host, and with which repairs
  std::vector<Form> expected = {
      {true, 0}, {true, kRepairNans | kRepairFlushing}, {true, kRepairNans}, {false, 0}};
  SUBCASE("on most hosts") {}
  SUBCASE("with x86's floats") {
    function.has_x86_floats = true;
    expected.erase(expected.begin() + 1);
  }
  for (int i = 0; i < 4; ++i) update(vector_slot(0), Op::kFloatAdd, 16 * i);
  optimise();
  std::vector<Form> forms;
  for (const BlockId id : function.layout) {
    CHECK(all(Op::kRedo, id).empty());
    const std::vector<Instruction> sums = all(Op::kFloatAdd, id);
    if (sums.empty()) continue;
    CHECK(sums.size() == 4);
    forms.emplace_back((sums[0].aux & kUnchecked) != 0, sums[0].imm);
  }
  CHECK(std::ranges::is_permutation(forms, expected));
}

TEST_CASE_FIXTURE(VectorCode, "arithmetic stays checked where a wrong NaN could be seen") {
  update(vector_slot(0), Op::kFloatAdd, 0);
  unsigned lane_size = 4;
  SUBCASE("by a fault of a store") { store_to_memory(); }
  SUBCASE("through its bits") { update(vector_slot(0), Op::kVAnd, 16); }
  SUBCASE("as another type") { lane_size = 8; }
  update(vector_slot(0), Op::kFloatMul, 32, lane_size);
  optimise();
  const std::vector<Instruction> sums = all(Op::kFloatAdd);
  REQUIRE(sums.size() == 1);
  const bool is_checked_alone = (sums[0].aux & kUnchecked) == 0;
  CHECK((is_checked_alone || (all(Op::kFloatIsExact).size() == 1 && all(Op::kFloatMul).empty())));
}

TEST_CASE_FIXTURE(VectorCode, "clustered loads spare the stores of an upper half") {
  for (int i = 0; i < 3; ++i) update(upper_slot(0), Op::kVAdd, 16 * i);
  optimise();
  CHECK(all(Op::kStoreContext).size() == 1);
  for (const Instruction& load : all(Op::kLoadVector)) CHECK(load.guest == 0);
  CHECK(bool{all(Op::kLoadVector).back().replay});
}

TEST_CASE_FIXTURE(VectorCode, "a register that changes within a cluster is stored after its last load") {
  update(upper_slot(0), Op::kVAdd, 0);
  advance_pointer();
  for (int i = 0; i < 3; ++i) update(upper_slot(0), Op::kVAdd, 16 * i);
  optimise();
  const auto code = function.code_of(0);
  const auto first_store = std::ranges::find(code, Op::kStoreContext, &Instruction::op);
  CHECK(std::ranges::count(code.begin(), first_store, Op::kLoadVector, &Instruction::op) == 4);
  CHECK(all(Op::kStoreContext).size() == 2);
}

TEST_CASE_FIXTURE(VectorCode, "a cluster never has a store to memory") {
  update(upper_slot(0), Op::kVAdd, 0);
  store_to_memory();
  update(upper_slot(0), Op::kVAdd, 16);
  optimise();
  CHECK(all(Op::kLoadVector).back().guest == 2);
}

// Each step of the ladder computes on xmm0, and goes up or down. News from the top comes down a step a round.
TEST_CASE_FIXTURE(VectorCode, "lanes count as zero only if they are on every way in") {
  BlockId steps = 3;
  unsigned loaded_at_top = kVectorBytes;
  SUBCASE("a scalar at both ends") { loaded_at_top = 8; }
  SUBCASE("a whole vector at the top") {}
  SUBCASE("of a ladder too long to settle") { steps = 30; }
  const auto load_and_jump = [&](unsigned size, BlockId target) {
    b.store_context(vector_slot(0), b.emit(Op::kLoadVector, size, {b.constant(0x1000)}));
    b.jump(target);
  };
  load_and_jump(8, 1);
  for (BlockId step = 1; step <= steps; ++step) {
    b.begin_block(b.new_block());
    b.emit(Op::kFloatSqrt, 8, {b.load_context(vector_slot(0))}, kScalar);
    b.branch(b.load_context(gpr_slot(0)), std::max(step - 1, 1U), step + 1);
  }
  b.begin_block(b.new_block());
  load_and_jump(loaded_at_top, steps);
  function.update_predecessors();
  promote_context(function);
  find_zero_lanes(function);
  const Value at_bottom = all(Op::kFloatSqrt, 1).at(0).args[0];
  CHECK(result_bytes(function[at_bottom]) == loaded_at_top);
}

}  // namespace
}  // namespace transom::ir
