#include "loader/linux/vdso.h"

#include <ctime>

#include "loader/abi/vdso.h"
#include "loader/linux/syscall_table.h"
#include "loader/memory/memory.h"
#include "loader/runtime/os.h"

namespace transom::os {
namespace {

constexpr uint32_t kClocksInVdso = 1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW |
                                   1 << CLOCK_REALTIME_COARSE | 1 << CLOCK_MONOTONIC_COARSE |
                                   1 << CLOCK_BOOTTIME | 1 << CLOCK_TAI;

constinit uint64_t vdso_address = 0;

}  // namespace

uint64_t map_vdso() { return vdso_address = memory::map_builtin(abi::kVdso, abi::kVdsoModule); }

bool is_vdso_work(const runtime::Registers& registers) {
  if (registers.rip - vdso_address >= std::size(abi::kVdso)) return false;
  const auto clock = static_cast<uint32_t>(registers.gpr[abi::kRdi]);
  switch (registers.gpr[abi::kRax]) {
    case number_of("clock_gettime"):
    case number_of("clock_getres"): return clock < 32 && (kClocksInVdso >> clock & 1) != 0;
    case number_of("gettimeofday"):
    case number_of("time"):
    case number_of("getcpu"): return true;
    default: return false;
  }
}

}  // namespace transom::os
