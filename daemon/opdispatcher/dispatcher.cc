#include "daemon/opdispatcher/dispatcher.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace transom::opdispatcher {

using frontend::kNoRegister;
using frontend::SegmentBase;

namespace {

// For the code of one guest instruction.
void mark_later_parts(std::span<ir::Instruction> code) {
  Op previous = Op::kNop;
  for (ir::Instruction& access : code) {
    if (!has(access.op, ir::kFaults)) continue;
    access.is_later_part =
        access.op == previous && (access.op == Op::kLoadVector || access.op == Op::kStoreVector);
    previous = access.op;
  }
}

}  // namespace

const HandlerTable& handlers() {
  static const HandlerTable table = [] {
    HandlerTable all = {};
    add_integer_handlers(all);
    add_vector_handlers(all);
    add_x87_handlers(all);
    return all;
  }();
  return table;
}

void Dispatcher::begin(const frontend::Instruction& instruction) {
  instruction_ = &instruction;
  address_ = ir::kNoValue;
  begin_guest_instruction(instruction.address);
}

void Dispatcher::dispatch(const frontend::Instruction& instruction,
                          std::span<const frontend::Instruction> following) {
  begin(instruction);
  following_ = following;
  Handler handler = idiom_for(*this);
  if (handler == nullptr)
    handler = instruction.is_string ? string_instruction : handlers()[instruction.mnemonic];
  if (handler == nullptr)
    return trap(instruction.truncated ? abi::Trap::kTruncatedCode : abi::Trap::kInvalidOpcode);
  const size_t first = function().instructions.size();
  handler(*this);
  if (function().is_ordered) mark_later_parts(std::span(function().instructions).subspan(first));
  if (last_write_ != ir::kNoValue) write(0, std::exchange(last_write_, ir::kNoValue));
}

void Dispatcher::begin_join(ir::BlockId block) {
  begin_guest_instruction(instruction_->next());
  begin_block(block);
}

void Dispatcher::set_gpr(unsigned number, unsigned size, Value value) {
  store_context(ir::gpr_slot(number),
                size < 4 ? insert(gpr(number), value, 0, 8 * size) : zero_extend(value, size));
}

std::optional<uint32_t> Dispatcher::known_dword(unsigned number) const {
  const ir::Instruction* source = &(*this)[last_stored(ir::gpr_slot(number))];
  if (source->op == Op::kExtract && source->aux == 0 && source->imm == 32) source = &(*this)[source->args[0]];
  if (source->op != Op::kConstant) return std::nullopt;
  return source->imm;
}

Value Dispatcher::guest_address(uint64_t address) {
  if (!function().is_position_independent) return constant(address & ir::low_bits(8 * word_size()));
  if (function().is_template) return emit(Op::kRelocated, 8, {}, 0, address);
  // `adrp` reaches 4 GiB, of which the distance between a unit and its module may take half.
  constexpr uint64_t kReach = uint64_t{1} << 30;
  const uint64_t distance = address - function().address;
  if (distance + kReach < 2 * kReach) return emit(Op::kAddress, 8, {}, 0, address);
  return offset(emit(Op::kAddress, 8, {}, 0, function().address), static_cast<int64_t>(distance));
}

void Dispatcher::set_other_compare_flags(Value ordered) {
  store_flags(ir::kParity | ir::kAdjust, emit(Op::kParityFlags, 4, {ordered, ordered}));
  store_flag(ir::kSign | ir::kOverflow, constant(0));
}

Value Dispatcher::number_in(const Operand& source) {
  return source.is_variable ? guest_address(source.value) : constant(source.value);
}

Value Dispatcher::effective_address(const Operand& memory) {
  if (memory.rip_relative) return guest_address(memory.value);
  Value sum = memory.number == kNoRegister ? ir::kNoValue : gpr(memory.number);
  if (memory.index != kNoRegister) {
    Value index = gpr(memory.index);
    if (memory.scale_log2 != 0) index = shl(8, index, constant(memory.scale_log2));
    sum = sum == ir::kNoValue ? index : add(8, sum, index);
  }
  if (sum == ir::kNoValue) return number_in(memory);
  return memory.is_variable ? add(8, sum, number_in(memory)) : offset(sum, memory.value);
}

