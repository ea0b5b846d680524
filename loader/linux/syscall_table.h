// syscalls.def as tables, indexed by x86-64 call number. They hold no pointers, so a launch relocates nothing.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace transom::os {

inline constexpr uint32_t kSyscallLimit = 463;

using Arguments = std::array<uint64_t, 6>;

struct Call {
  uint32_t number;
  Arguments words;
};

struct DescribedCall {
  const char* name;  // empty for a number that Linux does not use
  const char* letters;
  Arguments words;
};

enum class SyscallKind : uint8_t { kUnused, kPassed, kConverted, kRefused };

struct SyscallDescription {
  char name[24];    // empty for a number that Linux does not use
  char letters[7];  // one for each argument: see syscalls.def
  SyscallKind kind;
};

inline constexpr auto kSyscalls = [] {
  std::array<SyscallDescription, kSyscallLimit> table = {};
#define PASS(number, name, letters) table[number] = {#name, letters, SyscallKind::kPassed};
#define CONFINE PASS
#define CONVERT(number, name, letters) table[number] = {#name, letters, SyscallKind::kConverted};
#define REFUSE(number, name, error) table[number] = {#name, "", SyscallKind::kRefused};
#include "loader/linux/syscalls.def"
  return table;
}();

consteval uint32_t number_of(std::string_view name) {
  uint32_t number = 0;
  while (kSyscalls[number].name != name) ++number;
  return number;
}

}  // namespace transom::os
