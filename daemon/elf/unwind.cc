#include "daemon/elf/unwind.h"

#include <algorithm>

namespace transom::elf {
namespace {

// Pointer encodings (DW_EH_PE_*): a format in the low nibble, and what the value is relative to in the high.
enum Encoding : uint8_t {
  kAbsolute = 0,
  kUnsignedLeb = 1,
  kUnsigned2 = 2,
  kUnsigned4 = 3,
  kSigned2 = 10,
  kSigned4 = 11,
  kFormatMask = 0x0f,
  kPcRelative = 0x10,
  kBaseMask = 0x70,
};

// Reads zeros once the bytes run out.
class Cursor {
 public:
  Cursor(const ElfFile& file, uint64_t address, uint64_t size = UINT64_MAX)
      : bytes_(file.at(address, size)), address_(address), is_32_bit_(file.is_32_bit()) {}

  [[nodiscard]] bool is_32_bit() const { return is_32_bit_; }
  [[nodiscard]] uint64_t address() const { return address_; }

  void skip(uint64_t size) {
    bytes_ = slice(bytes_, size);
    address_ += size;
  }

  template <typename T>
  T take() {
    const T value = read<T>(bytes_);
    skip(sizeof value);
    return value;
  }

  uint64_t take_leb() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = take<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  uint64_t take_pointer(uint8_t encoding) {
    const uint64_t base = (encoding & kBaseMask) == kPcRelative ? address_ : 0;
    switch (encoding & kFormatMask) {
      case kUnsignedLeb: return base + take_leb();
      case kUnsigned2: return base + take<uint16_t>();
      case kUnsigned4: return base + take<uint32_t>();
      case kSigned2: return base + take<int16_t>();
      case kSigned4: return base + take<int32_t>();
      case kAbsolute: return base + (is_32_bit_ ? take<uint32_t>() : take<uint64_t>());
      default: return base + take<uint64_t>();
    }
  }

 private:
  Bytes bytes_;
  uint64_t address_;
  bool is_32_bit_;
};

// In a CIE, after its length, id and version.
constexpr uint64_t kAugmentationOffset = 9;

// Whether a call-frame instruction is other than DW_CFA_nop and those that move on in the code.
bool sets_a_rule(uint8_t opcode) { return opcode > 4 && opcode >> 6 != 1; }

// How the entries that share a CIE encode their addresses.
uint8_t address_encoding(Cursor cie) {
  cie.skip(kAugmentationOffset);
  const auto augmentation = Cursor(cie).take<std::array<char, 8>>();
  std::string_view letters(augmentation.data(), augmentation.size());
  letters = letters.substr(0, letters.find('\0'));
  if (!letters.starts_with('z')) return kAbsolute;
  cie.skip(letters.size() + 1);
  for (int field = 0; field < 4; ++field) cie.take_leb();  // two alignments, return column, augmentation size
  for (const char letter : letters) {
    if (letter == 'R') return cie.take<uint8_t>();
    if (letter == 'L') cie.skip(1);
    if (letter == 'P') cie.take_pointer(cie.take<uint8_t>());
  }
  return kAbsolute;
}

// Whether a CIE's rules are other than those at a function's entry. Assemblers move an entry's first rules
// there.
bool describes_frame(Cursor cie) {
  using Rules = std::array<uint8_t, 5>;
  // The CFA is a word above the stack pointer, with the return address below it.
  const Rules at_entry = cie.is_32_bit() ? Rules{0x0c, 4, 4, 0x88, 1} : Rules{0x0c, 7, 8, 0x90, 1};
  const auto length = cie.take<uint32_t>();
  const uint64_t end = cie.address() + length;
  cie.skip(kAugmentationOffset - sizeof length);
  const bool is_augmented = Cursor(cie).take<char>() == 'z';
  while (cie.take<char>() != 0) {
  }
  for (int field = 0; field < 3; ++field) cie.take_leb();  // two alignments, return column
  if (is_augmented) cie.skip(cie.take_leb());
  return cie.take<Rules>() != at_entry || (cie.address() < end && cie.take<uint8_t>() != 0);
}

// A signal handler returns to this code. Unwinders look just before a return address, so its entry starts a
// byte early, in the middle of an instruction.
bool is_sigreturn(Bytes code) {
  constexpr std::array<uint8_t, 9> kWithRax = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
  constexpr std::array<uint8_t, 7> kWithEax = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};
  constexpr std::array<uint8_t, 8> kOfI386 = {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80};
  constexpr std::array<uint8_t, 7> kOfI386WithInfo = {0xb8, 173, 0, 0, 0, 0xcd, 0x80};
  const auto starts_with = [&](Bytes start) { return std::ranges::equal(slice(code, 0, start.size()), start); };
  return starts_with(kWithRax) || starts_with(kWithEax) || starts_with(kOfI386) || starts_with(kOfI386WithInfo);
}

Cursor find_table(const ElfFile& file) {
  if (const auto section = file.find_section(".eh_frame")) {
    return {file, section->sh_addr, section->sh_size};
  }
  const auto segment = file.find_segment(PT_GNU_EH_FRAME);
  if (!segment) return {file, 0, 0};
  Cursor index(file, segment->p_vaddr, segment->p_filesz);
  const auto version_and_encodings = index.take<std::array<uint8_t, 4>>();
  const uint64_t address = index.take_pointer(version_and_encodings[1]);
  return {file, address};
}

}  // namespace

std::vector<frontend::AddressRange> unwind_ranges(const ElfFile& file) {
  std::vector<frontend::AddressRange> ranges;
  Cursor table = find_table(file);
  uint64_t last_cie = UINT64_MAX;
  uint8_t encoding = kAbsolute;
  bool is_augmented = false;
  bool cie_has_frame = false;
  while (const auto length = table.take<uint32_t>()) {
    Cursor entry = table;
    table.skip(length);
    const uint64_t here = entry.address();
    const auto distance_to_cie = entry.take<uint32_t>();
    if (distance_to_cie == 0) continue;
    if (const uint64_t cie = here - distance_to_cie; cie != last_cie) {
      encoding = address_encoding({file, cie});
      is_augmented = read<char>(slice(file.at(cie), kAugmentationOffset)) == 'z';
      cie_has_frame = describes_frame({file, cie});
      last_cie = cie;
    }
    uint64_t begin = entry.take_pointer(encoding);
    const uint64_t end = begin + entry.take_pointer(encoding & kFormatMask);
    if (cie_has_frame && is_sigreturn(file.at(begin + 1))) ++begin;
    if (is_augmented) entry.skip(entry.take_leb());
    ranges.push_back(
        {begin, end,
         cie_has_frame || (entry.address() < table.address() && sets_a_rule(entry.take<uint8_t>()))});
  }
  return ranges;
}

}  // namespace transom::elf
