// The instructions that combine a step's result with what d holds. Each is selected with that third operand in
// a. Where the allocator cannot make d the same register, the two parts are emitted instead, so it is never
// longer than they are.
#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

struct Accumulation {
  Opcode fused;
  Opcode step;
  Opcode combine;
  uint8_t widening;  // how many times larger than the step's size the lanes of its result are
};

inline constexpr auto kAccumulations = [] {
  using enum Opcode;
  return std::to_array<Accumulation>({
      {kVUsra, kVUshr, kVAdd, 1},
      {kVSsra, kVSshr, kVAdd, 1},
      {kVMla, kVMul, kVAdd, 1},
      {kVMls, kVMul, kVSub, 1},
      {kVUadalp, kVUaddlp, kVAdd, 2},
      {kVUmlal, kVUmull, kVAdd, 2},
      {kVUmlal2, kVUmull2, kVAdd, 2},
      {kVSmlal, kVSmull, kVAdd, 2},
      {kVSmlal2, kVSmull2, kVAdd, 2},
      // Only where a has no bits in the field that these replace.
      {kVSli, kVShl, kVOrr, 1},
      {kVSri, kVUshr, kVOrr, 1},
  });
}();

}  // namespace transom::aarch64
