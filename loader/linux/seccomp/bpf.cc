#include "loader/linux/seccomp/bpf.h"

#include <algorithm>
#include <cstring>
#include <optional>

namespace transom::os::bpf {
namespace {

bool is_valid_alone(const sock_filter& instruction, size_t following) {
  const uint16_t code = instruction.code;
  const uint32_t k = instruction.k;
  switch (code) {
    case kLoadField: return k < sizeof(seccomp_data) && k % 4 == 0;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX: return k < BPF_MEMWORDS;
    case BPF_ALU | BPF_DIV | BPF_K: return k != 0;
    case BPF_ALU | BPF_LSH | BPF_K:
    case BPF_ALU | BPF_RSH | BPF_K: return k < 32;
    case BPF_JMP | BPF_JA: return k < following;
    case BPF_LD | BPF_IMM:
    case BPF_LDX | BPF_IMM:
    case BPF_LD | BPF_W | BPF_LEN:
    case BPF_LDX | BPF_W | BPF_LEN:
    case BPF_ALU | BPF_NEG:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET | BPF_K:
    case BPF_RET | BPF_A: return true;
    default: break;
  }
  switch (code & ~BPF_X) {
    case BPF_ALU | BPF_ADD:
    case BPF_ALU | BPF_SUB:
    case BPF_ALU | BPF_MUL:
    case BPF_ALU | BPF_DIV:
    case BPF_ALU | BPF_AND:
    case BPF_ALU | BPF_OR:
    case BPF_ALU | BPF_XOR:
    case BPF_ALU | BPF_LSH:
    case BPF_ALU | BPF_RSH: return true;
    case BPF_JMP | BPF_JEQ:
    case BPF_JMP | BPF_JGT:
    case BPF_JMP | BPF_JGE:
    case BPF_JMP | BPF_JSET: return instruction.jt < following && instruction.jf < following;
    default: return false;
  }
}

// As the kernel reckons it, which lets a return fall through.
bool stores_before_loading(Program program) {
  uint16_t unset_at[BPF_MAXINSNS];
  std::fill_n(unset_at, program.size(), 0);
  uint16_t unset = UINT16_MAX;
  for (size_t pc = 0; pc < program.size(); ++pc) {
    const auto [code, if_true, if_false, k] = program[pc];
    unset |= unset_at[pc];
    if (code == BPF_ST || code == BPF_STX) unset &= ~(1U << k);
    if ((code == (BPF_LD | BPF_MEM) || code == (BPF_LDX | BPF_MEM)) && (unset >> k & 1) != 0) return false;
    if (BPF_CLASS(code) != BPF_JMP) continue;
    const bool always = BPF_OP(code) == BPF_JA;
    unset_at[pc + 1 + (always ? k : if_true)] |= unset;
    unset_at[pc + 1 + (always ? k : if_false)] |= unset;
    unset = 0;
  }
  return true;
}

uint32_t calculate(uint16_t code, uint32_t left, uint32_t right) {
  switch (BPF_OP(code)) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return left / right;
    case BPF_AND: return left & right;
    case BPF_OR: return left | right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << right % 32;
    case BPF_RSH: return left >> right % 32;
    default: return -left;
  }
}

bool holds(uint16_t code, uint32_t left, uint32_t right) {
  switch (BPF_OP(code)) {
    case BPF_JEQ: return left == right;
    case BPF_JGT: return left > right;
    case BPF_JGE: return left >= right;
    default: return (left & right) != 0;
  }
}

// A word of which some bits are known.
struct Partial {
  uint32_t zeros = 0;
  uint32_t ones = 0;

  static Partial exactly(uint32_t value) { return {~value, value}; }
  [[nodiscard]] bool is_exact() const { return (zeros | ones) == UINT32_MAX; }
};

// No value is like this, and joining it to another gives the other.
constexpr Partial kUnreached = {UINT32_MAX, UINT32_MAX};

std::optional<bool> decide(const sock_filter& jump, Partial value) {
  if (BPF_SRC(jump.code) == BPF_X) return std::nullopt;
  if (value.is_exact()) return holds(jump.code, value.ones, jump.k);
  if (BPF_OP(jump.code) == BPF_JEQ) {
    if ((jump.k & value.zeros) != 0 || (~jump.k & value.ones) != 0) return false;
    return std::nullopt;
  }
  // The other conditions hold for any value that has more bits set.
  const bool for_least = holds(jump.code, value.ones, jump.k);
  return for_least == holds(jump.code, ~value.zeros, jump.k) ? std::optional(for_least) : std::nullopt;
}

Partial field_of(const Calls& calls, uint32_t offset) {
  if (offset == kNumberOffset) return Partial::exactly(calls.number);
  if (offset == kArchitectureOffset) return Partial::exactly(calls.architecture);
  return offset == argument_offset(calls.argument) ? Partial{calls.clear_bits, calls.set_bits} : Partial{};
}

// Only the accumulator is followed, since the filters that tools make use nothing else.
Partial accumulator_after(const sock_filter& instruction, Partial before, const Calls& calls) {
  const uint16_t code = instruction.code;
  const uint32_t k = instruction.k;
  if (code == kLoadField) return field_of(calls, k);
  if (code == (BPF_LD | BPF_IMM)) return Partial::exactly(k);
  if (code == (BPF_ALU | BPF_AND | BPF_K)) return {before.zeros | ~k, before.ones & k};
  if (BPF_CLASS(code) == BPF_ALU && BPF_SRC(code) == BPF_K && before.is_exact())
    return Partial::exactly(calculate(code, before.ones, k));
  const bool changes = BPF_CLASS(code) == BPF_LD || BPF_CLASS(code) == BPF_ALU || code == (BPF_MISC | BPF_TXA);
  return changes ? Partial{} : before;
}

}  // namespace

