// Moves the guest's x87, SSE and AVX state to and from an fxsave or xsave image in the loader's own memory.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/thread_state.h"
#include "loader/abi/xsave_area.h"

namespace transom::x87 {

using XmmRegisters = std::span<abi::Vector, abi::kGuestRegisters>;
using ConstXmmRegisters = std::span<const abi::Vector, abi::kGuestRegisters>;

// Fills the whole area as xsave64 does for all components, with zeros in the reserved and software bytes.
void save(const abi::ThreadState& state, ConstXmmRegisters xmm, uint32_t mxcsr, abi::XsaveArea& area);

// Loads `wanted` components as xrstor64 does and resets the others, as a return from a signal does. Returns
// false, having changed nothing, where the instruction would fault. The caller installs `mxcsr`.
// For a bare fxsave image, zero the header and set its components and `wanted` to x87 and SSE.
[[nodiscard]] bool restore(const abi::XsaveArea& area, uint64_t wanted, abi::ThreadState& state,
                           XmmRegisters xmm, uint32_t& mxcsr);

// The state in which a program or a signal handler starts.
void reset(abi::ThreadState& state, XmmRegisters xmm, uint32_t& mxcsr);

// The x87 component alone. The image's MXCSR fields are left alone.
void save_x87(const abi::X87State& state, abi::X87Image& image);
void restore_x87(const abi::X87Image& image, abi::X87State& state);

// Loads both words, dropping reserved bits and working out whether an exception is now pending.
void set_control_and_status(abi::X87State& state, uint16_t control, uint16_t status);

}  // namespace transom::x87
