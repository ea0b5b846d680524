// A decoded x86 instruction, cut down to what translation needs.
#pragma once

#include <Zydis/Mnemonic.h>

#include <array>
#include <cstdint>
#include <span>

#include "loader/abi/variant.h"

namespace transom::frontend {

inline constexpr uint8_t kNoRegister = 0xff;

enum class OperandKind : uint8_t {
  kNone,
  kGpr,
  kHighByte,  // ah, ch, dh or bh; `number` is that of the whole register
  kVector,    // xmm or ymm
  kMmx,
  kX87,      // st(number)
  kSegment,  // es, cs, ss, ds, fs, gs
  kMemory,
  kImmediate,  // for a relative branch, its target; for a far pointer, its selector above 32 bits of offset
  kOther,
};

// The last three have a base only in abi::Mode::k32Segmented.
enum class SegmentBase : uint8_t { kNone, kFs, kGs, kEs, kSs, kDs };

struct Operand {
  OperandKind kind = OperandKind::kNone;
  uint8_t number = kNoRegister;  // of the register, or of a memory operand's base
  uint8_t index = kNoRegister;   // a vector register for a gather
  uint8_t scale_log2 = 0;
  uint16_t size = 0;              // bytes accessed, which for a vector register may be fewer than it has
  bool wide : 1 = false;          // the register, or a gather's index, is a ymm
  bool rip_relative : 1 = false;  // then `value` is the address itself
  bool is_variable : 1 = false;   // in a template: `value` only names a number that the loader fills in
  int64_t value = 0;              // the displacement, or the immediate, extended as the instruction extends it

  bool operator==(const Operand&) const = default;
  [[nodiscard]] bool is_memory() const { return kind == OperandKind::kMemory; }
  [[nodiscard]] bool is_immediate() const { return kind == OperandKind::kImmediate && !is_variable; }
  [[nodiscard]] bool is_gpr(unsigned which) const { return kind == OperandKind::kGpr && number == which; }
  [[nodiscard]] bool is_same_register(const Operand& other) const {
    return kind == other.kind && number == other.number && !is_memory() && !is_immediate();
  }
};

// Where control goes next.
enum class Flow : uint8_t {
  kNext,
  kJump,    // direct or not
  kBranch,  // conditional
  kCall,
  kSyscall,  // or `int $0x80`, which has no operand
  kReturn,
  kStop,  // it always traps, or is a far transfer or a 16-bit one
};

struct Instruction {
  uint64_t address = 0;
  ZydisMnemonic mnemonic = ZYDIS_MNEMONIC_INVALID;
  uint8_t length = 0;
  uint8_t operand_size = 0;  // bytes
  uint8_t address_size = 0;
  uint8_t operand_count = 0;  // those that Intel's syntax shows
  uint8_t opcode = 0;         // the last opcode byte
  uint8_t modrm = 0;
  Flow flow = Flow::kNext;
  SegmentBase segment = SegmentBase::kNone;
  abi::Mode mode = abi::Mode::k64;
  bool is_far = false;          // of a jump, call or return
  bool accesses_flags = false;  // it may read or write RFLAGS
  bool vex = false;
  bool vex_256 = false;
  bool lock = false;
  bool repeat = false;                // rep or repe
  bool repeat_while_unequal = false;  // repne
  bool is_string = false;             // movs, cmps, scas, lods, stos
  bool truncated = false;             // INVALID because the bytes ran out
  std::array<Operand, 4> operands = {};

  bool operator==(const Instruction&) const = default;
  [[nodiscard]] uint64_t next() const { return address + length; }
  // Of pointers, and of the stack's slots.
  [[nodiscard]] unsigned word_size() const { return mode == abi::Mode::k64 ? 8 : 4; }
  [[nodiscard]] bool has_direct_target() const { return operands[0].is_immediate(); }
  [[nodiscard]] uint64_t target() const { return operands[0].value; }
};

// Decodes the first instruction of `bytes`. What the guest processor lacks comes back as an INVALID of one
// byte.
void decode(std::span<const uint8_t> bytes, uint64_t address, abi::Mode mode, Instruction& instruction);
// The same, with no help from the instructions that were decoded before.
void decode_uncached(std::span<const uint8_t> bytes, uint64_t address, abi::Mode mode,
                     Instruction& instruction);

}  // namespace transom::frontend