bool is_valid(Program program) {
  if (program.empty() || program.size() > BPF_MAXINSNS || BPF_CLASS(program.back().code) != BPF_RET)
    return false;
  for (size_t pc = 0; pc < program.size(); ++pc) {
    if (!is_valid_alone(program[pc], program.size() - pc - 1)) return false;
  }
  return stores_before_loading(program);
}

uint32_t run(Program program, const seccomp_data& call) {
  uint32_t a = 0;
  uint32_t x = 0;
  uint32_t scratch[BPF_MEMWORDS];
  for (const sock_filter* next = program.data();;) {
    const auto [code, if_true, if_false, k] = *next++;
    const uint32_t operand = BPF_SRC(code) == BPF_X ? x : k;
    switch (BPF_CLASS(code)) {
      case BPF_LD:
      case BPF_LDX: {
        uint32_t value = k;
        if (BPF_MODE(code) == BPF_ABS) std::memcpy(&value, reinterpret_cast<const char*>(&call) + k, 4);
        if (BPF_MODE(code) == BPF_MEM) value = scratch[k];
        if (BPF_MODE(code) == BPF_LEN) value = sizeof call;
        (BPF_CLASS(code) == BPF_LD ? a : x) = value;
        break;
      }
      case BPF_ST: scratch[k] = a; break;
      case BPF_STX: scratch[k] = x; break;
      case BPF_ALU:
        if (BPF_OP(code) == BPF_DIV && operand == 0) return SECCOMP_RET_KILL_THREAD;
        a = calculate(code, a, operand);
        break;
      case BPF_JMP: next += BPF_OP(code) == BPF_JA ? k : holds(code, a, operand) ? if_true : if_false; break;
      case BPF_RET: return BPF_RVAL(code) == BPF_A ? a : k;
      default: BPF_MISCOP(code) == BPF_TAX ? x = a : a = x;
    }
  }
}

Outlook foresee(Program program, const Calls& calls) {
  // Every jump goes forwards, so one pass sees all the ways into each instruction.
  Partial accumulator_at[BPF_MAXINSNS];
  std::fill_n(accumulator_at, program.size(), kUnreached);
  accumulator_at[0] = Partial::exactly(0);
  Outlook outlook;
  for (size_t pc = 0; pc < program.size(); ++pc) {
    const sock_filter& instruction = program[pc];
    const Partial before = accumulator_at[pc];
    if ((before.zeros & before.ones) != 0) continue;
    const auto reach = [&](size_t skipped) {
      const Partial after = accumulator_after(instruction, before, calls);
      Partial& joined = accumulator_at[pc + 1 + skipped];
      joined = {joined.zeros & after.zeros, joined.ones & after.ones};
    };
    if (BPF_CLASS(instruction.code) == BPF_RET) {
      const Partial result = BPF_RVAL(instruction.code) == BPF_A ? before : Partial::exactly(instruction.k);
      if (!result.is_exact() || may_proceed(result.ones)) outlook.may_proceed = true;
      if (!result.is_exact() || !may_proceed(result.ones)) {
        outlook.may_refuse = true;
        outlook.refusal = result.ones;
      }
    } else if (instruction.code == (BPF_JMP | BPF_JA)) {
      reach(instruction.k);
    } else if (BPF_CLASS(instruction.code) == BPF_JMP) {
      const std::optional<bool> taken = decide(instruction, before);
      if (taken != false) reach(instruction.jt);
      if (taken != true) reach(instruction.jf);
    } else {
      if (instruction.code == (BPF_ALU | BPF_DIV | BPF_X)) outlook.may_refuse = true;
      if (instruction.code == kLoadField && instruction.k >= argument_offset(0)) {
        outlook.arguments_read =
            std::max(outlook.arguments_read, ((instruction.k - argument_offset(0)) / 8) + 1);
      }
      reach(0);
    }
  }
  return outlook;
}

}  // namespace transom::os::bpf
