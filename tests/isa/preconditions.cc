#include "tests/isa/preconditions.h"

#include "tests/isa/snippet.h"

namespace transom::isa {
namespace {

using abi::kCode32Selector;
using abi::kCode64Selector;
using abi::kDataSelector;

// An entry of the local descriptor table, which does not exist.
constexpr uint16_t kBadSelector = 0x1237;
constexpr size_t kStringReach = 384;

bool is_bit_string(const Instruction& instruction) {
  return instruction.is({MNEMONIC(BT), MNEMONIC(BTS), MNEMONIC(BTR), MNEMONIC(BTC)}) &&
         instruction.memory_operand() && instruction.operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
}

bool has_explicit_lengths(const Instruction& instruction) {
  return instruction.is({MNEMONIC(PCMPESTRI), MNEMONIC(PCMPESTRM), MNEMONIC(VPCMPESTRI), MNEMONIC(VPCMPESTRM)});
}

bool compares_strings(const Instruction& instruction) {
  return has_explicit_lengths(instruction) ||
         instruction.is({MNEMONIC(PCMPISTRI), MNEMONIC(PCMPISTRM), MNEMONIC(VPCMPISTRI), MNEMONIC(VPCMPISTRM)});
}

bool takes_far_pointer(const Instruction& instruction) {
  return instruction.is({MNEMONIC(LDS), MNEMONIC(LES), MNEMONIC(LFS), MNEMONIC(LGS), MNEMONIC(LSS)}) ||
         (instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR && instruction.memory_operand());
}

// A load that succeeds must leave the register as it was, for the cases that follow.
uint16_t random_data_selector(const Instruction& instruction, ZydisRegister segment, Random& random) {
  if (segment == ZYDIS_REGISTER_FS || segment == ZYDIS_REGISTER_GS || random.one_in(2)) return kBadSelector;
  return segment == ZYDIS_REGISTER_SS || instruction.mode() != Mode::k64 ? kDataSelector : 0;
}

bool stores_through_cs(const Operand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.segment == ZYDIS_REGISTER_CS &&
         (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

bool is_comparable_in_32_bit_mode(const Instruction& instruction) {
  // Only Intel's processors ignore W here.
  if (instruction.is({MNEMONIC(VPINSRD), MNEMONIC(VPEXTRD)})) return instruction.raw.vex.W == 0;
  // A 16-bit address mostly faults, which bytes that are masked off may or may not do.
  if (instruction.is({MNEMONIC(MASKMOVQ), MNEMONIC(MASKMOVDQU), MNEMONIC(VMASKMOVDQU)}))
    return instruction.address_width != 16 && !instruction.has(ZYDIS_ATTRIB_HAS_SEGMENT_CS);
  // Where Linux stands in for the processor, it does not see the bases that the driver has written.
  if (instruction.is({MNEMONIC(SGDT), MNEMONIC(SIDT), MNEMONIC(SLDT), MNEMONIC(SMSW), MNEMONIC(STR)}))
    return (instruction.parts() & PART_SEGMENTS) == 0;
  return std::ranges::none_of(instruction.all_operands(), stores_through_cs);
}

void prepare_dividend(const Instruction& instruction, Random& random, State& state) {
  const size_t size = instruction.operands[0].size / 8;
  const Bytes low = bytes_of(state.gpr[kRax]).first(size);
  const Bytes high = size == 1 ? place_of(ZYDIS_REGISTER_AH, state) : bytes_of(state.gpr[kRdx]).first(size);
  const uint64_t divisor = get(instruction.place_of(instruction.operands[0], state));
  const bool is_negative = instruction.mnemonic == MNEMONIC(IDIV) && low.back() >= 0x80;
  if (random.one_in(8)) return;
  put(high, random.one_in(3) ? divisor >> random.between(1, 8 * size - 1) : is_negative ? ~0ULL : 0);
}

void prepare_gather(const Instruction& instruction, Random& random, State& state) {
  const Bytes indices = place_of(instruction.memory_operand()->mem.index, state);
  const size_t lane = instruction.opcode & 1 ? 8 : 4;
  for (size_t at = 0; at < indices.size(); at += lane) put(indices.subspan(at, lane), random.between(-8, 8));
}

void prepare_text(const Instruction& instruction, Random& random, State& state) {
  const size_t lane = instruction.raw.imm[0].value.u & 1 ? 2 : 1;
  const uint64_t first = edge_integer(random, 8 * lane);
  for (const Operand& operand : instruction.all_operands().first(2)) {
    const Bytes text = instruction.place_of(operand, state);
    for (size_t at = 0; at < text.size(); at += lane) {
      put(text.subspan(at, lane), random.one_in(12) ? 0 : first + random.below(3));
    }
  }
}

// The image of fxrstor or xrstor.
void prepare_saved_state(const Instruction& instruction, Random& random, const Hazards& hazards, State& state) {
  const Bytes image = instruction.place_of(instruction.operands[0], state);
  if (image.empty()) return;
  State saved = random_state(random, hazards);
  std::ranges::copy(bytes_of(static_cast<Extended&>(saved)).first(AT_YMM - AT_X87), image.begin());
  if (instruction.meta.isa_set != ZYDIS_ISA_SET_XSAVE) return;
  erase(image.subspan(512, 64));
  image[512] = random.below(8);
}

// What a return pops: rip, and for the far kinds cs, rflags, rsp and ss.
void prepare_return(const Instruction& instruction, Random& random, uint64_t target, State& state) {
  const bool is_near = instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
  const size_t size = instruction.operand_width / 8;
  const uint64_t selector = size == 2 ? kBadSelector : random_code_selector(instruction, random);
  const std::array<uint64_t, 5> frame = {target, selector, random_rflags(random), ARENA_END - 8, kDataSelector};
  for (size_t i = 0; i < (is_near ? 1 : frame.size()); ++i)
    put(state.at(state.gpr[kRsp] + i * size, size), frame[i]);
}

}  // namespace

uint16_t random_code_selector(const Instruction& instruction, Random& random) {
  if (instruction.mode() == Mode::k64) return random.one_in(4) ? kBadSelector : kCode64Selector;
  // Given another level, AMD's processors look for a stack above the arguments before they object.
  if (instruction.mnemonic == MNEMONIC(RET) && instruction.operand_count_visible != 0)
    return random.pick({kCode32Selector, kCode64Selector, kBadSelector});
  // The last two have a lower level than 3, which only a return minds.
  return random.pick<uint16_t>({kCode32Selector, kCode32Selector, kCode64Selector, kBadSelector, kDataSelector,
                                0, kCode32Selector - 3, kCode64Selector - 1});
}

bool is_comparable(const Instruction& instruction) {
  if (instruction.mode() != Mode::k64 && !is_comparable_in_32_bit_mode(instruction)) return false;
  if (instruction.mnemonic == MNEMONIC(INT)) return instruction.raw.imm[0].value.u != 0x80;
  if (instruction.mnemonic == MNEMONIC(PAUSE)) return instruction.raw.rex.B == 0;
  if (instruction.mnemonic == MNEMONIC(MOVSXD)) return instruction.operand_width != 16;
  if (instruction.mnemonic == MNEMONIC(ENTER)) return (instruction.raw.imm[0].value.u & 0xffff) < 0x100;
  if (takes_far_pointer(instruction)) return instruction.operand_width != 64;
  if (instruction.is_branch() && instruction.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER) {
    return gpr_number(instruction.operands[0].reg.value) != kRsp;
  }
  return true;
}

bool is_constrained(const Instruction& instruction, int gpr) {
  if (is_bit_string(instruction)) return gpr == gpr_number(instruction.operands[1].reg.value);
  const bool takes_rdx_and_rax =
      instruction.meta.isa_set == ZYDIS_ISA_SET_XSAVE || instruction.is({MNEMONIC(DIV), MNEMONIC(IDIV)});
  return takes_rdx_and_rax && (gpr == kRax || gpr == kRdx);
}

size_t reach_beyond(const Instruction& instruction, const Operand& operand) {
  if (instruction.is_repeated()) return kStringReach;
  return operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB || is_bit_string(instruction) ? 64 : 0;
}

void prepare_registers(const Instruction& instruction, Random& random, State& state) {
  const Bytes counter = bytes_of(state.gpr[kRcx]).first(instruction.address_width / 8);
  if (instruction.is_repeated()) {
    const size_t most = random.one_in(2) ? 4 : kStringReach / (instruction.operand_width / 8);
    put(counter, random.below(most));
  }
  if (instruction.meta.category == ZYDIS_CATEGORY_COND_BR && random.one_in(2)) put(counter, random.below(3));
  if (is_bit_string(instruction))
    put(instruction.place_of(instruction.operands[1], state), random.between(-400, 400));
  if (has_explicit_lengths(instruction) && !random.one_in(4)) {
    for (const int length : {kRax, kRdx}) state.gpr[length] = random.between(-18, 18);
  }
  if (instruction.meta.category == ZYDIS_CATEGORY_AVX2GATHER) prepare_gather(instruction, random, state);
  if (instruction.meta.isa_set == ZYDIS_ISA_SET_XSAVE) {
    // The real processor has more components than the guest's.
    state.gpr[kRax] &= 0xffff'ffff'0000'0007;
    state.gpr[kRdx] &= 0xffff'ffff'0000'0000;
  }
}

void prepare_operands(const Instruction& instruction, Random& random, const Hazards& hazards, State& state) {
  const Bytes first = instruction.place_of(instruction.operands[0], state);
  const Bytes second = instruction.place_of(instruction.operands[1], state);
  const Bytes stack_top = state.at(state.gpr[kRsp], instruction.operand_width / 8);
  const uint64_t second_exit = instruction.address + instruction.length + Snippet::kExitSize;

  if (compares_strings(instruction) && !random.one_in(4)) prepare_text(instruction, random, state);
  if (instruction.is_repeated() && random.one_in(2)) {
    // Long runs of equal elements, for cmps and scas.
    const uint8_t common = random.bits();
    for (uint8_t& byte : state.memory) byte = random.one_in(60) ? random.bits() : common;
    if (random.one_in(2)) state.gpr[kRax] = common * 0x0101'0101'0101'0101ULL;
  }
  // The vendors disagree on whether a repeat that does nothing clears the registers' upper halves.
  if (instruction.is_repeated() && instruction.address_width == 32 && (state.gpr[kRcx] & 0xffff'ffff) == 0) {
    for (const int name : {kRcx, kRsi, kRdi}) state.gpr[name] &= 0xffff'ffff;
  }
  if (takes_far_pointer(instruction)) {
    const Bytes pointer = instruction.place_of(*instruction.memory_operand(), state);
    if (pointer.empty()) return;
    const bool jumps = instruction.is_branch() && pointer.size() == 6 && random.one_in(2);
    if (jumps) put(pointer, second_exit);
    put(pointer.last(2), jumps ? kCode64Selector : kBadSelector);
    if (instruction.mode() == Mode::k64) return;
    if (jumps) put(pointer.last(2), random_code_selector(instruction, random));
    if (instruction.is({MNEMONIC(LDS), MNEMONIC(LES), MNEMONIC(LSS)}))
      put(pointer.last(2), random_data_selector(instruction, ZYDIS_REGISTER_DS, random));
    return;
  }
  if (instruction.meta.category == ZYDIS_CATEGORY_RET)
    return prepare_return(instruction, random, second_exit, state);

  switch (instruction.mnemonic) {
    case MNEMONIC(JMP):
    case MNEMONIC(CALL): return put(first, second_exit);
    case MNEMONIC(DIV):
    case MNEMONIC(IDIV): return prepare_dividend(instruction, random, state);
    case MNEMONIC(CMPXCHG8B):
    case MNEMONIC(CMPXCHG16B):
      if (!first.empty() && !random.one_in(4)) put(first.first(first.size() / 2), state.gpr[kRax]);
      if (!first.empty() && !random.one_in(4)) put(first.last(first.size() / 2), state.gpr[kRdx]);
      return;
    case MNEMONIC(POPF):
    case MNEMONIC(POPFD):
    case MNEMONIC(POPFQ):
      return put(stack_top, get(stack_top) & ~0x4'0100);                  // TF and AC would trap in the driver
    case MNEMONIC(SYSCALL): return put(bytes_of(state.gpr[kRax]), 1000);  // no such call
    case MNEMONIC(XGETBV): return put(place_of(ZYDIS_REGISTER_ECX, state), random.pick({0, 0, 0, 2}));
    case MNEMONIC(WRFSBASE):
    case MNEMONIC(WRGSBASE): return put(first, get(first) >> 18);
    case MNEMONIC(LAR):
    case MNEMONIC(LSL):
    case MNEMONIC(VERR):
    case MNEMONIC(VERW):
      return put(instruction.operand_count_visible == 1 ? first : second,
                 random.pick({uint16_t{0}, kCode32Selector, kDataSelector, kCode64Selector, kBadSelector}));
    case MNEMONIC(MOV):
      if (is_segment(instruction.operands[0]))
        put(second, random_data_selector(instruction, instruction.operands[0].reg.value, random));
      return;
    case MNEMONIC(POP):
      if (is_segment(instruction.operands[0]))
        put(stack_top, random_data_selector(instruction, instruction.operands[0].reg.value, random));
      return;
    case MNEMONIC(BOUND):
      for (const Bytes limit : {second.first(second.size() / 2), second.last(second.size() / 2)}) {
        if (!random.one_in(3)) put(limit, get(first) + random.between(-1, 1));
      }
      return;
    case MNEMONIC(LDMXCSR):
    case MNEMONIC(VLDMXCSR): {
      const uint32_t reserved = random.one_in(16) ? 1U << 20 : 0;
      return put(first, random_mxcsr(random, hazards) | reserved);
    }
    case MNEMONIC(FLDCW):
    case MNEMONIC(FLDENV):
    case MNEMONIC(FRSTOR): return put(first.first(first.empty() ? 0 : 2), random_x87_control(random, hazards));
    case MNEMONIC(FBLD):
      for (uint8_t& digits : first) {
        const unsigned number = random.one_in(2) ? 0 : random.below(100);
        digits = number / 10 << 4 | number % 10;
      }
      return;
    case MNEMONIC(FXRSTOR):
    case MNEMONIC(FXRSTOR64):
    case MNEMONIC(XRSTOR):
    case MNEMONIC(XRSTOR64): return prepare_saved_state(instruction, random, hazards, state);
    default: return;
  }
}

}  // namespace transom::isa
