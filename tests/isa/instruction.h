// One x86 instruction, and where its operands lie in a State.
#pragma once

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "tests/isa/state.h"

#define MNEMONIC(name) ZYDIS_MNEMONIC_##name

namespace transom::isa {

using Operand = ZydisDecodedOperand;

struct Instruction : ZydisDecodedInstruction {
  std::array<Operand, ZYDIS_MAX_OPERAND_COUNT> operands;
  std::array<uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> bytes;
  uint64_t address;

  static std::optional<Instruction> decode(std::span<const uint8_t> code, uint64_t address = 0,
                                           Mode mode = Mode::k64);
  // In 32-bit mode, a 64-bit register stands for its low half, and a displacement from rip for an absolute one.
  static std::optional<Instruction> encode(ZydisEncoderRequest request, Mode mode);

  // Overwrites a displacement or an immediate, as `raw` describes it.
  void patch(const auto& field, uint64_t value) {
    put(Bytes(bytes).subspan(field.offset, field.size / 8), value);
    *this = decode(bytes, address, mode()).value();
  }

  [[nodiscard]] Mode mode() const { return machine_mode == ZYDIS_MACHINE_MODE_LONG_64 ? Mode::k64 : Mode::k32; }
  [[nodiscard]] unsigned word_width() const { return 8 * word_size(mode()); }
  [[nodiscard]] std::span<const uint8_t> code() const { return std::span(bytes).first(length); }
  [[nodiscard]] std::span<const Operand> all_operands() const {
    return std::span(operands).first(operand_count);
  }
  [[nodiscard]] bool is(std::initializer_list<ZydisMnemonic> any) const {
    return std::ranges::find(any, mnemonic) != any.end();
  }
  [[nodiscard]] bool has(ZydisInstructionAttributes any) const { return (attributes & any) != 0; }
  [[nodiscard]] bool is_branch() const;
  [[nodiscard]] bool is_repeated() const;
  // The visible operand that is in memory, if any. That of `lea` is only an address, and does not count.
  [[nodiscard]] const Operand* memory_operand() const;
  // What the address of `operand` must be a multiple of.
  [[nodiscard]] unsigned alignment(const Operand& operand) const;
  // The PART_ bits of the state that it uses.
  [[nodiscard]] unsigned parts() const;
  [[nodiscard]] std::string text() const;

  [[nodiscard]] uint64_t address_of(const Operand& operand, State& state) const;
  // The whole register, or the bytes in memory. Empty for what a State does not hold.
  [[nodiscard]] Bytes place_of(const Operand& operand, State& state) const;
};

Bytes place_of(ZydisRegister name, State& state);
// The number of the general register that `name` is part of, or -1.
int gpr_number(ZydisRegister name);

inline bool is_segment(const Operand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
         ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_SEGMENT;
}

}  // namespace transom::isa
