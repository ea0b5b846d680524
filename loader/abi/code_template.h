// A TEMPLATE is the translation of some generated code, for any place where the same code lies again, whatever
// addresses it has in it. Templates are the records of an image (image.h) of kTemplateRoom bytes, with one link
// each, and this trailer. Little-endian:
//
//   trailer = TemplateHeader  Piece*  Relocation*  byte*
//
// The pieces are all the guest code that the unit depends on, in the order in which the translator came to it.
// Each has fixed bytes, which follow each other at the end of the trailer, and then perhaps a HOLE: a field
// that gives an address or some other number. Offsets count from the ENTRY, the address that the unit was made
// for.
//
// To use a template, copy its unit, set guest_base, and write each relocation's number into the 8-byte literal
// at its place.
//
// A link's address is a KEY. The first key comes from the entry's first byte. If the template under a key does
// not match, the first difference gives the next. A new template goes under the first key that has none.
// But if only constants set it apart from the last that was tried, it has holes for them, and takes that key.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "loader/abi/image.h"

namespace transom::abi {

inline constexpr uint32_t kTemplateRoom = 32 << 20;
// After the name of a program's image, in its store and in the memo.
inline constexpr const char* kTemplateSuffix = ".generated";

// Where an address comes from: the hole of a piece, or a distance from the entry.
struct AddressSource {
  int32_t code;

  static constexpr AddressSource hole(size_t piece) { return {static_cast<int32_t>((2 * piece) + 1)}; }
  static constexpr AddressSource from_entry(int64_t distance) { return {static_cast<int32_t>(2 * distance)}; }
  bool operator==(const AddressSource&) const = default;
  [[nodiscard]] constexpr bool is_hole() const { return (code & 1) != 0; }
  [[nodiscard]] constexpr int32_t number() const { return code >> 1; }
};

struct TemplateHeader {
  int32_t guest_base;
  uint32_t piece_count;
  uint32_t relocation_count;
};

struct Piece {
  enum class Hole : uint8_t {
    kNone,
    kRelative,  // 32 bits
    kConstant,  // 32 bits, with a sign
    kAbsolute,  // 64 bits
  };

  static constexpr uint32_t size_of(Hole hole) {
    return hole == Hole::kNone ? 0 : hole == Hole::kAbsolute ? 8 : 4;
  }

  int32_t offset;
  uint16_t fixed_size;
  Hole hole;
  uint8_t tail;          // a relative hole counts from this many bytes after its end
  AddressSource equals;  // what the hole's address must be; the hole itself, if it may be any

  [[nodiscard]] uint32_t size() const { return fixed_size + size_of(hole); }
};

struct Relocation {
  uint32_t host_offset;
  AddressSource source;
};

// Guest code, and the address in it that is wanted.
struct CodeWindow {
  uint64_t address;
  std::span<const uint8_t> bytes;
  uint64_t entry;

