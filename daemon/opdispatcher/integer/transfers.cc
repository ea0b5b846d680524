// The transfers of control that end a function's flow, and so reach a handler: far ones, and near ones that cut
// the instruction pointer to 16 bits.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::kCs;
using abi::kRsp;

void go_far(Dispatcher& d, Value target, Value selector) { go_to(d, target, load_selector(d, kCs, selector)); }

void go_near(Dispatcher& d, Value target) { d.end_block(Op::kExit, target, ir::kAllFlags); }

Value narrow_target(Dispatcher& d) {
  const Value target =
      d.instruction().has_direct_target() ? d.guest_address(d.instruction().target()) : d.read(0);
  return d.zero_extend(target, 2);
}

void branch(Dispatcher& d) {
  const Value is_taken = branch_condition(d);
  const Value target = narrow_target(d);
  go_near(d, d.select(8, is_taken, target, d.guest_address(d.instruction().next())));
}

void jump(Dispatcher& d) {
  if (!d.instruction().is_far) return go_near(d, narrow_target(d));
  const auto [target, selector] = read_far_pointer(d, d.operand(0));
  check_selector(d, kCs, selector);
  go_far(d, target, selector);
}

void call(Dispatcher& d) {
  const int64_t size = d.instruction().operand_size;
  const Value next = d.guest_address(d.instruction().next());
  if (!d.instruction().is_far) {
    const Value target = narrow_target(d);
    d.push(size, next);
    return go_near(d, target);
  }
  const auto [target, selector] = read_far_pointer(d, d.operand(0));
  check_selector(d, kCs, selector);
  const Value top = d.gpr(kRsp);
  d.store_on_stack(size, top, -size, selector_of(d, kCs));
  d.store_on_stack(size, top, -2 * size, next);
  d.set_stack_pointer(top, -2 * size);
  go_far(d, target, selector);
}

Value stack_slot(Dispatcher& d, int64_t index) {
  const int64_t size = d.instruction().operand_size;
  return d.load_from_stack(size, d.gpr(kRsp), index * size);
}

void drop_slots(Dispatcher& d, int64_t count) {
  d.drop_from_stack((count * d.instruction().operand_size) + (d.operand(0).value & 0xffff));
}

void return_from_call(Dispatcher& d) {
  const Value target = stack_slot(d, 0);
  if (!d.instruction().is_far) {
    drop_slots(d, 1);
    return go_near(d, target);
  }
  const Value selector = stack_slot(d, 1);
  check_selector(d, kCs + abi::kReturning, selector);
  drop_slots(d, 2);
  go_far(d, target, selector);
}

void return_from_interrupt(Dispatcher& d) {
  const bool switches_stack = d.word_size() == 8;
  const Value target = stack_slot(d, 0);
  const Value selector = stack_slot(d, 1);
  const Value flags = stack_slot(d, 2);
  const Value stack = switches_stack ? stack_slot(d, 3) : ir::kNoValue;
  const Value stack_selector = switches_stack ? stack_slot(d, 4) : ir::kNoValue;
  check_selector(d, kCs + abi::kReturning, selector);
  if (switches_stack) check_selector(d, abi::kSs, stack_selector);
  set_rflags(d, d.instruction().operand_size, flags);
  if (switches_stack) {
    load_selector(d, abi::kSs, stack_selector);
    d.set_gpr(kRsp, 8, stack);
  } else {
    drop_slots(d, 3);
  }
  d.emit(Op::kFence, 0);  // it serialises
  go_far(d, target, selector);
}

}  // namespace

void add_transfer_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_JMP] = jump;
  table[ZYDIS_MNEMONIC_CALL] = call;
  table[ZYDIS_MNEMONIC_RET] = return_from_call;
  table[ZYDIS_MNEMONIC_IRET] = table[ZYDIS_MNEMONIC_IRETD] = table[ZYDIS_MNEMONIC_IRETQ] =
      return_from_interrupt;
  for (const auto conditional :
       {ZYDIS_MNEMONIC_JO,    ZYDIS_MNEMONIC_JNO,   ZYDIS_MNEMONIC_JB,   ZYDIS_MNEMONIC_JNB,
        ZYDIS_MNEMONIC_JZ,    ZYDIS_MNEMONIC_JNZ,   ZYDIS_MNEMONIC_JBE,  ZYDIS_MNEMONIC_JNBE,
        ZYDIS_MNEMONIC_JS,    ZYDIS_MNEMONIC_JNS,   ZYDIS_MNEMONIC_JP,   ZYDIS_MNEMONIC_JNP,
        ZYDIS_MNEMONIC_JL,    ZYDIS_MNEMONIC_JNL,   ZYDIS_MNEMONIC_JLE,  ZYDIS_MNEMONIC_JNLE,
        ZYDIS_MNEMONIC_JCXZ,  ZYDIS_MNEMONIC_JECXZ, ZYDIS_MNEMONIC_LOOP, ZYDIS_MNEMONIC_LOOPE,
        ZYDIS_MNEMONIC_LOOPNE}) {
    table[conditional] = branch;
  }
}

}  // namespace transom::opdispatcher
