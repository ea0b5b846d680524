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

}  // namespace transom::frontend
