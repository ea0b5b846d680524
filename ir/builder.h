// Appends instructions to a function, one block at a time.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "ir/function.h"
#include "ir/vector.h"

namespace transom::ir {

// C++ leaves the order of a call's arguments open, and compilers for different hosts do differ. So that every
// host builds the same function, at most one argument of a call may itself emit something. Constants and
// addresses are exempt, as are braced lists, which run in order.
class Builder {
 public:
  explicit Builder(Function& function) : function_(function) {}

  [[nodiscard]] const Instruction& operator[](Value value) const { return function_[value]; }

  BlockId new_block();
  // Starts to fill a block, and lays it out next. The one before must have ended.
  void begin_block(BlockId block);
  // What follows belongs to the guest instruction at this address. Such an instruction must come to all that
  // can fault before it stores to the guest context.
  void begin_guest_instruction(uint64_t guest_address) {
    guest_ = static_cast<int32_t>(guest_address - function_.address);
    flags_read_ = 0;
    is_first_ = true;
  }
  [[nodiscard]] bool in_block() const { return block_ != kNoBlock; }

  // Throws std::logic_error if the arguments are not of the types that the op takes. Inlined, since most
  // callers know the op and so skip most tests.
  [[gnu::always_inline]] Value emit(Op op, uint8_t size, std::array<Value, 3> args = {}, uint8_t aux = 0,
                                    uint64_t imm = 0) {
    if (op == Op::kLoadVector || op == Op::kCompareFloat || is_vector_op(op)) note_vector_op(op);
    if (!fit_signature(function_, op, aux, args)) refuse_arguments(op);
    const auto value = Value(function_.instructions.size());
    const uint8_t width = op == Op::kConstant ? std::bit_width(imm) : 64;
    function_.instructions.push_back(Instruction{.op = op,
                                                 .size = size,
                                                 .aux = aux,
                                                 .live_flags = flags_read_,
                                                 .args = args,
                                                 .imm = imm,
                                                 .guest = guest_,
                                                 .width = width,
                                                 .is_first = std::exchange(is_first_, false)});
    return value;
  }

  Value constant(uint64_t number) { return emit(Op::kConstant, 8, {}, 0, number); }
  Value load_context(Slot slot) { return emit(Op::kLoadContext, 0, {}, slot); }
  void store_context(Slot slot, Value value) { emit(Op::kStoreContext, 0, {value}, slot); }
  // This block's last StoreContext to a slot, if it is recent.
  [[nodiscard]] Value last_store(Slot slot) const;
  [[nodiscard]] Value last_stored(Slot slot) const { return function_[last_store(slot)].args[0]; }
  Value load_state(unsigned size, size_t offset) { return emit(Op::kLoadState, size, {}, 0, offset); }
  void store_state(unsigned size, size_t offset, Value value) {
    emit(Op::kStoreState, size, {value}, 0, offset);
  }

  Value add(unsigned size, Value a, Value b) { return emit(Op::kAdd, size, {a, b}); }
  Value sub(unsigned size, Value a, Value b) { return emit(Op::kSub, size, {a, b}); }
  Value mul(unsigned size, Value a, Value b) { return emit(Op::kMul, size, {a, b}); }
  Value bit_and(unsigned size, Value a, Value b) { return emit(Op::kAnd, size, {a, b}); }
  Value bit_or(unsigned size, Value a, Value b) { return emit(Op::kOr, size, {a, b}); }
  Value bit_xor(unsigned size, Value a, Value b) { return emit(Op::kXor, size, {a, b}); }
  Value bit_not(unsigned size, Value a) { return bit_xor(size, a, constant(~uint64_t{0})); }
  Value shl(unsigned size, Value a, Value count) { return emit(Op::kShl, size, {a, count}); }
  Value shr(unsigned size, Value a, Value count) { return emit(Op::kShr, size, {a, count}); }
  Value sar(unsigned size, Value a, Value count) { return emit(Op::kSar, size, {a, count}); }
  Value offset(Value base, int64_t distance) { return distance == 0 ? base : add(8, base, constant(distance)); }
  Value extract(Value a, unsigned first_bit, unsigned bits) {
    return emit(Op::kExtract, 8, {a}, first_bit, bits);
  }
  Value insert(Value into, Value field, unsigned first_bit, unsigned bits) {
    return emit(Op::kInsert, 8, {into, field}, first_bit, bits);
  }
  Value zero_extend(Value a, unsigned from_size) {
    if (from_size == 8) return a;
    const Instruction& source = (*this)[a];
    return source.op == Op::kConstant ? constant(source.imm & low_bits(8 * from_size))
                                      : extract(a, 0, 8 * from_size);
  }
  Value sign_extend(Value a, unsigned from_size, unsigned to_size = 8) {
    return from_size == 8 ? a : emit(Op::kExtractSigned, to_size, {a}, 0, uint64_t{8} * from_size);
  }
  Value select(unsigned size, Value truth, Value a, Value b) { return emit(Op::kSelect, size, {truth, a, b}); }

  // 1 if the condition holds of the guest's flags.
  Value test(Condition condition);
  Value test(Condition condition, Value flags) {
    return emit(Op::kTest, 0, {flags}, static_cast<unsigned>(condition));
  }
  // Compares two integers, leaving the guest's flags alone.
  Value compare(Condition condition, unsigned size, Value a, Value b) {
    return test(condition, emit(Op::kSubFlags, size, {a, b}));
  }
  // Include in the mask those flags that the guest instruction leaves undefined.
  void store_flags(FlagMask mask, Value flags) { emit(Op::kStoreFlags, 0, {flags}, mask); }
  void undefine_flags(FlagMask mask) { store_flags(mask, emit(Op::kUndefinedFlags, 0)); }
  // Sets some of carry, zero, sign and overflow to a bit.
  void store_flag(FlagMask mask, Value bit) { store_flags(mask, emit(Op::kBitFlags, 4, {bit})); }

  Value load(unsigned size, Value address, Access access = Access::kShared) {
    return emit(Op::kLoad, size, {address}, static_cast<unsigned>(access));
  }
  void store(unsigned size, Value address, Value value, Access access = Access::kShared) {
    emit(Op::kStore, size, {address, value}, static_cast<unsigned>(access));
  }

  void jump(BlockId target) { end_block(Op::kJump, kNoValue, 0, 0, target); }
  void branch(Value truth, BlockId taken, BlockId otherwise) {
    end_block(Op::kBranch, truth, 0, 0, taken, otherwise);
  }
  void end_block(Op op, Value argument, FlagMask flags_read, uint64_t imm = 0, BlockId first = kNoBlock,
                 BlockId second = kNoBlock);
  void system_call(Value number, Value resume_address, BlockId resume) {
    emit(Op::kSyscall, 8, {number, resume_address}, kAllFlags);
    close_block(resume, kNoBlock);
  }

 protected:
  Function& function() { return function_; }

 private:
  void close_block(BlockId first, BlockId second);
  [[noreturn]] void refuse_arguments(Op op) const;
  void note_vector_op(Op op) {
    function_.has_vectors = true;
    if (reads_floats(op)) function_.blocks[block_].has_floats = true;
    if (op == Op::kLoadVector) function_.blocks[block_].has_vector_loads = true;
  }

  Function& function_;
  BlockId block_ = kNoBlock;
  int32_t guest_ = 0;
  bool is_first_ = false;
  FlagMask flags_read_ = 0;  // by this guest instruction: it needs them again if it restarts
};

}  // namespace transom::ir
