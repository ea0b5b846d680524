// The control instructions that move the whole environment, through X87State::image.
#include <array>
#include <bit>
#include <cstring>

#include "loader/abi/helpers.h"
#include "loader/x87/register_stack.h"
#include "loader/x87/xsave.h"

namespace transom::x87 {
namespace {

// The seven fields of fnstenv, which are words or double words by the operand size.
enum Field : uint8_t {
  kControl,
  kStatus,
  kTags,
  kInstruction,
  kCodeSelector,
  kOperand,
  kDataSelector,
  kFields
};

constexpr size_t kRegisterSize = 10;
constexpr uint32_t kEmptyTag = 3;
constexpr uint32_t kReservedHalf = 0xffff'0000;

size_t field_size(uint32_t options) { return options & abi::kX87WordFields ? 2 : 4; }

uint32_t tag_word(const abi::X87State& state) {
  uint32_t tags = 0;
  for (unsigned i = 0; i < 8; ++i) {
    const Extended value = {state.registers[i].significand, state.registers[i].sign_and_exponent};
    const uint32_t content = value.is_normal() ? 0 : value.is_zero() ? 1 : 2;
    tags |= (state.in_use >> i & 1 ? content : kEmptyTag) << 2 * i;
  }
  return tags;
}

uint8_t registers_in_use(uint32_t tags) {
  uint8_t in_use = 0;
  for (unsigned i = 0; i < 8; ++i) in_use |= ((tags >> 2 * i & 3) != kEmptyTag) << i;
  return in_use;
}

// The narrow layout has segment selectors above the pointers; they are stored as zeros and ignored.
void cut_pointers(abi::X87Image& image, uint32_t options) {
  if ((options & abi::kX87NarrowPointers) == 0) return;
  image.last_instruction &= UINT32_MAX;
  image.last_operand &= UINT32_MAX;
}

uint8_t* saved_register(abi::X87State& state, uint32_t options, unsigned index) {
  return state.image + kFields * field_size(options) + index * kRegisterSize;
}

}  // namespace
}  // namespace transom::x87

namespace transom::helpers {

using x87::kFields;

void x87_save_environment(abi::ThreadState& state, uint32_t parameter) {
  abi::X87State& unit = state.x87;
  const std::array<uint32_t, kFields> fields = {
      x87::kReservedHalf | unit.control,
      x87::kReservedHalf | unit.status,
      x87::kReservedHalf | x87::tag_word(unit),
      static_cast<uint32_t>(unit.last_instruction),
      uint32_t{unit.last_opcode} << 16,
      static_cast<uint32_t>(unit.last_operand),
      x87::kReservedHalf,
  };
  // Each field's upper half is overwritten by the next if they are words.
  for (size_t i = 0; i < kFields; ++i) std::memcpy(unit.image + i * x87::field_size(parameter), &fields[i], 4);
  if ((parameter & abi::kX87WithRegisters) == 0) return;
  for (unsigned i = 0; i < 8; ++i) {
    std::memcpy(x87::saved_register(unit, parameter, i), &unit.registers[x87::physical_number(unit, i)],
                x87::kRegisterSize);
  }
}

void x87_load_environment(abi::ThreadState& state, uint32_t parameter) {
  abi::X87State& unit = state.x87;
  std::array<uint32_t, kFields> fields = {};
  for (size_t i = 0; i < kFields; ++i) {
    std::memcpy(&fields[i], unit.image + i * x87::field_size(parameter), 4);
    if (parameter & abi::kX87WordFields) fields[i] &= 0xffff;
  }
  x87::set_control_and_status(unit, fields[x87::kControl], fields[x87::kStatus]);
  unit.in_use = x87::registers_in_use(fields[x87::kTags]);
  unit.last_opcode = fields[x87::kCodeSelector] >> 16 & 0x7ff;
  unit.last_instruction = fields[x87::kInstruction];
  unit.last_operand = fields[x87::kOperand];
  if ((parameter & abi::kX87WithRegisters) == 0) return;
  for (unsigned i = 0; i < 8; ++i) {
    std::memcpy(&unit.registers[x87::physical_number(unit, i)], x87::saved_register(unit, parameter, i),
                x87::kRegisterSize);
  }
}

void x87_save_component(abi::ThreadState& state, uint32_t parameter) {
  abi::X87Image image = {};
  x87::save_x87(state.x87, image);
  x87::cut_pointers(image, parameter);
  std::memcpy(state.x87.image, &image, sizeof image);
}

void x87_load_component(abi::ThreadState& state, uint32_t parameter) {
  auto image = std::bit_cast<abi::X87Image>(state.x87.image);
  x87::cut_pointers(image, parameter);
  x87::restore_x87(image, state.x87);
}

}  // namespace transom::helpers
