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
  address -= bias_;
  const auto after = std::ranges::upper_bound(code_.functions, address, {}, &AddressRange::begin);
  if (after == code_.functions.begin() || address >= after[-1].end) return nullptr;
  if (bias_ == 0) return &after[-1];
  AddressRange moved = after[-1];
  moved.begin += bias_;
  moved.end += bias_;
  return &moved_functions_.try_emplace(moved.begin, moved).first->second;
}

std::vector<uint64_t> CodeReader::pointers_into(const AddressRange& function) const {
  std::vector<uint64_t> pointers;
  for (auto next = std::ranges::upper_bound(code_.code_pointers, function.begin - bias_);
       next != code_.code_pointers.end() && *next + bias_ < function.end; ++next) {
    pointers.push_back(*next + bias_);
  }
  return pointers;
}

std::optional<uint64_t> CodeReader::likely_pointer_at(uint64_t address) const {
  const auto found = std::ranges::lower_bound(code_.likely_pointers, address - bias_, {}, &Pointer::address);
  if (found == code_.likely_pointers.end() || found->address != address - bias_) return std::nullopt;
  return found->value + bias_;
}

void CodeReader::read(uint64_t address, Instruction& instruction) {
  constexpr size_t kLongestInstruction = 15;
  const auto bytes = code_at(address);
  decode(bytes, address, code_.mode, instruction);
  const bool invalid = instruction.mnemonic == ZYDIS_MNEMONIC_INVALID;
  const uint64_t end = address + (invalid ? std::min(bytes.size(), kLongestInstruction) : instruction.length);
  extent_.begin = std::min(extent_.begin, address);
  extent_.end = std::max(extent_.end, end);
  depend_on({address, end});
}

void CodeReader::depend_on(AddressRange range) {
  if (dependencies_.size() > marked_ && dependencies_.back().end == range.begin) {
    dependencies_.back().end = range.end;
  } else {
    dependencies_.push_back(range);
  }
}

}  // namespace transom::frontend
