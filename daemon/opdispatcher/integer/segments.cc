// Selectors, descriptors and far transfers, as Linux sets them up for a 64-bit process. The segment registers
// never change: loading any other selector, which includes a switch to 32-bit code, is a protection fault.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::kRsp;

enum Segment : uint8_t { kEs, kCs, kSs, kDs, kFs, kGs };
constexpr uint64_t kSelectors[] = {0, 0x33, 0x2b, 0, 0, 0};

// The entries of the global descriptor table that user code may inspect.
struct Descriptor {
  uint64_t selector;
  uint64_t access_rights;
};
constexpr Descriptor kProcessorNumber = {0x7b, 0x40'f500};  // which is its limit
constexpr Descriptor kDescriptors[] = {
    {0x23, 0xcf'fb00}, {0x2b, 0xcf'f300}, {0x33, 0xaf'fb00}, kProcessorNumber};

Value names(Dispatcher& d, Value selector, const Descriptor& descriptor) {
  const Value at_user_level = d.bit_or(4, selector, d.constant(3));
  return d.compare(Condition::kEqual, 2, at_user_level, d.constant(descriptor.selector));
}

// Zero for a selector that names no descriptor.
Value access_rights(Dispatcher& d, Value selector) {
  Value rights = d.constant(0);
  for (const Descriptor& descriptor : kDescriptors) {
    rights = d.select(4, names(d, selector, descriptor), d.constant(descriptor.access_rights), rights);
  }
  return rights;
}

void report_validity(Dispatcher& d, Value truth) {
  d.store_flag(ir::kZero, d.compare(Condition::kNotEqual, 4, truth, d.constant(0)));
}

template <bool limit>
void load_descriptor_field(Dispatcher& d) {
  const Value selector = d.read(1);
  const Value rights = access_rights(d, selector);
  Value field = rights;
  if (limit) {
    d.call_helper(abi::Helper::kTimeStamp, 1);
    const Value processor = d.load_state(4, Dispatcher::helper_word(1));
    field = d.select(4, names(d, selector, kProcessorNumber), processor, d.constant(0xffff'ffff));
  }
  report_validity(d, rights);
  write_if(d, rights, d.operand(0), field);
}

template <bool writing>
void verify_segment(Dispatcher& d) {
  const Value selector = d.read(0);
  report_validity(d, writing ? names(d, selector, kDescriptors[1]) : access_rights(d, selector));
}

// These five give the values that Linux makes up on processors that keep the real ones from user code.
template <uint64_t value>
void store_system_register(Dispatcher& d) {
  d.write(0, d.constant(value));
}

template <uint64_t base>
void store_table_register(Dispatcher& d) {
  const Value address = d.address_of(d.operand(0));
  d.store(2, address, d.constant(0));
  d.store(8, d.offset(address, 2), d.constant(base));
}

// Checks the selector of a far pointer in memory, and gives its offset. On AMD's processors that has at most 32
// bits, even with REX.W.
Value load_far_pointer(Dispatcher& d, const Operand& pointer, Segment segment) {
  const Value address = d.address_of(pointer);
  const unsigned size = pointer.size == 4 ? 2 : 4;
  const Value offset = d.load(size, address);
  load_segment(d, segment, d.load(2, d.offset(address, size)));
  return offset;
}

template <Segment segment>
void load_pointer(Dispatcher& d) {
  d.write(0, load_far_pointer(d, d.operand(1), segment));
}

void go_to(Dispatcher& d, Value target) { d.end_block(Op::kExit, target, ir::kAllFlags); }

void far_jump(Dispatcher& d) { go_to(d, load_far_pointer(d, d.operand(0), kCs)); }

void far_call(Dispatcher& d) {
  const int64_t size = d.operand(0).size - 2;
  const Value target = load_far_pointer(d, d.operand(0), kCs);
  const Value top = d.offset(d.gpr(kRsp), -2 * size);
  d.store(size, d.offset(top, size), selector_of(d, kCs), ir::Access::kStack);
  d.store(size, top, d.guest_address(d.instruction().next()), ir::Access::kStack);
  d.set_gpr(kRsp, 8, top);
  go_to(d, target);
}

Value stack_slot(Dispatcher& d, int64_t index) {
  const int64_t size = d.instruction().operand_size;
  return d.load(size, d.offset(d.gpr(kRsp), index * size), ir::Access::kStack);
}

void far_return(Dispatcher& d) {
  const Value target = stack_slot(d, 0);
  load_segment(d, kCs, stack_slot(d, 1));
  d.set_gpr(kRsp, 8, d.offset(d.gpr(kRsp), 2 * d.instruction().operand_size + (d.operand(0).value & 0xffff)));
  go_to(d, target);
}

void interrupt_return(Dispatcher& d) {
  const Value target = stack_slot(d, 0);
  const Value flags = stack_slot(d, 2);
  const Value stack = stack_slot(d, 3);
  load_segment(d, kCs, stack_slot(d, 1));
  load_segment(d, kSs, stack_slot(d, 4));
  set_rflags(d, d.instruction().operand_size, flags);
  d.set_gpr(kRsp, 8, stack);
  d.emit(Op::kFence, 0);  // it serialises
  go_to(d, target);
}

}  // namespace

Value selector_of(Dispatcher& d, unsigned segment) { return d.constant(kSelectors[segment]); }

void load_segment(Dispatcher& d, unsigned segment, Value selector) {
  d.store_state(8, Dispatcher::helper_word(0), d.bit_and(4, selector, d.constant(0xfffc)));
  d.trap_if(d.bit_xor(4, d.zero_extend(selector, 2), selector_of(d, segment)), abi::Trap::kSelectorFault);
}

void add_segment_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_LAR] = load_descriptor_field<false>;
  table[ZYDIS_MNEMONIC_LSL] = load_descriptor_field<true>;
  table[ZYDIS_MNEMONIC_VERR] = verify_segment<false>;
  table[ZYDIS_MNEMONIC_VERW] = verify_segment<true>;
  table[ZYDIS_MNEMONIC_SLDT] = store_system_register<0>;
  table[ZYDIS_MNEMONIC_STR] = store_system_register<0x40>;
  table[ZYDIS_MNEMONIC_SMSW] = store_system_register<0x8005'0033>;
  table[ZYDIS_MNEMONIC_SGDT] = store_table_register<0xffff'ffff'fffe'0000>;
  table[ZYDIS_MNEMONIC_SIDT] = store_table_register<0xffff'ffff'ffff'0000>;
  table[ZYDIS_MNEMONIC_LFS] = load_pointer<kFs>;
  table[ZYDIS_MNEMONIC_LGS] = load_pointer<kGs>;
  table[ZYDIS_MNEMONIC_LSS] = load_pointer<kSs>;
  // The near forms of these three end blocks, and never reach a handler.
  table[ZYDIS_MNEMONIC_JMP] = far_jump;
  table[ZYDIS_MNEMONIC_CALL] = far_call;
  table[ZYDIS_MNEMONIC_RET] = far_return;
  table[ZYDIS_MNEMONIC_IRET] = table[ZYDIS_MNEMONIC_IRETD] = table[ZYDIS_MNEMONIC_IRETQ] = interrupt_return;
}

}  // namespace transom::opdispatcher
