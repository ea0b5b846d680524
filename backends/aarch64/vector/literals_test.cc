#include <doctest/doctest.h>

#include <cstring>

#include "backends/aarch64/emitter.h"
#include "loader/abi/vector_constants.h"

namespace transom::aarch64 {
namespace {

TEST_CASE("a load reaches its literal, however long the function is") {
  size_t length = 3;
  SUBCASE("short") {}
  SUBCASE("longer than a load's reach") { length = 1 << 18; }
  Function function;
  function.literals = {{1, 2}, {3, 4}};
  function.instructions.assign(length, {.opcode = Opcode::kMove, .d = gpr(0), .n = gpr(1)});
  function.instructions[0] = {
      .opcode = Opcode::kVLoadConstant, .d = vector(5), .imm = abi::kVectorConstants.size() + 1};
  function.blocks.push_back({.end = static_cast<uint32_t>(length)});
  function.layout = {0};
  Emitter emitter;
  emitter.add_function(function);

  const auto* const load = reinterpret_cast<const vx::Instruction*>(emitter.code().data());
  REQUIRE(load->Mask(vx::LoadLiteralMask) == vx::LDR_q_lit);
  CHECK(load->GetRt() == 5);
  const size_t place = size_t{4} * load->GetImmLLiteral();
  ir::Halves literal = {};
  REQUIRE(place + sizeof literal <= emitter.offset());
  std::memcpy(&literal, &emitter.code()[place], sizeof literal);
  CHECK(literal == function.literals[1]);
  // One that lies among the instructions is jumped over.
  if (place < 4 * length)
    CHECK(load->GetNextInstruction()->GetImmPCOffsetTarget() ==
          load->GetInstructionAtOffset(place + sizeof literal));
}

}  // namespace
}  // namespace transom::aarch64
