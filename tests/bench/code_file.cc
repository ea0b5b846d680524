#include "tests/bench/code_file.h"

#include <elf.h>
#include <fmt/format.h>

#include <filesystem>
#include <sstream>

#include "loader/abi/image.h"
#include "tests/support/process.h"

namespace transom::bench {

namespace fs = std::filesystem;

CodeFile::CodeFile(const std::string& path)
    : name_(path.empty() ? "(anonymous)" : fs::path(path).filename().string()) {
  if (!fs::is_regular_file(path)) return;
  std::string bytes = test::read_file(path);
  if (bytes.starts_with(ELFMAG)) {
    read_elf(path);
  } else if (bytes.size() >= sizeof(abi::ImageHeader) &&
             abi::ImageView(bytes.data()).header().magic == abi::kImageMagic) {
    image_ = std::move(bytes);
    // The daemon's copy of the module, beside a link to where that came from.
    fs::path module = fs::path(path).parent_path().parent_path() / "sources" / fs::path(path).stem();
    read_elf(module);
    std::error_code unnamed;
    name_ = "image of " + fs::read_symlink(module += ".origin", unnamed).filename().string();
  }
}

template <typename Ehdr, typename Phdr>
void CodeFile::read_segments() {
  const auto* header = reinterpret_cast<const Ehdr*>(elf_.data());
  for (const Phdr& each : std::span(reinterpret_cast<const Phdr*>(&elf_[header->e_phoff]), header->e_phnum)) {
    if (each.p_type == PT_LOAD) segments_.push_back({each.p_offset, each.p_vaddr, each.p_filesz});
  }
}

void CodeFile::read_elf(const std::string& path) {
  elf_ = test::read_file(path);
  if (!elf_.starts_with(ELFMAG)) return;  // the module of an image may be a PE file
  const bool is_32_bit = elf_.at(EI_CLASS) == ELFCLASS32;
  mode_ = is_32_bit ? abi::Mode::k32 : abi::Mode::k64;
  is_32_bit ? read_segments<Elf32_Ehdr, Elf32_Phdr>() : read_segments<Elf64_Ehdr, Elf64_Phdr>();
  const size_t column = is_32_bit ? 9 : 17;
  for (const char* table : {"--dynamic", "--no-sort"}) {
    std::istringstream lines(test::run_natively({{"/usr/bin/nm", "--defined-only", "-CS", table, path}}).out);
    for (std::string line; std::getline(lines, line);) {
      // "ADDRESS SIZE T name", or "ADDRESS T name" for a label of assembly code.
      if (line.find_first_not_of("0123456789abcdef") != column - 1) continue;  // a plugin's complaint
      const bool has_size = line[column + 1] != ' ';
      const std::string name = line.substr((has_size ? 2 * column : column) + 2);
      const uint64_t address = std::stoull(line, nullptr, 16);
      const uint64_t end = has_size ? address + std::stoull(line.substr(column), nullptr, 16) : UINT64_MAX;
      if (name.starts_with('$')) continue;  // AArch64's marks of code and data
      symbols_.try_emplace(address, end, name.substr(0, 140));
    }
  }
}

std::optional<uint64_t> CodeFile::state_point(uint64_t offset) const {
  const abi::UnitHeader* unit = image_.empty() ? nullptr : abi::ImageView(image_.data()).unit_at(offset);
  if (!unit) return std::nullopt;
  const auto point =
      abi::UnitView(unit).find_state_point(&image_[offset] - reinterpret_cast<const char*>(unit));
  return point ? std::optional(unit->guest_base + point->guest_offset) : std::nullopt;
}

std::span<const uint8_t> CodeFile::guest_code(uint64_t address) const {
  for (const Segment& segment : segments_) {
    const uint64_t skip = address - segment.address;
    if (skip < segment.size)
      return {reinterpret_cast<const uint8_t*>(&elf_[segment.offset + skip]), segment.size - skip};
  }
  return {};
}

std::string CodeFile::function_at(uint64_t offset) const {
  std::optional<uint64_t> address;
  if (image_.empty()) {
    for (const Segment& segment : segments_) {
      if (offset - segment.offset < segment.size) address = offset - segment.offset + segment.address;
    }
  } else {
    for (uint64_t at = offset; !address && at < std::min<uint64_t>(offset + 400, image_.size()); at += 4) {
      address = state_point(at);
    }
  }
  if (!address) return "?";
  auto symbol = symbols_.upper_bound(*address);
  if (symbol != symbols_.begin() && *address < (--symbol)->second.end) return symbol->second.name;
  return fmt::format("near {:#x}", *address & ~0x3ffULL);
}

}  // namespace transom::bench