Value Dispatcher::segment_base_32(SegmentBase segment) {
  const auto base_of = [](abi::Segment low) {
    return offsetof(abi::ThreadState, segments.bases) + (low * sizeof(uint32_t));
  };
  switch (segment) {
    case SegmentBase::kFs: return load_state(4, offsetof(abi::ThreadState, fs_base));
    case SegmentBase::kGs: return load_state(4, offsetof(abi::ThreadState, gs_base));
    case SegmentBase::kEs: return load_state(4, base_of(abi::kEs));
    case SegmentBase::kSs: return load_state(4, base_of(abi::kSs));
    default: return load_state(4, base_of(abi::kDs));
  }
}

Value Dispatcher::linear_address(Value effective, SegmentBase segment) {
  effective = zero_extend(effective, instruction_->address_size);
  if (segment == SegmentBase::kNone) return effective;
  if (word_size() == 4) return add(4, segment_base_32(segment), effective);
  return add(8, load_context(segment == SegmentBase::kFs ? ir::kFsSlot : ir::kGsSlot), effective);
}

// All of the sum wraps, but for a part of the displacement that the access itself can add.
Value Dispatcher::quick_address_32(const Operand& memory) {
  constexpr int64_t kSmall = abi::kWrapGuard / 2;
  Value sum = memory.number == kNoRegister ? ir::kNoValue : gpr(memory.number);
  const auto include = [&](Value part) { sum = sum == ir::kNoValue ? part : add(4, sum, part); };
  if (instruction_->segment != SegmentBase::kNone) include(segment_base_32(instruction_->segment));
  if (memory.index != kNoRegister) {
    const Value index = gpr(memory.index);
    include(memory.scale_log2 == 0 ? index : shl(4, index, constant(memory.scale_log2)));
  }
  if (sum == ir::kNoValue) return constant(static_cast<uint32_t>(memory.value));
  // A host access reaches 256 bytes either way, or 4096 of its own size upwards.
  const int64_t unit = std::clamp<int64_t>(std::bit_floor(memory.size), 1, 16);
  const auto is_in_reach = [&](int64_t distance) {
    return (distance >= -256 && distance < 256) ||
           (distance >= 0 && distance % unit == 0 && distance < 4096 * unit);
  };
  if (is_in_reach(memory.value)) return offset(sum, memory.value);
  // Below 16 MiB one addition takes the high part, and above it one move makes that.
  const int64_t low = memory.value & (std::abs(memory.value) < (1 << 24) ? 0xfff : kSmall - 1);
  if (!is_in_reach(low)) return add(4, sum, constant(memory.value));
  return offset(add(4, sum, constant(memory.value - low)), low);
}

Value Dispatcher::address_of(const Operand& memory) {
  if (address_ != ir::kNoValue) return address_;
  const bool is_quick_32 =
      instruction_->address_size == 4 && instruction_->mode == abi::Mode::k32 && may_replay();
  return address_ = is_quick_32 ? quick_address_32(memory) : linear_address(effective_address(memory));
}

Value Dispatcher::read(const Operand& source) {
  switch (source.kind) {
    case OperandKind::kMemory: return load(source.size, address_of(source));
    case OperandKind::kImmediate: return number_in(source);
    case OperandKind::kHighByte: return extract(gpr(source.number), 8, 8);
    default: return gpr(source.number);
  }
}

Value Dispatcher::read_unsigned(const Operand& source) {
  return source.kind == OperandKind::kGpr ? zero_extend(read(source), source.size) : read(source);
}

Value Dispatcher::read_signed(const Operand& source, unsigned to_size) {
  if (source.is_immediate() || source.size >= to_size) return read(source);
  if (source.is_memory()) return emit(Op::kLoadSigned, source.size, {address_of(source)}, 0, to_size);
  return sign_extend(read(source), source.size, to_size);
}

void Dispatcher::write(const Operand& destination, Value value) {
  if (destination.is_memory()) {
    store(destination.size, address_of(destination), value);
  } else if (destination.kind == OperandKind::kHighByte) {
    store_context(ir::gpr_slot(destination.number), insert(gpr(destination.number), value, 8, 8));
  } else {
    set_gpr(destination.number, destination.size, value);
  }
}

Value Dispatcher::stack_address(Value pointer, int64_t distance) {
  const Value place = beside(pointer, distance);
  return instruction_->mode == abi::Mode::k32Segmented ? add(4, segment_base_32(SegmentBase::kSs), place)
                                                       : place;
}

void Dispatcher::push(unsigned size, Value value, ir::Access access) {
  const Value top = beside(gpr(abi::kRsp), -static_cast<int64_t>(size));
  store(size, instruction_->mode == abi::Mode::k32Segmented ? stack_address(top, 0) : top, value, access);
  set_gpr(abi::kRsp, 8, top);
}

}  // namespace transom::opdispatcher
