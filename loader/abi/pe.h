// The headers of a PE file for x86-64, as the loader and the daemon both read them. They must lie in the file's
// first kPeHeaderBytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "loader/abi/image.h"

namespace transom::abi {

inline constexpr size_t kPeHeaderBytes = 4096;
inline constexpr uint16_t kPeMagic = 0x5a4d;  // "MZ"

struct PeSection {
  char name[8];
  uint32_t virtual_size;
  uint32_t address;
  uint32_t file_size;
  uint32_t offset;
  uint32_t unused[3];
  uint32_t flags;

  // How much of it comes from the file.
  [[nodiscard]] uint32_t size() const {
    return virtual_size == 0 ? file_size : std::min(virtual_size, file_size);
  }
  // Executable and not writable.
  [[nodiscard]] bool holds_code() const { return (flags & 0xa000'0000) == 0x2000'0000 && size() != 0; }
};

class PeHeaders {
 public:
  static constexpr unsigned kMaxCodeSections = 8;
  // An image's translations reach all of this.
  static constexpr uint32_t kMaxImageSize = 1 << 30;

  enum Directory : uint8_t { kExports = 0, kImports = 1, kExceptions = 3, kRelocations = 5 };
  struct Table {
    uint32_t address;
    uint32_t size;
  };

  // Nothing, unless the file has x86-64 code whose sections ascend within the image. Keeps `start`.
  static std::optional<PeHeaders> read(std::span<const uint8_t> start) {
    PeHeaders headers(start.first(std::min(start.size(), kPeHeaderBytes)));
    return headers.are_sound() ? std::optional(headers) : std::nullopt;
  }

  [[nodiscard]] uint32_t entry() const { return in_header<uint32_t>(40); }
  [[nodiscard]] uint64_t preferred_base() const { return in_header<uint64_t>(48); }
  [[nodiscard]] uint32_t image_size() const { return in_header<uint32_t>(80); }
  [[nodiscard]] Table table(Directory which) const {
    return which < in_header<uint32_t>(132) ? in_header<Table>(136 + (which * sizeof(Table))) : Table{};
  }
  [[nodiscard]] unsigned section_count() const { return in_header<uint16_t>(6); }
  [[nodiscard]] PeSection section(unsigned index) const { return at<PeSection>(section_offset(index)); }

  [[nodiscard]] Layout layout() const {
    Layout layout = {.first_page = 0, .table_pages = (image_size() + 0xfff) >> 12};
    layout.signature = layout.table_pages;
    for (unsigned index = 0; index < section_count(); ++index) {
      if (const PeSection code = section(index); code.holds_code())
        layout.add_code(code.offset, code.address, code.size());
    }
    return layout;
  }

 private:
  explicit PeHeaders(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  // Zero past the end.
  template <typename T>
  [[nodiscard]] T at(uint64_t offset) const {
    T value = {};
    if (offset + sizeof value <= bytes_.size()) std::memcpy(&value, &bytes_[offset], sizeof value);
    return value;
  }
  template <typename T>
  [[nodiscard]] T in_header(uint64_t offset) const {
    return at<T>(at<uint32_t>(60) + offset);
  }
  [[nodiscard]] uint64_t section_offset(unsigned index) const {
    return uint64_t{at<uint32_t>(60)} + 24 + in_header<uint16_t>(20) + (index * sizeof(PeSection));
  }

  [[nodiscard]] bool are_sound() const {
    constexpr uint16_t kAmd64 = 0x8664;
    constexpr uint16_t kReadyToRunOnLinux = kAmd64 ^ 0x7b79;
    constexpr uint16_t kWithWideAddresses = 0x20b;
    const auto machine = in_header<uint16_t>(4);
    if (at<uint16_t>(0) != kPeMagic || in_header<uint32_t>(0) != 0x4550 ||
        (machine != kAmd64 && machine != kReadyToRunOnLinux) || in_header<uint16_t>(24) != kWithWideAddresses ||
        image_size() > kMaxImageSize || section_offset(section_count()) > bytes_.size()) {
      return false;
    }
    unsigned code_sections = 0;
    uint64_t end = 1;
    for (unsigned index = 0; index < section_count(); ++index) {
      const PeSection next = section(index);
      if (next.size() == 0) continue;
      if (next.address < end) return false;
      end = uint64_t{next.address} + next.size();
      code_sections += next.holds_code() ? 1 : 0;
    }
    return end <= image_size() && code_sections != 0 && code_sections <= kMaxCodeSections;
  }

  std::span<const uint8_t> bytes_;
};

}  // namespace transom::abi
