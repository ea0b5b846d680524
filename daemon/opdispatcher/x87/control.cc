// The x87 control instructions.
#include "daemon/opdispatcher/x87/unit.h"

namespace transom::opdispatcher::x87 {
namespace {

void store_control(Dispatcher& d) { d.write(0, d.load_state(2, kControl)); }

void store_status(Dispatcher& d) { d.write(0, d.load_state(2, kStatus)); }

void load_control(Dispatcher& d) {
  wait(d);
  const Value control = d.bit_and(4, d.read(0), d.constant(abi::kX87WritableControl));
  d.store_state(2, kControl, d.bit_or(4, control, d.constant(abi::kX87AlwaysSetControl)));
  // Unmasking an exception whose flag is set leaves it pending.
  const Value status = d.load_state(2, kStatus);
  const Value unmasked = d.bit_and(4, status, d.bit_not(4, control));
  const Value pending = d.bit_and(4, unmasked, d.constant(abi::kX87Exceptions));
  d.store_state(2, kStatus, d.select(4, pending, d.bit_or(4, status, d.constant(abi::kX87Pending)), status));
}

void clear_exceptions(Dispatcher& d) {
  clear_status_bits(d, abi::kX87Exceptions | abi::kX87StackFault | abi::kX87Pending);
}

void leave_mmx(Dispatcher& d) {
  wait(d);
  d.store_state(1, kInUse, d.constant(0));
  clear_status_bits(d, abi::kX87Top);
}

// The layout shows in the operand's size: 14 or 28 bytes of environment, and perhaps 80 of registers.
uint16_t environment_options(const Operand& memory) {
  return (memory.size % 80 == 14 ? abi::kX87WordFields : 0) | (memory.size > 80 ? abi::kX87WithRegisters : 0);
}

void write_environment(Dispatcher& d) {
  const Operand& memory = d.operand(0);
  d.call_helper(abi::Helper::kX87SaveEnvironment, environment_options(memory));
  copy_to_guest(d, d.address_of(memory), kImage, memory.size);
}

void store_environment(Dispatcher& d) {
  write_environment(d);
  d.store_state(2, kControl, d.bit_or(4, d.load_state(2, kControl), d.constant(abi::kX87Exceptions)));
  clear_status_bits(d, abi::kX87Pending);
}

void save_and_initialize(Dispatcher& d) {
  write_environment(d);
  initialize(d);
}

void load_environment(Dispatcher& d) {
  const Operand& memory = d.operand(0);
  wait(d);
  copy_from_guest(d, kImage, d.address_of(memory), memory.size);
  d.call_helper(abi::Helper::kX87LoadEnvironment, environment_options(memory));
}

void do_nothing(Dispatcher& /*d*/) {}

}  // namespace

void add_control_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_FWAIT] = [](Dispatcher& d) { wait(d); };
  table[ZYDIS_MNEMONIC_FNINIT] = initialize;
  table[ZYDIS_MNEMONIC_FNCLEX] = clear_exceptions;
  table[ZYDIS_MNEMONIC_FNSTCW] = store_control;
  table[ZYDIS_MNEMONIC_FNSTSW] = store_status;
  table[ZYDIS_MNEMONIC_FLDCW] = load_control;
  table[ZYDIS_MNEMONIC_FNSTENV] = store_environment;
  table[ZYDIS_MNEMONIC_FNSAVE] = save_and_initialize;
  table[ZYDIS_MNEMONIC_FLDENV] = load_environment;
  table[ZYDIS_MNEMONIC_FRSTOR] = load_environment;
  table[ZYDIS_MNEMONIC_EMMS] = leave_mmx;
  table[ZYDIS_MNEMONIC_FENI8087_NOP] = do_nothing;
  table[ZYDIS_MNEMONIC_FDISI8087_NOP] = do_nothing;
  table[ZYDIS_MNEMONIC_FSETPM287_NOP] = do_nothing;
}

}  // namespace transom::opdispatcher::x87
