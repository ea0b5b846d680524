// How the host's call numbers go with the guest's.
#pragma once

#include <sys/syscall.h>

#include "loader/base/text.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {

// prctl options that are newer than the headers may be.
inline constexpr int kSetMdwe = 65;
inline constexpr int kGetMdwe = 66;
inline constexpr int kSetMemoryMerge = 67;
inline constexpr int kGetMemoryMerge = 68;
inline constexpr int kGetAuxv = 0x4155'5856;

// From here on, all architectures number their calls alike.
inline constexpr uint32_t kFirstCommonNumber = 424;
inline constexpr uint16_t kNoHostCall = UINT16_MAX;

// The host's call of the same name as each of the guest's.
inline constexpr auto kHostNumbers = [] {
  std::array<uint16_t, kSyscallLimit> table = {};
  table.fill(kNoHostCall);
// A name that the host lacks is no macro, so it is not spelt as a number.
#define SPELL(macro) #macro
#define SPELL_VALUE(macro) SPELL(macro)
#define PASS(number, name, ...)                  \
  table[number] = (number) >= kFirstCommonNumber \
                      ? (number)                 \
                      : parse_decimal(SPELL_VALUE(__NR_##name)).value_or(kNoHostCall);
#define CONFINE PASS
#define CONVERT PASS
#define REFUSE PASS
#include "loader/linux/syscalls.def"
#undef SPELL
#undef SPELL_VALUE
  return table;
}();

// The other way round, with kSyscallLimit for a call that the guest lacks.
inline constexpr auto kGuestNumbers = [] {
  std::array<uint16_t, kSyscallLimit> table = {};
  table.fill(kSyscallLimit);
  for (uint32_t number = 0; number < kSyscallLimit; ++number) {
    if (kHostNumbers[number] != kNoHostCall) table[kHostNumbers[number]] = number;
  }
  return table;
}();

}  // namespace transom::os
