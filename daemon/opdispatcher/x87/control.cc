// The x87 control instructions.
#include "daemon/opdispatcher/term.h"
#include "daemon/opdispatcher/two_ways.h"
#include "daemon/opdispatcher/x87/unit.h"

namespace transom::opdispatcher::x87 {
namespace {

void store_control(Dispatcher& d) { d.write(0, d.load_state(2, kControl)); }

void store_status(Dispatcher& d) { d.write(0, d.load_state(2, kStatus)); }

// An exception that is unmasked and whose flag is set is pending.
void set_control_and_status(Dispatcher& d, const Term& control, const Term& status) {
  const Term unmasked = status & ~control & abi::kX87Exceptions;
  d.store_state(2, kControl, ((control & abi::kX87WritableControl) | abi::kX87AlwaysSetControl).emit(d));
  d.store_state(2, kStatus,
                choose(unmasked, status | abi::kX87Pending, status & ~uint64_t{abi::kX87Pending}).emit(d));
}

void load_control(Dispatcher& d) {
  wait(d);
  const Value control = d.read(0);
  set_control_and_status(d, control, d.load_state(2, kStatus));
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

// C's <fenv.h> and swapcontext save and load the environment between calls, where the stack is empty. That is
// done in line.
constexpr unsigned kUsualEnvironmentSize = 28;
constexpr uint64_t kAllEmpty = 0xffff;

void write_empty_environment(Dispatcher& d, Value address) {
  constexpr uint64_t kReserved = 0xffff'0000;
  const std::array<Term, 5> fields = {d.load_state(2, kControl), d.load_state(2, kStatus),
                                      d.load_state(4, kLastInstruction), d.load_state(2, kLastOpcode),
                                      d.load_state(4, kLastOperand)};
  const auto& [control, status, instruction, opcode, operand] = fields;
  const std::array words = {(control | status << 32 | (kReserved << 32 | kReserved)).emit(d),
                            (instruction << 32 | (kReserved | kAllEmpty)).emit(d),
                            (opcode << 16 | operand << 32).emit(d)};
  for (size_t i = 0; i < words.size(); ++i) d.store(8, d.offset(address, 8 * i), words[i]);
  d.store(4, d.offset(address, 24), d.constant(kReserved));
}

void mask_exceptions(Dispatcher& d) {
  d.store_state(2, kControl, d.bit_or(4, d.load_state(2, kControl), d.constant(abi::kX87Exceptions)));
  clear_status_bits(d, abi::kX87Pending);
}

void store_environment(Dispatcher& d) {
  const auto in_general = [&] { write_environment(d), mask_exceptions(d); };
  if (d.operand(0).size != kUsualEnvironmentSize) return in_general();
  const Value address = d.address_of(d.operand(0));
  finish_either_way(d, d.load_state(1, kInUse), in_general,
                    [&] { write_empty_environment(d, address), mask_exceptions(d); });
}

void save_and_initialize(Dispatcher& d) {
  write_environment(d);
  initialize(d);
}

void load_environment(Dispatcher& d) {
  const Operand& memory = d.operand(0);
  wait(d);
  const Value address = d.address_of(memory);
  const auto in_general = [&] {
    copy_from_guest(d, kImage, address, memory.size);
    d.call_helper(abi::Helper::kX87LoadEnvironment, environment_options(memory));
  };
  if (memory.size != kUsualEnvironmentSize) return in_general();
  const std::array<Term, 4> words = {d.load(8, address), d.load(8, d.offset(address, 8)),
                                     d.load(8, d.offset(address, 16)), d.load(4, d.offset(address, 24))};
  const auto with_empty_stack = [&] {
    set_control_and_status(d, words[0], words[0] >> 32);
    d.store_state(1, kInUse, d.constant(0));
    d.store_state(2, kLastOpcode, (words[2] >> 16 & 0x7ff).emit(d));
    d.store_state(8, kLastInstruction, (words[1] >> 32).emit(d));
    d.store_state(8, kLastOperand, (words[2] >> 32).emit(d));
  };
  finish_either_way(d, (~words[1] & kAllEmpty).emit(d), in_general, with_empty_stack);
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
