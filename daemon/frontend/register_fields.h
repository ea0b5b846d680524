// Where an instruction names its registers: in ModRM, with the bits of REX or VEX that extend it, and in VEX's
// vvvv.
//
// Most instructions mean the same whichever registers these name, so one decoding by Zydis serves a whole
// family. This only guesses where the fields are. Zydis's word on the plain member says whether the guess was
// right.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace transom::frontend {

enum RegisterField : uint8_t { kModrmReg, kModrmRm, kVvvv, kRegisterFields };

struct RegisterFields {
  uint8_t modrm_offset = 0;
  // 0 for a field that is absent, and for the rm of a memory operand.
  std::array<uint8_t, kRegisterFields> numbers = {};
};

// Makes the instruction the plain member of its family, whose fields all name register 0, and gives what they
// named. There must be eight bytes.
RegisterFields take_register_fields(std::span<uint8_t> bytes);

}  // namespace transom::frontend
