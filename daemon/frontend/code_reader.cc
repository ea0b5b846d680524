#include "daemon/frontend/code_reader.h"

#include <algorithm>

namespace transom::frontend {

std::span<const uint8_t> bytes_at(std::span<const Segment> segments, uint64_t address) {
  for (const Segment& segment : segments) {
    if (address - segment.address < segment.bytes.size())
      return segment.bytes.subspan(address - segment.address);
  }
  return {};
}

const AddressRange* CodeReader::function_around(uint64_t address) const {
  const auto after = std::ranges::upper_bound(code_.functions, address, {}, &AddressRange::begin);
  return after != code_.functions.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

void CodeReader::read(uint64_t address, Instruction& instruction) {
  constexpr size_t kLongestInstruction = 15;
  const auto bytes = bytes_at(code_.executable, address);
  decode(bytes, address, instruction);
  const bool invalid = instruction.mnemonic == ZYDIS_MNEMONIC_INVALID;
  extent_.begin = std::min(extent_.begin, address);
  extent_.end = std::max(
      extent_.end, address + (invalid ? std::min(bytes.size(), kLongestInstruction) : instruction.length));
}

ir::FlagMask CodeReader::flags_needed_at(uint64_t address) {
  const auto [known, is_new] = needed_flags_.try_emplace(address);
  if (is_new) {
    unsigned budget = 48;  // instructions; nearly every function sets the flags sooner
    known->second = scan_for_flags(address, ir::kAllFlags, budget);
  }
  return known->second;
}

ir::FlagMask CodeReader::scan_for_flags(uint64_t address, ir::FlagMask unset, unsigned& budget) {
  ir::FlagMask needed = 0;
  Instruction instruction;
  while (unset != 0 && budget > 0 && is_executable(address)) {
    --budget;
    read(address, instruction);
    needed |= instruction.flags_read & unset;
    unset &= ~(instruction.flags_written | needed);
    address = instruction.next();
    if (instruction.flow == Flow::kBranch) {
      needed |= scan_for_flags(instruction.target(), unset, budget);
    } else if ((instruction.flow == Flow::kJump || instruction.flow == Flow::kCall) &&
               instruction.has_direct_target()) {
      address = instruction.target();
    } else if (instruction.flow != Flow::kNext) {
      break;
    }
  }
  return needed | unset;
}

}  // namespace transom::frontend
