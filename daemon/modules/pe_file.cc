#include "daemon/modules/pe_file.h"

#include <algorithm>

#include "daemon/elf/guest_code.h"

namespace transom::modules {
namespace {

using abi::PeHeaders;
using elf::Bytes;
using elf::read;
using elf::slice;

struct ExportDirectory {
  uint32_t unused[5];
  uint32_t address_count;
  uint32_t name_count;
  uint32_t addresses;
  uint32_t names;
  uint32_t ordinals;  // for each name, the index of its address
};

struct ImportedLibrary {
  uint32_t unused[3];
  uint32_t name;
  uint32_t slots;
};

struct UnwindEntry {
  uint32_t begin;
  uint32_t end;
  uint32_t information;
};

struct UnwindInformation {
  static constexpr uint8_t kChained = 4 << 3;

  uint8_t version_and_flags;
  uint8_t prologue_size;
  uint8_t code_count;
};

struct RelocationBlock {
  uint32_t page;
  uint32_t size;  // with this header
};

PeHeaders read_headers(Bytes bytes) {
  const std::optional<PeHeaders> headers = PeHeaders::read(bytes);
  if (!headers) throw elf::FormatError("not an x86-64 program or library");
  return *headers;
}

}  // namespace

PeFile::PeFile(Bytes bytes) : headers_(read_headers(bytes)) {
  for (unsigned index = 0; index < headers_.section_count(); ++index) {
    const abi::PeSection section = headers_.section(index);
    const Bytes contents = slice(bytes, section.offset, section.size());
    if (section.holds_code() && contents.size() != section.size())
      throw elf::FormatError("it ends inside a section");
    if (!contents.empty()) sections_.push_back({section.address, contents});
  }
}

uint64_t PeFile::loaded_size(const PeHeaders& headers) {
  uint64_t end = abi::kPeHeaderBytes;
  for (unsigned index = 0; index < headers.section_count(); ++index) {
    const abi::PeSection section = headers.section(index);
    // DWARF's names are too long for the header, which then gives their place in a table.
    if (section.name[0] != '/' || section.holds_code())
      end = std::max(end, uint64_t{section.offset} + section.size());
  }
  return end;
}

Bytes PeFile::at(uint64_t address, uint64_t size) const {
  const auto above = std::ranges::upper_bound(sections_, address, {}, &frontend::Segment::address);
  return above == sections_.begin() ? Bytes() : slice(above[-1].bytes, address - above[-1].address, size);
}

Bytes PeFile::table(PeHeaders::Directory which) const {
  return at(headers_.table(which).address, headers_.table(which).size);
}

Bytes PeFile::exported_addresses() const {
  const auto exports = read<ExportDirectory>(table(PeHeaders::kExports));
  return at(exports.addresses, exports.address_count * sizeof(uint32_t));
}

std::vector<elf::Symbol> PeFile::function_symbols() const {
  const auto exports = read<ExportDirectory>(table(PeHeaders::kExports));
  const Bytes addresses = exported_addresses();
  Bytes ordinals = at(exports.ordinals);
  std::vector<elf::Symbol> symbols;
  elf::for_each<uint32_t>(at(exports.names, exports.name_count * sizeof(uint32_t)), [&](uint32_t name) {
    const auto address = read<uint32_t>(slice(addresses, read<uint16_t>(ordinals) * sizeof(uint32_t)));
    symbols.push_back({elf::string_at(at(name), 0), address, 0});
    ordinals = slice(ordinals, sizeof(uint16_t));
  });
  std::ranges::stable_sort(symbols, {}, &elf::Symbol::address);
  return symbols;
}

std::vector<std::string_view> PeFile::imported_libraries() const {
  std::vector<std::string_view> names;
  for (Bytes rest = table(PeHeaders::kImports); read<ImportedLibrary>(rest).name != 0;
       rest = rest.subspan(sizeof(ImportedLibrary)))
    names.push_back(elf::string_at(at(read<ImportedLibrary>(rest).name), 0));
  return names;
}

std::vector<frontend::AddressRange> PeFile::unwind_ranges() const {
  std::vector<frontend::AddressRange> ranges;
  elf::for_each<UnwindEntry>(table(PeHeaders::kExceptions), [&](const UnwindEntry& entry) {
    const auto information = read<UnwindInformation>(at(entry.information));
    // An odd address leads to another entry. A frame that no prologue has made is some other part's.
    const bool starts_in_frame = entry.information % 2 != 0 || information.version_and_flags == 0 ||
                                 (information.version_and_flags & UnwindInformation::kChained) != 0 ||
                                 (information.prologue_size == 0 && information.code_count != 0);
    ranges.push_back({entry.begin, entry.end, starts_in_frame});
  });
  return ranges;
}

std::vector<uint64_t> PeFile::relocated_pointers() const {
  constexpr unsigned kWholeAddress = 10;
  std::vector<uint64_t> pointers;
  for (Bytes rest = table(PeHeaders::kRelocations);
       read<RelocationBlock>(rest).size >= sizeof(RelocationBlock);) {
    const auto block = read<RelocationBlock>(rest);
    elf::for_each<uint16_t>(slice(rest, sizeof block, block.size - sizeof block), [&](uint16_t entry) {
      if (entry >> 12 == kWholeAddress)
        pointers.push_back(read<uint64_t>(at(uint64_t{block.page} + (entry & 0xfff))) -
                           headers_.preferred_base());
    });
    rest = slice(rest, block.size);
  }
  return pointers;
}

frontend::GuestCode PeFile::guest_code() const {
  frontend::GuestCode code;
  code.position_independent = true;
  code.table_pages = layout().table_pages;
  code.data = sections_;
  for (unsigned index = 0; index < headers_.section_count(); ++index) {
    if (const abi::PeSection section = headers_.section(index); section.holds_code())
      code.executable.push_back({section.address, at(section.address)});
  }
  code.functions = unwind_ranges();
  code.code_pointers = relocated_pointers();
  code.code_pointers.push_back(entry());
  elf::for_each<uint32_t>(exported_addresses(),
                          [&](uint32_t address) { code.code_pointers.push_back(address); });
  std::erase_if(code.functions, [&](const frontend::AddressRange& range) {
    return range.begin >= range.end || !elf::is_code(code, range.begin, range.end - range.begin);
  });
  std::erase_if(code.code_pointers, [&](uint64_t address) { return !elf::is_code(code, address); });
  elf::sort_hints(code);
  return code;
}

}  // namespace transom::modules
