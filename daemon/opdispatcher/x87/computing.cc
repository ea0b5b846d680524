// The x87 instructions that work on the register stack. The loader's helpers do that work, by opcode;
// translated code moves their memory operands and the integer flags.
#include <bit>

#include "daemon/opdispatcher/x87/unit.h"

namespace transom::opdispatcher::x87 {
namespace {

constexpr size_t kOperand = Dispatcher::helper_word(0);

void record_pointers(Dispatcher& d, const Operand* memory) {
  d.store_state(8, kLastInstruction, d.guest_address(d.instruction().address));
  if (memory != nullptr) d.store_state(8, kLastOperand, d.effective_address(*memory));
}

void compute(Dispatcher& d) {
  const Operand* memory = memory_operand_of(d.instruction());
  wait(d);
  if (memory != nullptr) copy_from_guest(d, kOperand, d.address_of(*memory), memory->size);
  record_pointers(d, memory);
  d.call_helper(memory != nullptr ? abi::Helper::kX87MemoryForm : abi::Helper::kX87RegisterForm,
                opcode_of(d.instruction()).bits);
}

// Faults as a write would, and changes nothing.
void probe_for_writing(Dispatcher& d, Value address, unsigned size) {
  for (const unsigned at : {0U, size - 1}) {
    d.emit(Op::kAtomic, 1, {d.offset(address, at), d.constant(0)}, 0, static_cast<uint64_t>(ir::AtomicOp::kOr));
  }
}

void store(Dispatcher& d) {
  const Operand* memory = memory_operand_of(d.instruction());
  if (memory == nullptr) return compute(d);
  wait(d);
  d.call_helper(abi::Helper::kX87PrepareStore, opcode_of(d.instruction()).bits);
  const Value address = d.address_of(*memory);

  const ir::BlockId stored = d.new_block();
  const ir::BlockId withheld = d.new_block();
  const ir::BlockId done = d.new_block();
  d.branch(d.load_state(8, Dispatcher::helper_word(3)), withheld, stored);
  for (const ir::BlockId block : {withheld, stored}) {
    d.begin_block(block);
    if (block == stored) {
      copy_to_guest(d, address, kOperand, memory->size);
    } else {
      probe_for_writing(d, address, memory->size);
    }
    d.store_state(8, kSummary, d.load_state(8, Dispatcher::helper_word(2)));
    record_pointers(d, memory);
    d.jump(done);
  }
  d.begin_join(done);
}

template <Condition kCondition>
void conditional_move(Dispatcher& d) {
  d.store_state(8, kOperand, d.test(kCondition));
  compute(d);
}

void compare_into_flags(Dispatcher& d) {
  compute(d);
  const Value rflags = d.load_state(8, kOperand);
  const auto bit = [&](uint64_t flag) { return d.extract(rflags, std::countr_zero(flag), 1); };
  d.set_other_compare_flags(d.bit_xor(4, bit(abi::kParityFlag), d.constant(1)));
  d.store_flag(ir::kCarry, bit(abi::kCarryFlag));
  d.store_flag(ir::kZero, bit(abi::kZeroFlag));
}

// clang-format off
constexpr ZydisMnemonic kComputing[] = {
    ZYDIS_MNEMONIC_FLD, ZYDIS_MNEMONIC_FILD, ZYDIS_MNEMONIC_FBLD, ZYDIS_MNEMONIC_FSTPNCE, ZYDIS_MNEMONIC_FXCH,
    ZYDIS_MNEMONIC_FLD1, ZYDIS_MNEMONIC_FLDZ, ZYDIS_MNEMONIC_FLDPI, ZYDIS_MNEMONIC_FLDL2E, ZYDIS_MNEMONIC_FLDL2T,
    ZYDIS_MNEMONIC_FLDLG2, ZYDIS_MNEMONIC_FLDLN2,
    ZYDIS_MNEMONIC_FADD, ZYDIS_MNEMONIC_FADDP, ZYDIS_MNEMONIC_FIADD,
    ZYDIS_MNEMONIC_FSUB, ZYDIS_MNEMONIC_FSUBP, ZYDIS_MNEMONIC_FISUB,
    ZYDIS_MNEMONIC_FSUBR, ZYDIS_MNEMONIC_FSUBRP, ZYDIS_MNEMONIC_FISUBR,
    ZYDIS_MNEMONIC_FMUL, ZYDIS_MNEMONIC_FMULP, ZYDIS_MNEMONIC_FIMUL,
    ZYDIS_MNEMONIC_FDIV, ZYDIS_MNEMONIC_FDIVP, ZYDIS_MNEMONIC_FIDIV,
    ZYDIS_MNEMONIC_FDIVR, ZYDIS_MNEMONIC_FDIVRP, ZYDIS_MNEMONIC_FIDIVR,
    ZYDIS_MNEMONIC_FABS, ZYDIS_MNEMONIC_FCHS, ZYDIS_MNEMONIC_FSQRT, ZYDIS_MNEMONIC_FRNDINT, ZYDIS_MNEMONIC_FSCALE,
    ZYDIS_MNEMONIC_FXTRACT, ZYDIS_MNEMONIC_FPREM, ZYDIS_MNEMONIC_FPREM1,
    ZYDIS_MNEMONIC_FCOM, ZYDIS_MNEMONIC_FCOMP, ZYDIS_MNEMONIC_FCOMPP, ZYDIS_MNEMONIC_FICOM, ZYDIS_MNEMONIC_FICOMP,
    ZYDIS_MNEMONIC_FUCOM, ZYDIS_MNEMONIC_FUCOMP, ZYDIS_MNEMONIC_FUCOMPP, ZYDIS_MNEMONIC_FTST, ZYDIS_MNEMONIC_FXAM,
    ZYDIS_MNEMONIC_FSIN, ZYDIS_MNEMONIC_FCOS, ZYDIS_MNEMONIC_FSINCOS, ZYDIS_MNEMONIC_FPTAN, ZYDIS_MNEMONIC_FPATAN,
    ZYDIS_MNEMONIC_F2XM1, ZYDIS_MNEMONIC_FYL2X, ZYDIS_MNEMONIC_FYL2XP1,
    ZYDIS_MNEMONIC_FFREE, ZYDIS_MNEMONIC_FFREEP, ZYDIS_MNEMONIC_FINCSTP, ZYDIS_MNEMONIC_FDECSTP, ZYDIS_MNEMONIC_FNOP,
};
// clang-format on

}  // namespace

void add_computing_handlers(HandlerTable& table) {
  for (const ZydisMnemonic mnemonic : kComputing) table[mnemonic] = compute;
  for (const ZydisMnemonic mnemonic : {ZYDIS_MNEMONIC_FST, ZYDIS_MNEMONIC_FSTP, ZYDIS_MNEMONIC_FIST,
                                       ZYDIS_MNEMONIC_FISTP, ZYDIS_MNEMONIC_FISTTP, ZYDIS_MNEMONIC_FBSTP}) {
    table[mnemonic] = store;
  }
  for (const ZydisMnemonic mnemonic :
       {ZYDIS_MNEMONIC_FCOMI, ZYDIS_MNEMONIC_FCOMIP, ZYDIS_MNEMONIC_FUCOMI, ZYDIS_MNEMONIC_FUCOMIP}) {
    table[mnemonic] = compare_into_flags;
  }
  table[ZYDIS_MNEMONIC_FCMOVB] = conditional_move<Condition::kBelow>;
  table[ZYDIS_MNEMONIC_FCMOVNB] = conditional_move<Condition::kAboveOrEqual>;
  table[ZYDIS_MNEMONIC_FCMOVE] = conditional_move<Condition::kEqual>;
  table[ZYDIS_MNEMONIC_FCMOVNE] = conditional_move<Condition::kNotEqual>;
  table[ZYDIS_MNEMONIC_FCMOVBE] = conditional_move<Condition::kBelowOrEqual>;
  table[ZYDIS_MNEMONIC_FCMOVNBE] = conditional_move<Condition::kAbove>;
  table[ZYDIS_MNEMONIC_FCMOVU] = conditional_move<Condition::kParity>;
  table[ZYDIS_MNEMONIC_FCMOVNU] = conditional_move<Condition::kNoParity>;
}

}  // namespace transom::opdispatcher::x87
