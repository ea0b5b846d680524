// Instructions that read or set the flags as such.
#include <bit>

#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

constexpr size_t kInertFlagsOffset = offsetof(abi::ThreadState, inert_flags);

struct FlagBit {
  uint64_t in_rflags;
  Condition condition;
};

// All but the last are in the low byte.
constexpr FlagBit kFlagBits[] = {
    {abi::kCarryFlag, Condition::kBelow},   {abi::kParityFlag, Condition::kParity},
    {abi::kAdjustFlag, Condition::kAdjust}, {abi::kZeroFlag, Condition::kEqual},
    {abi::kSignFlag, Condition::kSign},     {abi::kOverflowFlag, Condition::kOverflow},
};

Value pack_flags(Dispatcher& d, Value word, uint64_t which) {
  for (const FlagBit& flag : kFlagBits) {
    if ((flag.in_rflags & which) == 0) continue;
    word = d.bit_or(4, word, d.shl(4, d.test(flag.condition), d.constant(std::countr_zero(flag.in_rflags))));
  }
  return word;
}

void unpack_flags(Dispatcher& d, Value word, uint64_t which) {
  for (const FlagBit& flag : kFlagBits) {
    const ir::FlagMask mask = ir::flags_read_by(flag.condition);
    if ((flag.in_rflags & which) == 0 || mask >= ir::kParity) continue;
    d.store_flag(mask, d.extract(word, std::countr_zero(flag.in_rflags), 1));
  }
  // A byte of 0 has even parity, and one of 4 odd.
  set_parity_and_adjust(d, d.bit_and(4, d.bit_not(4, word), d.constant(abi::kParityFlag)), word);
}

void lahf(Dispatcher& d) {
  const Value byte = pack_flags(d, d.constant(abi::kAlwaysSetFlags & 0xff), 0xff);
  d.set_gpr(abi::kRax, 8, d.insert(d.gpr(abi::kRax), byte, 8, 8));
}

void sahf(Dispatcher& d) { unpack_flags(d, d.extract(d.gpr(abi::kRax), 8, 8), 0xff); }

void pushf(Dispatcher& d) {
  const Value direction = d.bit_and(4, d.load_context(ir::kDirectionSlot), d.constant(abi::kDirectionFlag));
  const Value others = d.bit_or(4, d.load_state(4, kInertFlagsOffset), direction);
  d.push(d.instruction().operand_size,
         pack_flags(d, d.bit_or(4, others, d.constant(abi::kAlwaysSetFlags)), 0xffff));
}

void popf(Dispatcher& d) {
  const unsigned size = d.instruction().operand_size;
  const Value top = d.gpr(abi::kRsp);
  const Value word = d.load_from_stack(size, top);
  set_rflags(d, size, word);
  d.set_stack_pointer(top, size);
}

template <uint64_t bit>
void set_carry(Dispatcher& d) {
  d.store_flag(ir::kCarry, d.constant(bit));
}

void cmc(Dispatcher& d) { d.store_flag(ir::kCarry, d.test(Condition::kAboveOrEqual)); }

template <int64_t step>
void set_direction(Dispatcher& d) {
  d.store_context(ir::kDirectionSlot, d.constant(step));
}

Value condition_holds(Dispatcher& d) { return d.test(Condition(d.instruction().opcode & 15)); }

void setcc(Dispatcher& d) { d.write(0, condition_holds(d)); }

void cmovcc(Dispatcher& d) {
  const Value source = d.read(1);
  d.write(0, d.emit(Op::kSelect, wide(d.operand(0).size), {condition_holds(d), source, d.read(0)}));
}

}  // namespace

Value branch_condition(Dispatcher& d) {
  const frontend::Instruction& instruction = d.instruction();
  constexpr uint8_t kLoopne = 0xe0;
  constexpr uint8_t kLoop = 0xe2;
  constexpr uint8_t kJrcxz = 0xe3;
  if (instruction.opcode < kLoopne) return d.test(Condition(instruction.opcode & 15));
  const unsigned size = instruction.address_size;
  const Value counter = d.gpr(abi::kRcx);
  if (instruction.opcode == kJrcxz) return d.compare(Condition::kEqual, size, counter, d.constant(0));
  Value left = d.sub(wide(size), counter, d.constant(1));
  if (size == 2) left = d.zero_extend(left, size);
  d.set_gpr(abi::kRcx, size, left);
  if (instruction.opcode == kLoop) return left;
  const Value goes_on = d.test(instruction.opcode == kLoopne ? Condition::kNotEqual : Condition::kEqual);
  return d.bit_and(8, left, d.sub(8, d.constant(0), goes_on));
}

void set_rflags(Dispatcher& d, unsigned size, Value word) {
  const Value changed = d.bit_xor(4, word, d.load_state(4, kInertFlagsOffset));
  d.trap_if(d.bit_and(4, d.bit_and(4, changed, word), d.constant(abi::kTrapFlag)), abi::Trap::kSetsTrapFlag);
  d.store_state(size, kInertFlagsOffset, d.bit_and(4, word, d.constant(abi::kInertFlags)));
  const Value down = d.emit(Op::kExtractSigned, 8, {word}, std::countr_zero(abi::kDirectionFlag), 1);
  d.store_context(ir::kDirectionSlot, d.bit_or(8, down, d.constant(1)));
  unpack_flags(d, word, 0xffff);
}

void add_flag_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_LAHF] = lahf;
  table[ZYDIS_MNEMONIC_SAHF] = sahf;
  table[ZYDIS_MNEMONIC_PUSHF] = table[ZYDIS_MNEMONIC_PUSHFD] = table[ZYDIS_MNEMONIC_PUSHFQ] = pushf;
  table[ZYDIS_MNEMONIC_POPF] = table[ZYDIS_MNEMONIC_POPFD] = table[ZYDIS_MNEMONIC_POPFQ] = popf;
  table[ZYDIS_MNEMONIC_CLC] = set_carry<0>;
  table[ZYDIS_MNEMONIC_STC] = set_carry<1>;
  table[ZYDIS_MNEMONIC_CMC] = cmc;
  table[ZYDIS_MNEMONIC_CLD] = set_direction<1>;
  table[ZYDIS_MNEMONIC_STD] = set_direction<-1>;
#define CONDITION(name) table[ZYDIS_MNEMONIC_SET##name] = setcc, table[ZYDIS_MNEMONIC_CMOV##name] = cmovcc
  CONDITION(O), CONDITION(NO), CONDITION(B), CONDITION(NB), CONDITION(Z), CONDITION(NZ), CONDITION(BE),
      CONDITION(NBE);
  CONDITION(S), CONDITION(NS), CONDITION(P), CONDITION(NP), CONDITION(L), CONDITION(NL), CONDITION(LE),
      CONDITION(NLE);
#undef CONDITION
}

}  // namespace transom::opdispatcher
