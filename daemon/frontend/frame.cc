#include "daemon/frontend/frame.h"

#include <algorithm>

#include "loader/abi/registers.h"

namespace transom::frontend {
namespace {

using enum abi::Gpr;
using Registers = uint16_t;

constexpr Registers bit(uint8_t number) { return number == kNoRegister ? 0 : 1 << number; }
// A callee sees these too, but only saves and restores them. Some convention passes an argument in each other.
constexpr Registers kKeptOverCalls = bit(kRsp) | bit(kRbp);

Registers named_by(const Operand& operand) {
  return operand.kind == OperandKind::kGpr || operand.kind == OperandKind::kHighByte ? bit(operand.number) : 0;
}

// Whether an instruction moves values other than from its later operands to its first.
bool has_hidden_flow(const Instruction& instruction) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_IMUL: return instruction.operand_count == 1;
    case ZYDIS_MNEMONIC_AAA:
    case ZYDIS_MNEMONIC_AAD:
    case ZYDIS_MNEMONIC_AAM:
    case ZYDIS_MNEMONIC_AAS:
    case ZYDIS_MNEMONIC_CBW:
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_CMPXCHG:
    case ZYDIS_MNEMONIC_CMPXCHG16B:
    case ZYDIS_MNEMONIC_CMPXCHG8B:
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_CQO:
    case ZYDIS_MNEMONIC_CWD:
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_DAA:
    case ZYDIS_MNEMONIC_DAS:
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
    case ZYDIS_MNEMONIC_LAHF:
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_MULX:
    case ZYDIS_MNEMONIC_PCMPESTRI:
    case ZYDIS_MNEMONIC_PCMPISTRI:
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_SALC:
    case ZYDIS_MNEMONIC_VPCMPESTRI:
    case ZYDIS_MNEMONIC_VPCMPISTRI:
    case ZYDIS_MNEMONIC_WRFSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_XADD:
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_XGETBV:
    case ZYDIS_MNEMONIC_XLAT: return true;
    default: return false;
  }
}

// What is known at one place. The default is for a place that nothing reaches yet.
struct Pointers {
  Registers derived = 0;      // may be made from an address in the frame
  Registers inside = 0xffff;  // are such an address, plus a number that is not
  bool escaped = false;

  bool operator==(const Pointers&) const = default;

  bool merge(const Pointers& other) {
    const Pointers before = *this;
    derived |= other.derived;
    inside &= other.inside;
    escaped |= other.escaped;
    return *this != before;
  }

  [[nodiscard]] bool is_inside(const Instruction& instruction, const Operand& memory) const {
    return (inside & bit(memory.number)) != 0 && (derived & bit(memory.index)) == 0 &&
           instruction.address_size == instruction.word_size();
  }

  void hand_out(Registers registers) { escaped |= (derived & registers) != 0; }

  void set(Registers target, bool is_derived, bool points_inside) {
    derived = (derived & ~target) | (is_derived ? target : 0);
    inside = (inside & ~target) | (points_inside ? target : 0);
  }

  void call() {
    hand_out(derived & ~kKeptOverCalls);
    inside &= kKeptOverCalls;
  }

