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

}  // namespace

Reg select_vector_constant(Selection& s, ir::Halves halves) {
  const auto [low, high] = halves;
  if (auto inst = immediate_for(low); inst && (high == low || high == 0)) {
    inst->result_size = high == low ? ir::kVectorBytes : 8;
    return define_vector(s, *inst);
  }
  if (const auto* known = std::ranges::find(abi::kVectorConstants, halves);
      known != abi::kVectorConstants.end()) {
    return define_vector(s, {.opcode = Opcode::kVLoadConstant, .imm = known - abi::kVectorConstants.begin()});
  }
  if (high == low) {
    const uint8_t size = low == ir::repeat(4, low) ? 4 : 8;
    return define_vector(
        s, {.opcode = Opcode::kVDupGeneral, .size = size, .n = s.code.constant(low & ir::low_bits(8 * size))});
  }
  const Reg lower = define_vector(s, {.opcode = Opcode::kVFromGeneral, .n = s.code.constant(low)});
  return high == 0
             ? lower
             : define_vector(
                   s, {.opcode = Opcode::kVInsGeneral, .amount = 1, .n = s.code.constant(high), .a = lower});
}

}  // namespace transom::aarch64
