// What a handler uses to say in IR what one guest instruction does.
//
// A handler does all that can fault (loads, stores, trap_if) before it changes a register, a flag or the thread
// state. It may make blocks of its own. Where its blocks form a loop, restarting the instruction from the top
// of that loop must be right, as it is for `rep movs`.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "daemon/frontend/instruction.h"
#include "daemon/opdispatcher/vector/mmx_run.h"
#include "ir/builder.h"
#include "loader/abi/helpers.h"
#include "loader/abi/registers.h"
#include "loader/abi/variant.h"

namespace transom::opdispatcher {

using frontend::Operand;
using frontend::OperandKind;
using ir::Condition;
using ir::Op;
using ir::Value;

class Dispatcher : public ir::Builder {
 public:
  Dispatcher(ir::Function& function, abi::Variant variant)
      : Builder(function), mmx(function, *this), variant_(variant) {}

  // Emits one instruction, if it does not transfer control. `following` is the rest of its block.
  void dispatch(const frontend::Instruction& instruction, std::span<const frontend::Instruction> following);
  // Makes this the current instruction, and emits nothing.
  void begin(const frontend::Instruction& instruction);

  [[nodiscard]] const frontend::Instruction& instruction() const { return *instruction_; }
  [[nodiscard]] std::span<const frontend::Instruction> following() const { return following_; }
  [[nodiscard]] const Operand& operand(unsigned index) const { return instruction_->operands[index]; }
  [[nodiscard]] unsigned word_size() const { return instruction_->word_size(); }
  // How many general registers the guest can name, and how many vector ones.
  [[nodiscard]] unsigned register_count() const { return word_size() == 8 ? abi::kGuestRegisters : 8; }
  [[nodiscard]] abi::Variant variant() const { return variant_; }
  [[nodiscard]] bool is_slow_path() { return function().is_slow_path; }
  [[nodiscard]] bool may_replay() { return function().may_replay; }
  // Has a fault of this load run the instruction again, as it is translated where nothing may be replayed.
  void replay_on_fault(Value load) { function()[load].replay = true; }

  Value gpr(unsigned number) { return load_context(ir::gpr_slot(number)); }
  // Writes a general register as x86 does: size 4 clears the high half, sizes 1 and 2 keep the rest.
  void set_gpr(unsigned number, unsigned size, Value value);
  // The low half of a general register, if this block has just set it to a constant.
  [[nodiscard]] std::optional<uint32_t> known_dword(unsigned number) const;
  Value guest_address(uint64_t address);
  // What the comparisons of x87 and vector values do besides setting zero and carry: they clear the other
  // flags, except that parity is set where `ordered` is 0 rather than 1.
  void set_other_compare_flags(Value ordered);

  // An operand's immediate or displacement.
  Value number_in(const Operand& source);
  // A memory operand's address without its segment base, as `lea` computes it.
  Value effective_address(const Operand& memory);
  // Cuts an address to the instruction's address size, and adds its segment base.
  Value linear_address(Value effective) { return linear_address(effective, instruction_->segment); }
  Value linear_address(Value effective, frontend::SegmentBase segment);
  // One of es and ss, if it can have a base.
  [[nodiscard]] frontend::SegmentBase implicit_segment(frontend::SegmentBase segment) const {
    return instruction_->mode == abi::Mode::k32Segmented ? segment : frontend::SegmentBase::kNone;
  }
  // The linear address of a memory operand; computed once for each instruction.
  Value address_of(const Operand& memory);

  // A general register, an immediate or up to 8 bytes of memory. Bits above the operand's size are unspecified.
  Value read(const Operand& source);
  Value read(unsigned index) { return read(operand(index)); }
  Value read_unsigned(const Operand& source);
  Value read_signed(const Operand& source, unsigned to_size = 8);
  void write(const Operand& destination, Value value);
  void write(unsigned index, Value value) { write(operand(index), value); }
  // Writes the first operand once the handler has returned.
  void write_last(Value value) { last_write_ = value; }

