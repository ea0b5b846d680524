#include "loader/x87/xsave.h"

#include <algorithm>

#include "loader/x87/register_stack.h"

namespace transom::x87 {
namespace {

constexpr uint32_t kInitialMxcsr = 0x1f80;

}  // namespace

void set_control_and_status(abi::X87State& state, uint16_t control, uint16_t status) {
  state.control = (control & abi::kX87WritableControl) | abi::kX87AlwaysSetControl;
  state.status =
      status & ~control & abi::kX87Exceptions ? status | abi::kX87Pending : status & ~abi::kX87Pending;
}

void save_x87(const abi::X87State& state, abi::X87Image& image) {
  image.control = state.control;
  image.status = state.status;
  image.in_use = state.in_use;
  image.reserved = 0;
  image.last_opcode = state.last_opcode;
  image.last_instruction = state.last_instruction;
  image.last_operand = state.last_operand;
  for (unsigned i = 0; i < 8; ++i) {
    const abi::X87Register& value = state.registers[physical_number(state, i)];
    image.stack[i] = {value.significand, value.sign_and_exponent};
  }
}

void restore_x87(const abi::X87Image& image, abi::X87State& state) {
  set_control_and_status(state, image.control, image.status);
  state.in_use = image.in_use;
  state.last_opcode = image.last_opcode & 0x7ff;
  state.last_instruction = image.last_instruction;
  state.last_operand = image.last_operand;
  for (unsigned i = 0; i < 8; ++i) {
    state.registers[physical_number(state, i)] = {image.stack[i].low,
                                                  static_cast<uint16_t>(image.stack[i].high)};
  }
}

void save(const abi::ThreadState& state, ConstXmmRegisters xmm, uint32_t mxcsr, abi::XsaveArea& area) {
  area = {};
  save_x87(state.x87, area.legacy.x87);
  area.legacy.x87.mxcsr = mxcsr;
  area.legacy.x87.mxcsr_mask = abi::kMxcsrMask;
  std::ranges::copy(xmm, area.legacy.xmm);
  area.components = abi::kAllComponents;
  std::ranges::copy(state.ymm_high, area.ymm_high);
}

void reset(abi::ThreadState& state, XmmRegisters xmm, uint32_t& mxcsr) {
  state.x87 = {};
  std::ranges::fill(xmm, abi::Vector{});
  std::ranges::fill(state.ymm_high, abi::Vector{});
  mxcsr = kInitialMxcsr;
}

bool restore(const abi::XsaveArea& area, uint64_t wanted, abi::ThreadState& state, XmmRegisters xmm,
             uint32_t& mxcsr) {
  const bool loads_mxcsr = (wanted & (abi::kSseComponent | abi::kAvxComponent)) != 0;
  if ((area.components & ~abi::kAllComponents) | area.compacted_components | area.reserved[0]) return false;
  if (loads_mxcsr && (area.legacy.x87.mxcsr & ~abi::kMxcsrMask)) return false;

  reset(state, xmm, mxcsr);
  const uint64_t present = area.components & wanted;
  if (loads_mxcsr) mxcsr = area.legacy.x87.mxcsr;
  if (present & abi::kX87Component) restore_x87(area.legacy.x87, state.x87);
  if (present & abi::kSseComponent) std::ranges::copy(area.legacy.xmm, xmm.begin());
  if (present & abi::kAvxComponent) std::ranges::copy(area.ymm_high, state.ymm_high);
  return true;
}

}  // namespace transom::x87
