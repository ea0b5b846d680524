// AArch64's ordered and atomic accesses, as the loader decodes and replaces them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "loader/abi/registers.h"
#include "loader/code/host_code.h"

namespace transom::runtime {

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

// What does the work of an ordered load or store at any address.
class UnalignedForm {
 public:
  constexpr UnalignedForm(uint32_t word, const Access& access) {
    const uint32_t plain =
        kUnscaledStore | (word & 0xc000'03ff) | access.load_form << 22 | (access.offset & 0x1ff) << 12;
    if (access.operation == Operation::kStore) {
      words_ = {kFullBarrier, plain};
      count_ = 2;
      return;
    }
    // The load comes before an acquire whose address depends on it, and so before all that follows.
    const uint32_t data = code::field(word, 0, 5);
    const uint32_t scratch = data == abi::kScratch1 ? abi::kScratch0 : abi::kScratch1;
    const bool is_ldar = (word & 0x3fe0'0000) == 0x08c0'0000;
    words_ = {plain,
              0x8b40'fc00 | data << 16 | abi::kStateRegister << 5 | scratch,  // add scratch, x28, data, lsr #63
              (is_ldar ? 0x08df'fc00U : 0x38bf'c000U) | scratch << 5 | scratch};  // ldarb or ldaprb
  }

  [[nodiscard]] constexpr std::span<const uint32_t> words() const { return {words_.data(), count_}; }

 private:
  std::array<uint32_t, 3> words_ = {};
  size_t count_ = 3;
};

}  // namespace transom::runtime