  // These four count from `pointer`, which is some value of rsp or rbp.
  Value stack_address(Value pointer, int64_t distance);
  Value load_from_stack(unsigned size, Value pointer, int64_t distance = 0) {
    return load(size, stack_address(pointer, distance), ir::Access::kStack);
  }
  void store_on_stack(unsigned size, Value pointer, int64_t distance, Value value) {
    store(size, stack_address(pointer, distance), value, ir::Access::kStack);
  }
  // The new top must be at or just above a slot that this instruction has accessed.
  void set_stack_pointer(Value pointer, int64_t distance) { set_gpr(abi::kRsp, 8, beside(pointer, distance)); }
  void push(unsigned size, Value value, ir::Access access = ir::Access::kStack);
  // Any number of bytes, or if negative makes room.
  void drop_from_stack(int64_t bytes) {
    set_gpr(abi::kRsp, 8, add(word_size(), gpr(abi::kRsp), constant(bytes)));
  }

  // Offsets in the thread state of a helper's operands, as 64-bit words.
  static constexpr size_t helper_word(unsigned index) {
    return offsetof(abi::ThreadState, operands) + size_t{8} * index;
  }
  void call_helper(abi::Helper helper, uint16_t parameter = 0) {
    emit(Op::kCallHelper, 0, {}, 0, static_cast<uint32_t>(helper) | uint32_t{parameter} << 16);
  }

  void trap_if(Value truth, abi::Trap trap) { emit(Op::kTrapIf, 8, {truth}, 0, static_cast<uint64_t>(trap)); }
  // Ends the block.
  void trap(abi::Trap trap) { end_block(Op::kTrap, ir::kNoValue, ir::kAllFlags, static_cast<uint64_t>(trap)); }
  // Emits both ways, and goes on where they meet. No value survives that.
  template <typename Then, typename Otherwise>
  void either(Value truth, Then then, Otherwise otherwise) {
    const std::array blocks = {new_block(), new_block(), new_block()};
    branch(truth, blocks[0], blocks[1]);
    begin_block(blocks[1]);
    otherwise();
    jump(blocks[2]);
    begin_block(blocks[0]);
    then();
    jump(blocks[2]);
    begin_block(blocks[2]);
  }
  template <typename Then>
  void when(Value truth, Then then) {
    either(truth, then, [] {});
  }
  // Starts a block at which this instruction is complete, for its own blocks to meet in.
  void begin_join(ir::BlockId block);

  vector::MmxRun mmx;

 private:
  // Whether a sum that is accessed may be left in 64 bits: see loader/abi/segments.h.
  [[nodiscard]] bool may_skip_wrapping() {
    return instruction_->mode == abi::Mode::k64 || (instruction_->mode == abi::Mode::k32 && may_replay());
  }
  Value beside(Value pointer, int64_t distance) {
    return may_skip_wrapping() ? offset(pointer, distance) : add(4, pointer, constant(distance));
  }
  Value segment_base_32(frontend::SegmentBase segment);
  Value quick_address_32(const Operand& memory);

  const frontend::Instruction* instruction_ = nullptr;
  std::span<const frontend::Instruction> following_;
  abi::Variant variant_;
  Value last_write_ = ir::kNoValue;
  Value address_ = ir::kNoValue;
};

using Handler = void (*)(Dispatcher&);
using HandlerTable = std::array<Handler, ZYDIS_MNEMONIC_MAX_VALUE + 1>;

// Each group of families fills in its mnemonics. String instructions do not go through the table.
void add_integer_handlers(HandlerTable& table);
void add_vector_handlers(HandlerTable& table);
void add_x87_handlers(HandlerTable& table);
void string_instruction(Dispatcher& d);
// The handler that takes the table's place for the current instruction, or null.
Handler idiom_for(const Dispatcher& d);
// True if the current instruction, a conditional branch, is taken. Counts down for `loop`.
Value branch_condition(Dispatcher& d);

const HandlerTable& handlers();

}  // namespace transom::opdispatcher
