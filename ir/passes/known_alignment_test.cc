#include <doctest/doctest.h>

#include "ir/passes/vector_code.h"

namespace transom::ir {
namespace {

struct AlignedCode : VectorCode {
  Value gpr(unsigned number) { return b.load_context(gpr_slot(number)); }

  void load(Value address, unsigned alignment = 16) {
    b.emit(Op::kLoadVector, kVectorBytes, {b.emit(Op::kAligned, 8, {address}, alignment)});
  }

  void advance(unsigned number, int64_t step) {
    b.store_context(gpr_slot(number), b.offset(gpr(number), step));
    b.begin_guest_instruction(++guest);
  }

  // Block 1 is the loop, and block 2 follows it.
  void loop(const auto& write_body) {
    b.jump(1);
    b.begin_block(b.new_block());
    b.begin_guest_instruction(++guest);
    write_body();
    b.branch(gpr(7), 1, 2);
    b.begin_block(b.new_block());
  }
};

TEST_CASE_FIXTURE(AlignedCode, "an address is probed again only if its low bits may differ") {
  int64_t step = 48;
  unsigned alignment = 16;
  size_t probes = 2;
  SUBCASE("the same") { probes = 1; }
  SUBCASE("others") { step = 8; }
  SUBCASE("more of them") { step = alignment = 32; }
  load(gpr(0));
  advance(0, step);
  load(gpr(0), alignment);
  optimise();
  CHECK(all(Op::kAligned).size() == probes);
}

TEST_CASE_FIXTURE(AlignedCode, "a pointer stays aligned round a loop whose step is") {
  int64_t step = 32;
  bool is_probed_before = true;
  size_t probes = 1;
  SUBCASE("both") { probes = 0; }
  SUBCASE("an odd step") { step = 8; }
  SUBCASE("an unknown start") { is_probed_before = false; }
  if (is_probed_before) load(gpr(0));
  loop([&] {
    load(gpr(0));
    advance(0, step);
  });
  optimise();
  CHECK(all(Op::kAligned, 1).size() == probes);
}

TEST_CASE_FIXTURE(AlignedCode, "what one way from a branch learns does not hold on the other") {
  b.branch(gpr(7), 1, 2);
  for (int way = 0; way < 2; ++way) {
    b.begin_block(b.new_block());
    load(gpr(0));
    if (way == 0) b.end_block(Op::kExit, b.constant(0x1000), 0);
  }
  optimise();
  CHECK(all(Op::kAligned, 1).size() == 1);
  CHECK(all(Op::kAligned, 2).size() == 1);
}

TEST_CASE_FIXTURE(AlignedCode, "an aligned index is added after the probe") {
  b.store_context(gpr_slot(1), b.constant(0));
  loop([&] {
    const Value base = gpr(0);
    load(b.add(8, base, gpr(1)));
    advance(1, 16);
  });
  optimise();
  const Instruction& probed = function[all(Op::kAligned, 1).at(0).args[0]];
  CHECK((probed.op == Op::kPhi && probed.aux == gpr_slot(0)));
}

}  // namespace
}  // namespace transom::ir
