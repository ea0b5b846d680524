// The cheapest way to a vector constant.
#include <algorithm>

#include "backends/aarch64/vector/select.h"
#include "loader/abi/vector_constants.h"

namespace transom::aarch64 {
namespace {

// The one instruction that fills 64 bits with this, if there is one.
std::optional<Inst> immediate_for(uint64_t bits) {
  if (bits == (bits & ir::repeat(1, 1)) * 0xff)
    return Inst{.opcode = Opcode::kVMovi, .imm = static_cast<int64_t>(bits)};
  for (const uint8_t size : {1, 2, 4}) {
    for (uint8_t shift = 0; shift < 8 * size; shift += 8) {
      for (const Opcode opcode : {Opcode::kVMovi, Opcode::kVMvni}) {
        const uint64_t wanted = opcode == Opcode::kVMovi ? bits : ~bits;
        const uint8_t byte = wanted >> shift;
        if (wanted == ir::repeat(size, uint64_t{byte} << shift)) {
          return Inst{.opcode = opcode, .size = size, .amount = shift, .imm = byte};
        }
      }
    }
  }
  return std::nullopt;
}

Inst instruction_for(CodeBuilder& code, ir::Halves halves) {
  const auto [low, high] = halves;
  if (auto inst = immediate_for(low); inst && (high == low || high == 0)) {
    inst->result_size = high == low ? ir::kVectorBytes : 8;
    return *inst;
  }
  size_t number = std::ranges::find(abi::kVectorConstants, halves) - abi::kVectorConstants.begin();
  if (number == abi::kVectorConstants.size()) number += code.literal(halves);
  return {.opcode = Opcode::kVLoadConstant, .imm = static_cast<int64_t>(number)};
}

// The cache's entry for a constant, or else its oldest, moved to the front.
CodeBuilder::CachedVector& recall(CodeBuilder::VectorConstants& cache, ir::Halves halves) {
  auto* const entry =
      std::ranges::find(cache.begin(), cache.end() - 1, halves, &CodeBuilder::CachedVector::halves);
  std::rotate(cache.begin(), entry, entry + 1);
  return cache.front();
}

}  // namespace

Reg make_vector_constant(Selection& s, ir::Halves halves) {
  const Reg reg = define_vector(s, instruction_for(s.code, halves));
  recall(s.code.vector_constants, halves) = {halves, reg};
  return reg;
}

Reg select_vector_constant(Selection& s, ir::Halves halves) {
  CodeBuilder::CachedVector& entry = recall(s.code.vector_constants, halves);
  if (entry.halves != halves || entry.reg == kNoReg)
    entry = {halves, define_vector(s, instruction_for(s.code, halves))};
  return entry.reg;
}

}  // namespace transom::aarch64
