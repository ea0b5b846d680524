// The processor and memory before or after a snippet.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "loader/abi/flags.h"
#include "loader/abi/registers.h"
#include "loader/abi/segments.h"
#include "tests/isa/layout.h"

namespace transom::isa {

using Bytes = std::span<uint8_t>;
using enum abi::Gpr;
using abi::Mode;

constexpr int64_t word_size(Mode mode) { return mode == Mode::k64 ? 8 : 4; }

inline constexpr uint64_t kArithmeticFlags = abi::kCarryFlag | abi::kParityFlag | abi::kAdjustFlag |
                                             abi::kZeroFlag | abi::kSignFlag | abi::kOverflowFlag;
inline constexpr uint16_t kX87C1 = 0x200;
inline constexpr uint16_t kX87Conditions = 0x4700;
inline constexpr size_t kMaxMemory = 1024;

struct Scalars {
  std::array<uint64_t, 16> gpr;
  uint64_t rflags;
  uint64_t fs_base;
  uint64_t gs_base;
  uint64_t exit;  // which of its two exits the snippet took
  uint64_t signal;
  uint64_t signal_code;
  uint64_t signal_rip;
  uint64_t signal_address;
};

// Starts as the image of fxsave does.
struct Extended {
  uint16_t x87_control;
  uint16_t x87_status;
  uint8_t x87_in_use;
  std::array<uint8_t, 19> x87_pointers;
  uint32_t mxcsr;
  uint32_t mxcsr_mask;
  std::array<std::array<uint8_t, 16>, 8> st;
  std::array<std::array<uint8_t, 32>, 16> ymm;

  [[nodiscard]] unsigned x87_top() const { return x87_status >> 11 & 7; }
};

struct State : Scalars, Extended {
  std::array<uint8_t, kMaxMemory> memory;  // up to ARENA_END

  // Empty if the range is not all there.
  Bytes at(uint64_t address, size_t size) {
    const uint64_t offset = address - (ARENA_END - kMaxMemory);
    return offset < kMaxMemory && size <= kMaxMemory - offset ? Bytes(memory).subspan(offset, size) : Bytes();
  }

  // Clears what the mode leaves undefined: the high halves of the registers that it can name.
  void fit(Mode mode) {
    for (int number = 0; mode != Mode::k64 && number < kR8; ++number) gpr[number] &= UINT32_MAX;
  }

  friend bool operator==(const State& a, const State& b) { return std::memcmp(&a, &b, sizeof(State)) == 0; }
};

static_assert(offsetof(Scalars, rflags) == AT_RFLAGS && offsetof(Scalars, signal) == AT_SIGNAL);
static_assert(sizeof(Scalars) == AT_X87 && AT_X87 + offsetof(Extended, ymm) == AT_YMM);
static_assert(sizeof(State) == sizeof(Scalars) + sizeof(Extended) + kMaxMemory);

template <typename T>
Bytes bytes_of(T& object) {
  return {reinterpret_cast<uint8_t*>(&object), sizeof object};
}

// The first eight bytes, or as many as there are.
inline uint64_t get(std::span<const uint8_t> bytes) {
  uint64_t value = 0;
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), bytes.size() < 8 ? bytes.size() : 8);
  return value;
}

inline void put(Bytes bytes, uint64_t value) {
  if (!bytes.empty()) std::memcpy(bytes.data(), &value, bytes.size() < 8 ? bytes.size() : 8);
}

inline void erase(Bytes bytes) {
  for (uint8_t& byte : bytes) byte = 0;
}

}  // namespace transom::isa
