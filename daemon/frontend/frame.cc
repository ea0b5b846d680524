#include "daemon/frontend/frame.h"

#include <algorithm>

#include "loader/abi/registers.h"

namespace transom::frontend {
namespace {

using abi::kRbp;
using abi::kRsp;

bool sets_frame_pointer(const Instruction& instruction) {
  return instruction.mnemonic == ZYDIS_MNEMONIC_MOV && instruction.operands[0].is_gpr(kRbp) &&
         instruction.operands[1].is_gpr(kRsp);
}

// Whether an instruction copies an address in the frame elsewhere, or points a base at other memory.
bool exposes(const Instruction& instruction, uint16_t bases) {
  const auto is_base = [&](uint8_t number) { return number != kNoRegister && (bases >> number & 1) != 0; };
  const auto names_base = [&](const Operand& operand) {
    return operand.kind == OperandKind::kGpr && is_base(operand.number);
  };
  const Operand& first = instruction.operands[0];
  const Operand& second = instruction.operands[1];
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_ENTER: return true;
    case ZYDIS_MNEMONIC_LEAVE: return !is_base(kRbp);
    case ZYDIS_MNEMONIC_LEA: return names_base(first) != is_base(second.number) || is_base(second.index);
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP: return first.is_gpr(kRsp);
    case ZYDIS_MNEMONIC_MOV: return names_base(first) != names_base(second);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
      if (first.is_gpr(kRsp) && second.is_immediate()) return false;
      [[fallthrough]];
    default: return std::ranges::any_of(instruction.operands, names_base);
  }
}

}  // namespace

bool follows_epilogue(const GuestFunction& function, const GuestBlock& block) {
  if (block.count < 2) return false;
  const Instruction& before = function.instructions[block.first + block.count - 2];
  return before.mnemonic == ZYDIS_MNEMONIC_POP || before.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
         (before.mnemonic == ZYDIS_MNEMONIC_ADD && before.operands[0].is_gpr(kRsp));
}

uint16_t private_frame_bases(const GuestFunction& function) {
  if (!function.is_whole) return 0;
  // Code out of sight that runs in this frame might take its address.
  for (const GuestBlock& block : function.blocks) {
    const Instruction& last = function.instructions_of(block).back();
    const bool jumps = (last.flow == Flow::kJump || last.flow == Flow::kBranch) && last.has_direct_target();
    if (jumps && block.taken == kElsewhere && !follows_epilogue(function, block)) return 0;
  }
  const bool has_frame_pointer =
      std::ranges::any_of(function.instructions_of(function.blocks.front()), sets_frame_pointer);
  const uint16_t bases = 1 << kRsp | (has_frame_pointer ? 1 << kRbp : 0);
  const auto is_exposed = [&](const Instruction& instruction) { return exposes(instruction, bases); };
  return std::ranges::any_of(function.instructions, is_exposed) ? 0 : bases;
}

}  // namespace transom::frontend
