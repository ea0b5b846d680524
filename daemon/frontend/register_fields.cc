#include "daemon/frontend/register_fields.h"

namespace transom::frontend {
namespace {

constexpr uint8_t kShortVex = 0xc5;
constexpr uint8_t kLongVex = 0xc4;

// The number in some bits of a byte, which become zeros.
uint8_t take(uint8_t& byte, unsigned first, unsigned count) {
  const unsigned mask = ((1U << count) - 1) << first;
  const uint8_t number = (byte & mask) >> first;
  byte &= ~mask;
  return number;
}

// VEX holds the complement of each.
uint8_t take_complement(uint8_t& byte, unsigned first, unsigned count) {
  byte = ~byte;
  const uint8_t number = take(byte, first, count);
  byte = ~byte;
  return number;
}

}  // namespace

RegisterFields take_register_fields(std::span<uint8_t> bytes) {
  RegisterFields fields;
  auto& [reg, rm, vvvv] = fields.numbers;
  uint8_t* rex = nullptr;
  unsigned opcode = 0;
  if (bytes[0] == kShortVex || bytes[0] == kLongVex) {
    opcode = bytes[0] == kShortVex ? 2 : 3;
    reg = 8 * take_complement(bytes[1], 7, 1);
    vvvv = take_complement(bytes[opcode - 1], 3, 4);
  } else {
    if (bytes[0] == 0x66 || bytes[0] == 0xf2 || bytes[0] == 0xf3) ++opcode;
    if (bytes[opcode] >> 4 == 4) rex = &bytes[opcode++];
    if (rex != nullptr) reg = 8 * take(*rex, 2, 1);
    if (bytes[opcode] == 0x0f) opcode += bytes[opcode + 1] == 0x38 || bytes[opcode + 1] == 0x3a ? 2 : 1;
  }
  fields.modrm_offset = opcode + 1;
  uint8_t& modrm = bytes[fields.modrm_offset];
  reg += take(modrm, 3, 3);
  if (modrm >> 6 != 3) return fields;
  rm = take(modrm, 0, 3);
  if (bytes[0] == kLongVex) rm += 8 * take_complement(bytes[1], 5, 1);
  if (rex != nullptr) rm += 8 * take(*rex, 0, 1);
  return fields;
}

}  // namespace transom::frontend
