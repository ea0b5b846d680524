#include <ranges>
#include <vector>

#include "ir/passes/passes.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <stdexcept>

#include "ir/builder.h"
#include "ir/verifier.h"

namespace transom::ir {
namespace {

constexpr Slot kA = gpr_slot(0);
constexpr Slot kB = gpr_slot(1);

struct Fixture {
  Fixture() {
    b.begin_block(b.new_block());
    function.blocks[0].entry = Entry::kOuter;
    next_guest();
  }

  void next_guest() { b.begin_guest_instruction(guest++); }

  void finish(FlagMask flags_read = 0) {
    next_guest();
    b.end_block(Op::kExit, b.constant(0x1000), flags_read);
    function.update_predecessors();
    for (const Pass& pass : kPasses) {
      pass.run(function);
      verify(function);
    }
  }

  [[nodiscard]] long count(Op op) const {
    return std::ranges::count(function.instructions, op, &Instruction::op);
  }
  [[nodiscard]] const Instruction& stored_in(Slot slot) const {
    const auto is_store = [&](const Instruction& i) { return i.op == Op::kStoreContext && i.aux == slot; };
    const auto backwards = std::views::reverse(function.instructions);
    const auto store = std::ranges::find_if(backwards, is_store);
    REQUIRE(store != backwards.end());
    return function[store->args[0]];
  }

  void compare_a_with(uint64_t number) {
    next_guest();
    b.store_flags(kAllFlags, b.emit(Op::kSubFlags, 8, {b.load_context(kA), b.constant(number)}));
  }

  // a = b; a = [a]
  void copy_then_load() {
    b.store_context(kA, b.load_context(kB));
    next_guest();
    loaded = b.load(8, b.load_context(kA));
    b.store_context(kA, loaded);
  }

  Function function;
  Builder b{function};
  uint64_t guest = 0;
  Value loaded = kNoValue;
};

TEST_CASE_FIXTURE(Fixture, "constants fold through the context, in the width of each op") {
  b.store_context(kA, b.constant(0xffff'ffff));
  next_guest();
  b.store_context(kB, b.add(4, b.load_context(kA), b.constant(3)));
  finish();
  CHECK(stored_in(kB).op == Op::kConstant);
  CHECK(stored_in(kB).imm == 2);
}

TEST_CASE_FIXTURE(Fixture, "extending a value that is narrow already is no work") {
  b.store_context(kA, b.zero_extend(b.load(2, b.load_context(kB)), 4));
  finish();
  CHECK(stored_in(kA).op == Op::kLoad);
}

TEST_CASE_FIXTURE(Fixture, "equal computations are shared") {
  for (const Slot slot : {gpr_slot(2), gpr_slot(3)}) {
    next_guest();
    b.store_context(slot, b.emit(Op::kMul, 8, {b.load_context(kA), b.load_context(kB)}));
  }
  finish();
  CHECK(count(Op::kMul) == 1);
}

TEST_CASE_FIXTURE(Fixture, "flags that are set again unread are never computed") {
  compare_a_with(1);
  compare_a_with(2);
  finish(kAllFlags);
  CHECK(count(Op::kSubFlags) == 1);
}

TEST_CASE_FIXTURE(Fixture, "a flag stays live across a fault even if its reader folds away") {
  b.store_flag(kCarry, b.constant(1));
  next_guest();
  const Value load = b.load(8, b.load_context(kA));
  next_guest();
  b.store_context(kB, b.test(Condition::kBelow));
  finish();
  CHECK(stored_in(kB).op == Op::kConstant);
  CHECK(function[load].live_flags == kCarry);
  CHECK(count(Op::kStoreFlags) == 1);
}

TEST_CASE_FIXTURE(Fixture, "a store that a guest store's fault could see stays") {
  b.store_context(kA, b.constant(1));
  next_guest();
  b.store(8, b.load_context(kB), b.constant(0));
  next_guest();
  b.store_context(kA, b.constant(2));
  finish();
  CHECK(count(Op::kStoreContext) == 2);
}

TEST_CASE_FIXTURE(Fixture, "a load that makes a store needless replays from that store's instruction") {
  copy_then_load();
  finish();
  CHECK(count(Op::kStoreContext) == 1);
  CHECK(bool{function[loaded].replay});
  CHECK(function[loaded].guest == 0);
}

TEST_CASE_FIXTURE(Fixture, "precise code has no replays") {
  function.may_replay = false;
  copy_then_load();
  finish();
  CHECK(count(Op::kStoreContext) == 2);
  CHECK_FALSE(bool{function[loaded].replay});
}

TEST_CASE_FIXTURE(Fixture, "a loop takes its counter and its flags as parameters") {
  const BlockId loop = b.new_block();
  const BlockId done = b.new_block();
  b.jump(loop);
  b.begin_block(loop);
  b.store_context(kA, b.add(8, b.load_context(kA), b.constant(1)));
  b.branch(b.test(Condition::kBelow), loop, done);
  b.begin_block(done);
  finish();
  CHECK(function.blocks[loop].live_flags == kCarry);
  CHECK(function[stored_in(kA).args[0]].op == Op::kPhi);
  CHECK(count(Op::kLoadContext) == 0);
}

TEST_CASE_FIXTURE(Fixture, "the verifier refuses a fault after a store to the context") {
  b.store_context(kA, b.constant(1));
  b.load(8, b.constant(8));
  CHECK_THROWS_WITH_AS(finish(), doctest::Contains("can fault"), std::logic_error);
}

TEST_CASE_FIXTURE(Fixture, "the builder refuses arguments that do not fit the op") {
  const Value one = b.constant(1);
  const Value vector = b.load_context(vector_slot(0));
  CHECK_THROWS_WITH_AS(b.store_context(vector_slot(0), one), doctest::Contains("wrong type"), std::logic_error);
  CHECK_THROWS_AS(b.add(8, one, vector), std::logic_error);
  CHECK_THROWS_AS(b.emit(Op::kAdd, 8, {one}), std::logic_error);
  CHECK_THROWS_AS(b.emit(Op::kAdd, 8, {one, one, one}), std::logic_error);
}

TEST_CASE_FIXTURE(Fixture, "the verifier refuses a replacement of another type") {
  const Value vector = b.load_context(vector_slot(0));
  const Value sum = b.add(8, b.constant(1), b.constant(2));
  replace(function[sum], vector);
  CHECK_THROWS_WITH_AS(finish(), doctest::Contains("another type"), std::logic_error);
}

TEST_CASE_FIXTURE(Fixture, "a branch round the setting of flags stays only if they are live") {
  const BlockId sets = b.new_block();
  const BlockId done = b.new_block();
  b.branch(b.load_context(kB), sets, done);
  b.begin_block(sets);
  compare_a_with(1);
  b.jump(done);
  b.begin_block(done);
  SUBCASE("live") {
    finish(kCarry);
    CHECK(function.layout.size() == 3);
  }
  SUBCASE("dead") {
    finish();
    CHECK(function.layout.size() == 1);
    CHECK(count(Op::kSubFlags) == 0);
  }
}

TEST_CASE_FIXTURE(Fixture, "the verifier refuses a value that crosses into a head") {
  const Value value = b.load(8, b.constant(8));
  const BlockId head = b.new_block();
  b.branch(value, head, head);
  b.begin_block(head);
  b.store_context(kA, value);
  CHECK_THROWS_WITH_AS(finish(), doctest::Contains("does not reach"), std::logic_error);
}

}  // namespace
}  // namespace transom::ir
