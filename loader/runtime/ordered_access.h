// AArch64's ordered and atomic accesses, as the loader decodes and replaces them.
#pragma once

#include <array>
#include <cstdint>

#include "loader/code/host_code.h"

namespace transom::runtime {

inline constexpr uint32_t kLoadBarrier = 0xd503'39bf;  // dmb ishld
inline constexpr uint32_t kFullBarrier = 0xd503'3bbf;  // dmb ish
inline constexpr uint32_t kUnscaledStore = 0x3800'0000;

enum class Operation : uint8_t {
  kAdd,
  kClear,
  kToggle,
  kSet,
  kSwap,
  kCompareAndSwap,
  kLoad,
  kStore,
  kLoadExclusive,
  kStoreExclusive,
  kNone,  // also for pairs: cmpxchg16b needs alignment on x86 too
};

struct Access {
  Operation operation = Operation::kNone;
  uint32_t load_form = 0;  // opc of a plain load: 1, or 2 and 3 to extend the sign to 64 and 32 bits
  int64_t offset = 0;

  [[nodiscard]] constexpr bool is_load_or_store() const {
    return operation == Operation::kLoad || operation == Operation::kStore;
  }
};

constexpr Access decode(uint32_t word) {
  using enum Operation;
  using code::field;
  const bool load = field(word, 22, 1) != 0;
  switch (word & 0x3fa0'0000) {
    case 0x0800'0000: return {load ? kLoadExclusive : kStoreExclusive};
    case 0x0880'0000: return {load ? kLoad : kStore, field(word, 22, 1)};
    case 0x08a0'0000: return {kCompareAndSwap};
    default: break;
  }
  if ((word & 0x3f20'0c00) == 0x1900'0000) {  // ldapur, stlur
    return {field(word, 22, 2) != 0 ? kLoad : kStore, field(word, 22, 2), code::signed_field(word, 12, 9)};
  }
  if ((word & 0x3f20'0c00) == 0x3820'0000) {
    const uint32_t opcode = field(word, 12, 4);
    if (opcode < 4) return {static_cast<Operation>(opcode)};
    if (opcode == 8) return {kSwap};
    if (opcode == 12) return {kLoad, 1};  // ldapr
  }
  return {};
}

// The barrier form of an ordered load or store, which any address suits.
constexpr std::array<uint32_t, 2> with_barrier(uint32_t word, const Access& access) {
  const uint32_t plain =
      kUnscaledStore | (word & 0xc000'03ff) | access.load_form << 22 | (access.offset & 0x1ff) << 12;
  return access.operation == Operation::kLoad ? std::array{plain, kLoadBarrier}
                                              : std::array{kFullBarrier, plain};
}

}  // namespace transom::runtime
