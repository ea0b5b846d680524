#include <doctest/doctest.h>

#include "ir/passes/vector_code.h"

namespace transom::ir {
namespace {

TEST_CASE_FIXTURE(VectorCode, "a computation is shared with the blocks that only its own leads to") {
  const auto sum = [&](unsigned target, unsigned first, unsigned second) {
    set(target, b.emit(Op::kVAdd, 2, {xmm(first), xmm(second)}));
  };
  sum(2, 0, 1);
  b.branch(b.load_context(gpr_slot(0)), 1, 2);
  for (int way = 0; way < 2; ++way) {
    b.begin_block(b.new_block());
    sum(3, 1, 0);
    sum(4, 0, 5);
    if (way == 0) b.end_block(Op::kExit, b.constant(0x1000), 0);
  }
  optimise();
  for (const BlockId id : {0, 1, 2}) CHECK(all(Op::kVAdd, id).size() == 1);
}

TEST_CASE_FIXTURE(VectorCode, "addresses are shared although their scaled indices are not") {
  for (const int64_t offset : {4, 8}) {
    const Value base = b.load_context(gpr_slot(0));
    const Value index = b.shl(8, b.load_context(gpr_slot(1)), b.constant(2));
    b.load(4, b.offset(b.add(8, base, index), offset));
  }
  optimise();
  const std::vector<Instruction> loads = all(Op::kLoad);
  CHECK(function[loads.at(0).args[0]].args[0] == function[loads.at(1).args[0]].args[0]);
}

}  // namespace
}  // namespace transom::ir