  void step(const Instruction& instruction) {
    const Operand& first = instruction.operands[0];
    const Operand& second = instruction.operands[1];
    const Registers target = named_by(first);
    const Registers sources =
        named_by(second) | named_by(instruction.operands[2]) | named_by(instruction.operands[3]);
    const bool from_derived = (derived & sources) != 0;
    const bool stays_derived = (derived & target) != 0 && first.size < 4;
    const bool is_whole = first.size == instruction.word_size();
    if (instruction.mnemonic == ZYDIS_MNEMONIC_INT) hand_out(bit(kRbp));  // the sixth argument
    if (instruction.flow == Flow::kCall || instruction.flow == Flow::kSyscall) return call();
    if (instruction.is_string) {
      hand_out(bit(kRax));
      inside &= ~bit(kRcx);
      return;
    }
    if (has_hidden_flow(instruction))
      return hand_out(target | sources | bit(kRax) | bit(kRbx) | bit(kRcx) | bit(kRdx));
    switch (instruction.mnemonic) {
      case ZYDIS_MNEMONIC_CMP:
      case ZYDIS_MNEMONIC_TEST: return;
      case ZYDIS_MNEMONIC_PUSH: return hand_out(target);
      case ZYDIS_MNEMONIC_PUSHA:
      case ZYDIS_MNEMONIC_PUSHAD:
      case ZYDIS_MNEMONIC_POPA:
      case ZYDIS_MNEMONIC_POPAD:
      case ZYDIS_MNEMONIC_ENTER: return hand_out(bit(kRsp));
      case ZYDIS_MNEMONIC_LEAVE:
        set(bit(kRsp), true, (inside & bit(kRbp)) != 0);
        set(bit(kRbp), instruction.operand_size != instruction.word_size(), false);
        break;
      case ZYDIS_MNEMONIC_LEA:
        set(target, stays_derived || (derived & (bit(second.number) | bit(second.index))) != 0,
            is_whole && is_inside(instruction, second));
        break;
      case ZYDIS_MNEMONIC_CALL:  // for its own address
      case ZYDIS_MNEMONIC_POP:
      case ZYDIS_MNEMONIC_MOV:
      case ZYDIS_MNEMONIC_MOVSX:
      case ZYDIS_MNEMONIC_MOVSXD:
      case ZYDIS_MNEMONIC_MOVZX:
        set(target, stays_derived || from_derived,
            is_whole && second.size == first.size && (inside & sources) != 0);
        break;
      case ZYDIS_MNEMONIC_XOR:
      case ZYDIS_MNEMONIC_SUB:
        if (first.is_same_register(second)) {
          set(target, stays_derived, false);
          break;
        }
        [[fallthrough]];
      default: {
        const bool moves =
            instruction.mnemonic == ZYDIS_MNEMONIC_ADD || instruction.mnemonic == ZYDIS_MNEMONIC_SUB ||
            (instruction.mnemonic == ZYDIS_MNEMONIC_AND && second.is_immediate() && second.value < 0);
        set(target, from_derived || (derived & target) != 0,
            moves && is_whole && !from_derived && (inside & target) != 0);
      }
    }
    if (target == 0) hand_out(sources);
    // On another stack, nothing is known.
    escaped |= (inside & bit(kRsp)) == 0;
  }
};

bool calls(const Instruction& instruction) {
  return instruction.flow == Flow::kCall || instruction.flow == Flow::kSyscall;
}

class Analysis {
 public:
  explicit Analysis(const GuestFunction& function)
      : function_(function), entering_(function.blocks.size()), reached_(function.blocks.size()) {
    for (uint32_t block = 0; block < function.blocks.size(); ++block) {
      if (function.blocks[block].is_inner_entry) labels_.push_back(block);
    }
  }

  PrivateFrame run() {
    reach(0, {.derived = bit(kRsp), .inside = bit(kRsp)});
    settle();
    PrivateFrame frame = {private_accesses(), {}};
    if (!outgoing_.escaped) return frame;
    // Closed sites cost a translation when a return misses, so they must buy most of the frame.
    const bool closes = 4 * std::ranges::count(frame.accesses, true) > 3 * frame_accesses_;
    if (closes) frame.closed_return_sites.resize(function_.blocks.size());
    for (const GuestBlock& block : function_.blocks) {
      if (!calls(function_.instructions_of(block).back()) || block.next == kElsewhere) continue;
      if (closes) {
        frame.closed_return_sites[block.next] = reached_[block.next] && !entering_[block.next].escaped &&
                                                !function_.blocks[block.next].is_inner_entry;
      } else {
        reach(block.next, {.escaped = true});
      }
    }
    if (closes) return frame;
    settle();
    return {private_accesses(), {}};
  }

 private:
  void reach(uint32_t block, const Pointers& pointers) {
    if (block == kElsewhere) return;
    const bool changed = entering_[block].merge(pointers);
    if (changed || !reached_[block]) pending_.push_back(block);
    reached_[block] = true;
  }

