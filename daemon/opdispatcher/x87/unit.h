// What the x87 families share: the unit's fields in the thread state, and copies between them and guest memory.
#pragma once

#include <cstddef>

#include "daemon/opdispatcher/dispatcher.h"
#include "loader/abi/thread_state.h"
#include "loader/abi/x87_opcode.h"

namespace transom::opdispatcher::x87 {

inline constexpr size_t kUnit = offsetof(abi::ThreadState, x87);
inline constexpr size_t kRegisters = kUnit + offsetof(abi::X87State, registers);
inline constexpr size_t kControl = kUnit + offsetof(abi::X87State, control);
inline constexpr size_t kStatus = kUnit + offsetof(abi::X87State, status);
inline constexpr size_t kInUse = kUnit + offsetof(abi::X87State, in_use);
inline constexpr size_t kSummary = kUnit + abi::kX87SummaryOffset;
inline constexpr size_t kLastOpcode = kUnit + offsetof(abi::X87State, last_opcode);
inline constexpr size_t kLastInstruction = kUnit + offsetof(abi::X87State, last_instruction);
inline constexpr size_t kLastOperand = kUnit + offsetof(abi::X87State, last_operand);
inline constexpr size_t kImage = kUnit + offsetof(abi::X87State, image);

constexpr abi::X87Opcode opcode_of(const frontend::Instruction& instruction) {
  return {(instruction.opcode & 7U) << 8 | instruction.modrm};
}
// Or null.
const Operand* memory_operand_of(const frontend::Instruction& instruction);

// Raises the exception that an earlier instruction left pending, as all but the `fn` instructions do first.
// Gives the status word.
Value wait(Dispatcher& d);
void clear_status_bits(Dispatcher& d, uint16_t bits);
// What fninit does, which leaves the registers' contents alone.
void initialize(Dispatcher& d);

// Both take an even size, and an offset in the thread state that is as aligned as their largest piece.
void copy_to_guest(Dispatcher& d, Value address, size_t offset, unsigned size);
void copy_from_guest(Dispatcher& d, size_t offset, Value address, unsigned size);

void add_computing_handlers(HandlerTable& table);
void add_control_handlers(HandlerTable& table);
void add_xsave_handlers(HandlerTable& table);

}  // namespace transom::opdispatcher::x87
