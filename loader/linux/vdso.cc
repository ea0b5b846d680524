#include "loader/linux/vdso.h"

#include <elf.h>

#include <ctime>

#include "loader/abi/vdso.h"
#include "loader/linux/arguments.h"
#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/syscall_table.h"
#include "loader/linux/thread_data.h"
#include "loader/memory/memory.h"
#include "loader/runtime/os.h"

namespace transom::os {
namespace {

constexpr uint32_t kClocksInVdso = 1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW |
                                   1 << CLOCK_REALTIME_COARSE | 1 << CLOCK_MONOTONIC_COARSE |
                                   1 << CLOCK_BOOTTIME | 1 << CLOCK_TAI;

constinit Range vdso;
constinit uint64_t vdso32_entry = 0;

// The x86-64 call that it stands for.
uint32_t work_of(runtime::Thread& thread) {
  const auto number = static_cast<uint32_t>(thread.registers.gpr[abi::kRax]);
  if (!thread_data(thread).is_i386_call) return number;
  // Any call may come through __kernel_vsyscall.
  const bool is_ordinary =
      thread.registers.rip - vdso32_entry < abi::kSigreturnOffset || number >= kSyscallLimit;
  return is_ordinary ? kSyscallLimit : i386::kRows[number].like;
}

}  // namespace

elf::Loaded map_vdso(bool is_32_bit) {
  const abi::Vdso library = abi::vdso_for(is_32_bit);
  const uint64_t address = memory::map_builtin(library.image, library.module);
  if (address == 0) return {};
  vdso = {address, address + library.image.size()};
  if (is_32_bit) vdso32_entry = address + to_pointer<Elf32_Ehdr>(address)->e_entry;
  return {.bias = address, .entry = vdso32_entry};
}

bool is_vdso_work(runtime::Thread& thread) {
  if (!vdso.contains(thread.registers.rip)) return false;
  const auto clock = static_cast<uint32_t>(guest_arguments(thread)[0]);
  switch (work_of(thread)) {
    case number_of("clock_gettime"):
    case number_of("clock_getres"): return clock < 32 && (kClocksInVdso >> clock & 1) != 0;
    case number_of("gettimeofday"):
    case number_of("time"):
    case number_of("getcpu"): return true;
    default: return false;
  }
}

std::optional<uint64_t> vdso_sigreturn(bool has_info) {
  if (vdso32_entry == 0) return std::nullopt;
  return vdso32_entry + (has_info ? abi::kRtSigreturnOffset : abi::kSigreturnOffset);
}

bool is_vdso_sigreturn(uint64_t rip) {
  constexpr uint64_t kRoomForEach = abi::kRtSigreturnOffset - abi::kSigreturnOffset;
  return vdso32_entry != 0 && rip - vdso32_entry - abi::kSigreturnOffset < 2 * kRoomForEach;
}

}  // namespace transom::os
