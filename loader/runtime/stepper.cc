#include "loader/runtime/stepper.h"

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/code/code_memory.h"
#include "loader/code/traps.h"

namespace transom::runtime {
namespace {

using code::field;
using code::instruction_at;
using code::kInstructionSize;
using code::signed_field;

constexpr uint64_t kLongestRun = 64 * kInstructionSize;
constexpr uint32_t kLoadLiteral = 0x9c00'0000;  // of a whole vector

enum class Kind : uint8_t {
  kMovable,
  kLiteral,
  kWordLiteral,
  kBranch,
  kConditional,
  kCompare,
  kTest,
  kRegister,
  kAddress,
  kTrap
};

Kind kind_of(uint32_t word) {
  if (code::is_branch(word)) return Kind::kBranch;
  if ((word & 0xff00'0000) == 0x5400'0000) return Kind::kConditional;
  if ((word & 0x7e00'0000) == 0x3400'0000) return Kind::kCompare;
  if ((word & 0x7e00'0000) == 0x3600'0000) return Kind::kTest;
  if ((word & 0xff9f'fc1f) == 0xd61f'0000) return Kind::kRegister;
  if ((word & 0x1f00'0000) == 0x1000'0000) return Kind::kAddress;
  if ((word & 0xff00'0000) == kLoadLiteral) return Kind::kLiteral;
  if ((word & 0xff00'0000) == 0x5800'0000) return Kind::kWordLiteral;
  return code::is_brk(word) ? Kind::kTrap : Kind::kMovable;
}

bool condition_holds(uint32_t condition, uint64_t nzcv) {
  const bool n = (nzcv & abi::kHostN) != 0;
  const bool z = (nzcv & abi::kHostZ) != 0;
  const bool c = (nzcv & abi::kHostC) != 0;
  const bool v = (nzcv & abi::kHostV) != 0;
  const bool even[] = {z, c, n, v, c && !z, n == v, n == v && !z};
  return condition / 2 == std::size(even) || even[condition / 2] != (condition % 2 != 0);
}

void carry_out(HostContext& context, uint32_t word, Kind kind) {
  const uint64_t pc = context.pc();
  const uint64_t operand = context.get(field(word, 0, 5));
  const bool top_bit = field(word, 31, 1) != 0;
  const bool if_nonzero = field(word, 24, 1) != 0;
  const auto branch_if = [&](bool taken, int64_t instructions) {
    context.jump(pc + (kInstructionSize * (taken ? instructions : 1)));
  };
  switch (kind) {
    case Kind::kBranch:
      if (top_bit) context.set(abi::kHostReturnRegister, pc + kInstructionSize);
      branch_if(true, signed_field(word, 0, 26));
      break;
    case Kind::kConditional:
      branch_if(condition_holds(field(word, 0, 4), context.nzcv()), signed_field(word, 5, 19));
      break;
    case Kind::kCompare:
      branch_if(((top_bit ? operand : static_cast<uint32_t>(operand)) != 0) == if_nonzero,
                signed_field(word, 5, 19));
      break;
    case Kind::kTest:
      branch_if((operand >> (field(word, 31, 1) << 5 | field(word, 19, 5)) & 1) == if_nonzero,
                signed_field(word, 5, 14));
      break;
    case Kind::kRegister:
      context.jump(context.get(field(word, 5, 5)));
      if (field(word, 21, 1) != 0) context.set(abi::kHostReturnRegister, pc + kInstructionSize);
      break;
    case Kind::kAddress: {
      const uint64_t offset = (signed_field(word, 5, 19) * 4) + field(word, 29, 2);
      context.set(field(word, 0, 5), top_bit ? align_down(pc, 4096) + (offset * 4096) : pc + offset);
      context.skip();
      break;
    }
    case Kind::kWordLiteral: {
      const uint64_t literal = pc + (kInstructionSize * signed_field(word, 5, 19));
      context.set(field(word, 0, 5), instruction_at(literal) | uint64_t{instruction_at(literal + 4)} << 32);
      context.skip();
      break;
    }
    case Kind::kTrap:  // a stub's check for signals: every other trap is a state point
    case Kind::kLiteral:
    case Kind::kMovable: context.skip(); break;
  }
}

void run_copy(HostContext& context, uint64_t limit) {
  Stepping& stepping = context.internals().stepping;
  const Range page = {stepping.buffer, stepping.buffer + host.page_size};
  if (!std::exchange(stepping.executable, true)) {
    const long result = code::make_code_memory(page);
    if (failed(result))
      fatal(kCannotRun, "cannot get executable memory to deliver a signal: ", error_text(result));
  }
  const code::CodeEdit edit(page);
  stepping.origin = context.pc();
  limit = std::min(limit, stepping.origin + kLongestRun);
  uint64_t copy = stepping.buffer;
  for (uint64_t pc = stepping.origin; pc < limit && kind_of(instruction_at(pc)) == Kind::kMovable;
       pc += kInstructionSize, copy += kInstructionSize) {
    instruction_at(copy) = instruction_at(pc);
  }
  // A load of a literal runs by itself, with the literal just after the trap.
  if (const uint32_t word = instruction_at(stepping.origin); kind_of(word) == Kind::kLiteral) {
    const uint64_t literal = stepping.origin + (kInstructionSize * signed_field(word, 5, 19));
    instruction_at(copy) = kLoadLiteral | 2 << 5 | field(word, 0, 5);
    copy += kInstructionSize;
    for (uint64_t done = 0; done < sizeof(abi::Vector); done += kInstructionSize)
      instruction_at(copy + kInstructionSize + done) = instruction_at(literal + done);
  }
  instruction_at(copy) = code::encode_brk(TRANSOM_TRAP_STEPPED);
  code::publish_instructions({stepping.buffer, copy + kInstructionSize});
  context.jump(stepping.buffer);
}

}  // namespace

std::optional<code::Site> step_to_boundary(const code::ProcessMemory& memory, HostContext& context) {
  // A jump to guest address 0 is left to fault.
  while (context.in_guest() && context.pc() != 0) {
    const code::Site site = memory.locate(context.pc());
    const uint32_t word = instruction_at(context.pc());
    uint64_t& false_boundary = context.internals().stepping.false_boundary;
    const bool has_begun = context.pc() == false_boundary && std::exchange(false_boundary, 0) != 0;
    if (site.point && (code::is_brk(word) || !(site.point->midway || has_begun))) return site;
    const Kind kind = kind_of(word);
    if (kind == Kind::kMovable || kind == Kind::kLiteral) {
      run_copy(context, std::max(site.next_boundary, context.pc() + kInstructionSize));
      break;
    }
    carry_out(context, word, kind);
  }
  return std::nullopt;
}

void leave_copy(HostContext& context) {
  Stepping& stepping = context.internals().stepping;
  if (stepping.origin != 0) context.jump(std::exchange(stepping.origin, 0) + context.pc() - stepping.buffer);
}

}  // namespace transom::runtime
