// The x87 unit, whose registers are also MMX's.
//
// An MMX instruction first traps if kX87ErrorSummary is set, and ends with TOP = 0 and in_use = 0xff. Writing
// mmN sets registers[N].significand, and its sign_and_exponent to 0xffff.
#pragma once

#include <cstddef>
#include <cstdint>

namespace transom::abi {

// The status word. Its six exception flags have their masks at the same places in the control word.
inline constexpr uint16_t kX87Invalid = 1 << 0;
inline constexpr uint16_t kX87Denormal = 1 << 1;
inline constexpr uint16_t kX87ZeroDivide = 1 << 2;
inline constexpr uint16_t kX87Overflow = 1 << 3;
inline constexpr uint16_t kX87Underflow = 1 << 4;
inline constexpr uint16_t kX87Inexact = 1 << 5;
inline constexpr uint16_t kX87Exceptions = 0x3f;
inline constexpr uint16_t kX87StackFault = 1 << 6;
inline constexpr uint16_t kX87ErrorSummary = 1 << 7;  // an unmasked exception is pending
inline constexpr uint16_t kX87C0 = 1 << 8;
inline constexpr uint16_t kX87C1 = 1 << 9;
inline constexpr uint16_t kX87C2 = 1 << 10;
inline constexpr unsigned kX87TopShift = 11;
inline constexpr uint16_t kX87Top = 7 << kX87TopShift;
inline constexpr uint16_t kX87C3 = 1 << 14;
inline constexpr uint16_t kX87Busy = 1 << 15;  // mirrors kX87ErrorSummary
inline constexpr uint16_t kX87Pending = kX87ErrorSummary | kX87Busy;

inline constexpr uint16_t kX87InitialControl = 0x37f;
inline constexpr uint16_t kX87WritableControl = 0x1f3f;
inline constexpr uint16_t kX87AlwaysSetControl = 0x40;

struct alignas(16) X87Register {
  uint64_t significand;  // also the MMX register
  uint16_t sign_and_exponent;
};

struct X87State {
  X87Register registers[8] = {};  // by physical number
  uint16_t control = kX87InitialControl;
  uint16_t status = 0;  // with TOP
  uint8_t in_use = 0;   // the abridged tag word: a bit for each physical register
  // The last instruction that was not a control instruction, and the last memory operand of one.
  uint16_t last_opcode = 0;
  uint64_t last_instruction = 0;
  uint64_t last_operand = 0;
  // Where saved environments pass between guest memory and the helpers.
  alignas(16) uint8_t image[160] = {};
};

// The eight bytes from here hold `control`, `status`, `in_use` and `last_opcode`.
inline constexpr size_t kX87SummaryOffset = offsetof(X87State, control);
static_assert(offsetof(X87State, last_instruction) == kX87SummaryOffset + 8);

// Options of the helpers that save and load an environment.
inline constexpr uint32_t kX87WordFields = 1;      // the 16-bit layout
inline constexpr uint32_t kX87WithRegisters = 2;   // fnsave and frstor
inline constexpr uint32_t kX87NarrowPointers = 4;  // fxsave and its kin without REX.W

}  // namespace transom::abi
