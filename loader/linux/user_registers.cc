#include "loader/linux/user_registers.h"

#include <algorithm>
#include <cstring>

#include "loader/helpers/float_unit.h"
#include "loader/x87/xsave.h"

namespace transom::os {
namespace {

using enum abi::Gpr;

constexpr abi::Gpr kUserOrder[] = {kR15, kR14, kR13, kR12, kRbp, kRbx, kR11, kR10,
                                   kR9,  kR8,  kRax, kRcx, kRdx, kRsi, kRdi};
constexpr uint64_t kCodeSegment = 0x33;
constexpr uint64_t kStackSegment = 0x2b;
constexpr uint64_t kWritableFlags = 0x5'4dd5;  // the arithmetic ones, TF, DF, NT, RF and AC

}  // namespace

GeneralRegisters general_registers(const runtime::Thread& thread, int64_t call) {
  GeneralRegisters registers = {{},   thread.registers.rip, thread.rflags(),
                                call, thread.state.fs_base, thread.state.gs_base};
  std::ranges::copy(thread.registers.gpr, registers.gpr);
  return registers;
}

void set_general_registers(runtime::Thread& thread, const GeneralRegisters& registers) {
  std::ranges::copy(registers.gpr, thread.registers.gpr);
  thread.registers.rip = registers.rip;
  thread.set_rflags(registers.rflags);
  thread.state.fs_base = registers.fs_base;
  thread.state.gs_base = registers.gs_base;
}

UserRegisters to_user_registers(const GeneralRegisters& registers) {
  UserRegisters user = {.gpr = {},
                        .call = registers.call,
                        .rip = registers.rip,
                        .cs = kCodeSegment,
                        .rflags = registers.rflags,
                        .rsp = registers.gpr[kRsp],
                        .ss = kStackSegment,
                        .fs_base = registers.fs_base,
                        .gs_base = registers.gs_base,
                        .data_segments = {}};
  for (size_t i = 0; i < std::size(kUserOrder); ++i) user.gpr[i] = registers.gpr[kUserOrder[i]];
  return user;
}

bool from_user_registers(const UserRegisters& user, GeneralRegisters& registers) {
  const auto selector = [](uint64_t word) { return static_cast<uint16_t>(word); };
  if (selector(user.cs) != kCodeSegment || selector(user.ss) != kStackSegment ||
      std::ranges::any_of(user.data_segments, selector) ||
      std::max(user.fs_base, user.gs_base) >= kGuestAddressLimit) {
    return false;
  }
  for (size_t i = 0; i < std::size(kUserOrder); ++i) registers.gpr[kUserOrder[i]] = user.gpr[i];
  registers.gpr[kRsp] = user.rsp;
  registers.rip = user.rip;
  registers.rflags = (registers.rflags & ~kWritableFlags) | (user.rflags & kWritableFlags);
  registers.call = user.call;
  registers.fs_base = user.fs_base;
  registers.gs_base = user.gs_base;
  return true;
}

void read_vector_state(const runtime::Thread& thread, abi::XsaveArea& area) {
  abi::Vector xmm[abi::kGuestRegisters];
  runtime::read_vector_registers(xmm);
  x87::save(thread.state, xmm, helpers::read_mxcsr(thread.state), area);
}

bool write_vector_state(runtime::Thread& thread, const abi::XsaveArea& area, uint64_t components) {
  abi::Vector xmm[abi::kGuestRegisters];
  uint32_t mxcsr = 0;
  if (!x87::restore(area, components, thread.state, xmm, mxcsr)) return false;
  runtime::write_vector_registers(xmm);
  helpers::write_mxcsr(thread.state, mxcsr);
  return true;
}

void name_components(abi::XsaveArea& area) {
  std::memcpy(area.legacy.software, &abi::kAllComponents, sizeof abi::kAllComponents);
}

}  // namespace transom::os