  [[nodiscard]] bool holds(uint64_t from, uint64_t size) const {
    return from - address <= bytes.size() && size <= bytes.size() - (from - address);
  }
  [[nodiscard]] const uint8_t* at(uint64_t from) const { return bytes.data() + (from - address); }
  template <typename T>
  [[nodiscard]] T read(uint64_t from) const {
    T value;
    std::memcpy(&value, at(from), sizeof value);
    return value;
  }
};

constexpr uint32_t next_key(uint32_t key, uint64_t difference) {
  const uint64_t mixed = (difference ^ uint64_t{key} << 32 ^ key) * 0x9e37'79b9'7f4a'7c15;
  return static_cast<uint32_t>(((mixed ^ mixed >> 32) * 0x9e37'79b9'7f4a'7c15) >> 32) + 1;
}

// Reads a record that is known to be sound.
class TemplateView {
 public:
  explicit TemplateView(const RecordHeader& record)
      : record_(&record), header_(reinterpret_cast<const TemplateHeader*>(trailer_of(record).data())) {}

  [[nodiscard]] const RecordHeader& record() const { return *record_; }
  [[nodiscard]] const TemplateHeader& header() const { return *header_; }
  [[nodiscard]] std::span<const uint8_t> unit() const {
    return {reinterpret_cast<const uint8_t*>(record_ + 1), UnitView(record_ + 1).header().size};
  }
  [[nodiscard]] std::span<const Piece> pieces() const {
    return {reinterpret_cast<const Piece*>(header_ + 1), header_->piece_count};
  }
  [[nodiscard]] std::span<const Relocation> relocations() const {
    return {reinterpret_cast<const Relocation*>(pieces().data() + pieces().size()), header_->relocation_count};
  }
  [[nodiscard]] const uint8_t* fixed_bytes() const {
    return reinterpret_cast<const uint8_t*>(relocations().data() + relocations().size());
  }

  [[nodiscard]] uint64_t address_from(AddressSource source, const CodeWindow& code) const {
    if (!source.is_hole()) return code.entry + source.number();
    const Piece& piece = pieces()[source.number()];
    const uint64_t hole = code.entry + piece.offset + piece.fixed_size;
    if (piece.hole == Piece::Hole::kAbsolute) return code.read<uint64_t>(hole);
    return (piece.hole == Piece::Hole::kRelative ? hole + 4 + piece.tail : 0) + code.read<int32_t>(hole);
  }

  // For a copy of unit(), and code that the template suits.
  void relocate(std::span<uint8_t> copy, const CodeWindow& code) const {
    reinterpret_cast<UnitHeader*>(copy.data())->guest_base = code.entry + header_->guest_base;
    for (const Relocation& relocation : relocations()) {
      const uint64_t address = address_from(relocation.source, code);
      std::memcpy(&copy[relocation.host_offset], &address, sizeof address);
    }
  }

  // Nothing if it is right for this code. Otherwise a number, which as far as may be is the same in every run.
  [[nodiscard]] std::optional<uint64_t> first_difference(const CodeWindow& code) const {
    const uint8_t* expected = fixed_bytes();
    const auto difference = [&](uint64_t address, uint64_t what) {
      return (address - code.entry) << 32 ^ what;
    };
    constexpr uint64_t kOutside = 0x100;
    for (size_t index = 0; index < pieces().size(); ++index) {
      const Piece& piece = pieces()[index];
      const uint64_t begin = code.entry + piece.offset;
      if (!code.holds(begin, 1)) return difference(begin, kOutside);
      const size_t size = std::min<uint64_t>(piece.fixed_size, code.address + code.bytes.size() - begin);
      if (std::memcmp(code.at(begin), expected, size) != 0) {
        const uint8_t* other = std::mismatch(expected, expected + size, code.at(begin)).second;
        return difference(begin + (other - code.at(begin)), *other);
      }
      if (!code.holds(begin, piece.size())) return difference(begin, kOutside);
      expected += size;
      if (piece.hole == Piece::Hole::kNone || piece.equals == AddressSource::hole(index)) continue;
      const uint64_t address = address_from(AddressSource::hole(index), code);
      if (address == address_from(piece.equals, code)) continue;
      return difference(begin + size,
                        code.holds(address, 1) ? static_cast<uint32_t>(address - code.entry) : kOutside);
    }
    return std::nullopt;
  }

 private:
  const RecordHeader* record_;
  const TemplateHeader* header_;
};

struct TemplateSearch {
  std::optional<TemplateView> found;
  std::optional<uint32_t> free_key;  // neither, if too many are nearly the same
  std::optional<TemplateView> nearest =
      std::nullopt;  // with a free key: the last that was tried, if of this scope
  uint32_t nearest_key = 0;
};

inline TemplateSearch find_template(ImageView image, const CodeWindow& code, Scope scope) {
  constexpr int kMostSteps = 64;
  uint32_t key = next_key(static_cast<uint32_t>(scope), *code.at(code.entry));
  std::optional<TemplateView> nearest;
  uint32_t nearest_key = 0;
  for (int step = 0; step < kMostSteps; ++step) {
    const RecordHeader* record = image.record_under(key);
    if (record == nullptr) return {std::nullopt, key, nearest, nearest_key};
    const TemplateView candidate(*record);
    const std::optional<uint64_t> difference = record->scope == scope ? candidate.first_difference(code) : 0;
    if (!difference) return {candidate, std::nullopt};
    nearest = record->scope == scope ? std::optional(candidate) : std::nullopt;
    nearest_key = key;
    key = next_key(key, *difference);
  }
  return {};
}

}  // namespace transom::abi
