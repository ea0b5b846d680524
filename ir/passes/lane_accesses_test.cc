#include <doctest/doctest.h>

#include <string>

#include "ir/passes/vector_code.h"

namespace transom::ir {
namespace {

struct OrderedCode : VectorCode {
  OrderedCode() { function.is_ordered = true; }

  void load(unsigned number) { set(number, b.emit(Op::kLoadVector, kVectorBytes, {pointer()})); }
  void store(unsigned number) {
    const Value address = pointer();
    b.emit(Op::kStoreVector, kVectorBytes, {address, xmm(number)});
    b.begin_guest_instruction(guest++);
  }
  void combine(Op op, unsigned number, unsigned other) {
    set(number, b.emit(op, 4, {xmm(number), xmm(other)}));
  }
  void look_at(unsigned number) { b.store_context(gpr_slot(2), b.emit(Op::kExtractLane, 4, {xmm(number)})); }
  Value pointer() { return b.load_context(gpr_slot(0)); }

  // A letter for each vector access: L for a lane access, and - for any other.
  std::string marks() {
    optimise();
    std::string letters;
    for (const Instruction& each : function.instructions) {
      if (each.op == Op::kLoadVector || each.op == Op::kStoreVector) letters += each.is_lane_access ? 'L' : '-';
    }
    return letters;
  }
};

TEST_CASE_FIXTURE(OrderedCode, "the operands and results of lane arithmetic are lane accesses") {
  load(0);
  load(1);
  combine(Op::kVAdd, 0, 1);
  store(0);
  CHECK(marks() == "LLL");
}

TEST_CASE_FIXTURE(OrderedCode, "a vector that is also copied keeps its order") {
  load(0);
  combine(Op::kVAdd, 1, 0);
  store(0);
  CHECK(marks() == "--");
}

TEST_CASE_FIXTURE(OrderedCode, "a flag that is read through a comparison keeps its order") {
  load(0);
  load(1);
  combine(Op::kVEqual, 0, 2);
  combine(Op::kVAdd, 1, 2);
  combine(Op::kVOr, 0, 1);
  look_at(0);
  CHECK(marks() == "-L");
}

TEST_CASE_FIXTURE(OrderedCode, "a store of a cleared register keeps its order") {
  const Value old = xmm(0);
  set(0, b.emit(Op::kVXor, 4, {old, old}));
  store(0);
  CHECK(marks() == "-");
}

TEST_CASE_FIXTURE(OrderedCode, "only in a loop are the moves of a copy lane accesses") {
  load(1);
  store(1);
  b.jump(1);
  b.begin_block(b.new_block());
  load(0);
  store(0);
  advance_pointer();
  b.branch(b.load_context(gpr_slot(1)), 1, 2);
  b.begin_block(b.new_block());
  CHECK(marks() == "--LL");
}

}  // namespace
}  // namespace transom::ir
