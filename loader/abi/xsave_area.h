// The memory image of fxsave, and of xsave in its standard form, on the guest processor.
#pragma once

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::abi {

// State components, as bits of XCR0.
inline constexpr uint64_t kX87Component = 1;
inline constexpr uint64_t kSseComponent = 2;
inline constexpr uint64_t kAvxComponent = 4;
inline constexpr uint64_t kAllComponents = 7;

inline constexpr uint32_t kMxcsrMask = 0xffff;

struct X87Image {
  uint16_t control;
  uint16_t status;
  uint8_t in_use;
  uint8_t reserved;
  uint16_t last_opcode;
  uint64_t last_instruction;
  uint64_t last_operand;
  uint32_t mxcsr;  // these two belong to the SSE component
  uint32_t mxcsr_mask;
  Vector stack[8];  // from st0
};

struct FxsaveArea {
  X87Image x87;
  Vector xmm[kGuestRegisters];
  uint8_t reserved[48];
  uint8_t software[48];  // Linux describes the extended state of a signal frame here
};

struct XsaveArea {
  FxsaveArea legacy;
  uint64_t components;            // XSTATE_BV: those not named are in their initial state
  uint64_t compacted_components;  // XCOMP_BV
  uint64_t reserved[6];
  Vector ymm_high[kGuestRegisters];
};

static_assert(sizeof(X87Image) == sizeof(X87State::image));
static_assert(sizeof(FxsaveArea) == 512 && sizeof(XsaveArea) == 832);

}  // namespace transom::abi
