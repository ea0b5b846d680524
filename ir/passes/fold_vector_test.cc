#include <doctest/doctest.h>

#include "ir/passes/vector_code.h"

namespace transom::ir {
namespace {

struct FoldedCode : VectorCode {
  Value shuffle(Value first, Value second, std::array<unsigned, 4> lanes) {
    const auto [low, high] = halves_of(lane_pattern(4, [&](unsigned i) { return lanes[i]; }));
    return b.emit(Op::kShuffle, 1, {b.constant(high), first, second}, 0, low);
  }
  Value splat(uint64_t half) {
    return b.emit(Op::kVectorConstant, kVectorBytes, {b.constant(half), b.constant(half)});
  }

  // What becomes of a value.
  Instruction folded(Value value) {
    set(15, value);
    optimise();
    return function[all(Op::kStoreContext).back().args[0]];
  }
};

TEST_CASE_FIXTURE(FoldedCode, "shuffles that put each byte back give their source") {
  unsigned last = 5;
  SUBCASE("each") {}
  SUBCASE("all but some") { last = 6; }
  const Value source = xmm(0);
  const Value result = shuffle(source, shuffle(source, source, {2, 3, 0, 0}), {0, 1, 4, last});
  CHECK(folded(result).op == (last == 5 ? Op::kPhi : Op::kShuffle));
}

TEST_CASE_FIXTURE(FoldedCode, "a pack that cannot saturate is a shuffle") {
  struct Case {
    Op pack;
    Op shift;
    unsigned least_count;
  };
  Case each = {Op::kVPack, Op::kVShr, 16};
  SUBCASE("unsigned") {}
  SUBCASE("signed") { each = {Op::kVPackSigned, Op::kVSar, 16}; }
  SUBCASE("signed, of unsigned lanes") { each = {Op::kVPackSigned, Op::kVShr, 17}; }
  for (const unsigned count : {each.least_count, each.least_count - 1}) {
    const Value shifted = b.emit(each.shift, 4, {xmm(0)}, count);
    set(count - 14, b.emit(each.pack, 4, {shifted, shifted}));
  }
  optimise();
  CHECK(all(Op::kShuffle).size() == 1);
  CHECK(function[all(each.pack).at(0).args[0]].aux == each.least_count - 1);
}

TEST_CASE_FIXTURE(FoldedCode, "packed masks are still a mask") {
  const Value mask = b.emit(Op::kVGreater, 2, {xmm(0), xmm(1)});
  CHECK(folded(b.emit(Op::kVSar, 1, {b.emit(Op::kVPackSigned, 2, {mask, mask})}, 7)).op == Op::kShuffle);
}

TEST_CASE_FIXTURE(FoldedCode, "a constant is shifted lane by lane") {
  const Value left = b.emit(Op::kVShl, 2, {splat(~uint64_t{0})}, 7);
  const Instruction result = folded(b.emit(Op::kVShr, 4, {left}, 12));
  REQUIRE(result.op == Op::kVectorConstant);
  CHECK(halves_of(function, result)[1] == repeat(4, 0xff80'ff80 >> 12));
}

TEST_CASE_FIXTURE(FoldedCode, "the end of SHA-256's schedule adds its middle words itself") {
  unsigned first_word = 1;
  SUBCASE("those") {}
  SUBCASE("not others") { first_word = 0; }
  const Value zero = splat(0);
  const Value last = xmm(2);
  const Value middle = shuffle(xmm(1), last, {first_word, 2, 3, 4});
  const Value sum = b.emit(Op::kVAdd, 4, {xmm(0), middle});
  const Instruction end =
      folded(b.emit(Op::kSha256EndSchedule, 4, {sum, zero, shuffle(zero, last, {2, 3, 6, 7})}));
  for (unsigned i = 0; i < 3; ++i) {
    const Instruction& argument = function[end.args[i]];
    CHECK((argument.op == Op::kPhi && argument.aux == vector_slot(i)) == (first_word == 1));
  }
}

TEST_CASE_FIXTURE(FoldedCode, "an upper half is not cleared twice, even across a join") {
  b.store_context(upper_slot(0), splat(0));
  b.jump(1);
  b.begin_block(b.new_block());
  b.store_context(upper_slot(0), splat(0));
  b.branch(b.load_context(gpr_slot(0)), 1, 2);
  b.begin_block(b.new_block());
  optimise();
  CHECK(all(Op::kStoreContext, 0).size() == 1);
  CHECK(all(Op::kStoreContext, 1).empty());
}

}  // namespace
}  // namespace transom::ir