  void settle() {
    while (!pending_.empty()) {
      const uint32_t id = pending_.back();
      pending_.pop_back();
      const GuestBlock& block = function_.blocks[id];
      const auto instructions = function_.instructions_of(block);
      Pointers pointers = entering_[id];
      for (const Instruction& instruction : instructions) {
        if (!pointers.escaped) pointers.step(instruction);
      }
      // Nothing more matters then, and one such state settles sooner than many.
      if (pointers.escaped) pointers = {.derived = 0xffff, .inside = 0, .escaped = true};
      reach(block.next, pointers);
      reach(block.taken, pointers);
      const Instruction& last = instructions.back();
      const bool may_come_back = calls(last) || (last.flow == Flow::kJump && !last.has_direct_target());
      if (may_come_back && outgoing_.merge(pointers)) {
        for (const uint32_t label : labels_) reach(label, outgoing_);
      }
    }
  }

  std::vector<bool> private_accesses() {
    std::vector<bool> accesses(function_.instructions.size());
    frame_accesses_ = 0;
    for (uint32_t id = 0; id < function_.blocks.size(); ++id) {
      const GuestBlock& block = function_.blocks[id];
      Pointers pointers = entering_[id];
      pointers.escaped |= !reached_[id];
      for (uint32_t i = block.first; i < block.first + block.count; ++i) {
        const Instruction& instruction = function_.instructions[i];
        const auto* memory = std::ranges::find_if(instruction.operands, &Operand::is_memory);
        const bool accesses_memory = memory != instruction.operands.end() && !instruction.is_string &&
                                     instruction.mnemonic != ZYDIS_MNEMONIC_LEA &&
                                     instruction.segment == SegmentBase::kNone;
        const bool is_private =
            accesses_memory && !pointers.escaped && pointers.is_inside(instruction, *memory);
        if (is_private || (accesses_memory && (memory->number == kRsp || memory->number == kRbp)))
          ++frame_accesses_;
        accesses[i] = is_private || reads_thread_constant(instruction);
        if (!pointers.escaped) pointers.step(instruction);
      }
    }
    return accesses;
  }

  const GuestFunction& function_;
  std::vector<Pointers> entering_;
  std::vector<bool> reached_;
  std::vector<uint32_t> pending_;
  std::vector<uint32_t> labels_;
  Pointers outgoing_;  // at all calls and indirect jumps: control may come from there to any label
  ptrdiff_t frame_accesses_ = 0;
};

}  // namespace

bool reads_thread_constant(const Instruction& instruction) {
  const int64_t word = instruction.word_size();
  const int64_t stack_guard = 5 * word;
  const Operand& source = instruction.operands[1];
  return instruction.segment == (word == 8 ? SegmentBase::kFs : SegmentBase::kGs) && source.is_memory() &&
         source.number == kNoRegister && source.index == kNoRegister && !source.rip_relative &&
         source.size == word && (source.value == 0 || source.value == stack_guard);
}

bool follows_epilogue(const GuestFunction& function, const GuestBlock& block) {
  if (block.count < 2) return false;
  const Instruction& before = function.instructions[block.first + block.count - 2];
  return before.mnemonic == ZYDIS_MNEMONIC_POP || before.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
         (before.mnemonic == ZYDIS_MNEMONIC_ADD && before.operands[0].is_gpr(kRsp));
}

PrivateFrame find_private_frame(const GuestFunction& function) {
  if (!function.owns_frame) return {};
  // Code out of sight that runs in this frame might hand out its address.
  for (const GuestBlock& block : function.blocks) {
    const Instruction& last = function.instructions_of(block).back();
    const bool jumps = (last.flow == Flow::kJump || last.flow == Flow::kBranch) && last.has_direct_target();
    if (jumps && block.taken == kElsewhere && !follows_epilogue(function, block)) return {};
  }
  return Analysis(function).run();
}

}  // namespace transom::frontend
