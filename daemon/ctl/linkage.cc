#include "daemon/ctl/linkage.h"

#include <algorithm>

namespace transom::ctl {
namespace {

using elf::Bytes;
using elf::read;
using elf::slice;

// Each record of a version table gives the distance to the next.
template <typename Record, typename Visit>
void for_each_linked(Bytes rest, uint32_t Record::* next, Visit visit) {
  // Linkers make far fewer, and a damaged table must not take long.
  constexpr int kMostRecords = 1000;
  for (int left = kMostRecords; left != 0 && rest.size() >= sizeof(Record); --left) {
    const auto record = read<Record>(rest);
    visit(record, rest);
    rest = record.*next != 0 ? slice(rest, record.*next) : Bytes();
  }
}

void read_versions(const elf::ElfFile& file, Linkage& linkage) {
  const Bytes names = file.dynamic_table(DT_STRTAB, DT_STRSZ);
  const auto table = [&](int64_t tag) { return file.dynamic(tag) ? file.at(*file.dynamic(tag)) : Bytes(); };
  for_each_linked(table(DT_VERDEF), &Elf64_Verdef::vd_next, [&](const Elf64_Verdef& definition, Bytes at) {
    linkage.versions.emplace(elf::string_at(names, read<Elf64_Verdaux>(slice(at, definition.vd_aux)).vda_name));
  });
  for_each_linked(table(DT_VERNEED), &Elf64_Verneed::vn_next, [&](const Elf64_Verneed& need, Bytes at) {
    for_each_linked(slice(at, need.vn_aux), &Elf64_Vernaux::vna_next, [&](const Elf64_Vernaux& version, Bytes) {
      if ((version.vna_flags & VER_FLG_WEAK) != 0) return;
      linkage.needed_versions.push_back({std::string(elf::string_at(names, need.vn_file)),
                                         std::string(elf::string_at(names, version.vna_name))});
    });
  });
}

bool needs_level_4(const elf::ElfFile& file) {
  struct Property {
    uint32_t type;
    uint32_t size;
    uint32_t value;
  };
  const auto segment = file.find_segment(PT_GNU_PROPERTY);
  Bytes rest = segment ? slice(file.contents(*segment), sizeof(Elf64_Nhdr) + sizeof "GNU") : Bytes();
  const uint64_t word = file.records().size<Elf64_Addr>();
  while (!rest.empty()) {
    const auto property = read<Property>(rest);
    rest = slice(rest, (offsetof(Property, value) + uint64_t{property.size} + word - 1) / word * word);
    if (property.type == GNU_PROPERTY_X86_ISA_1_NEEDED)
      return (property.value & GNU_PROPERTY_X86_ISA_1_V4) != 0;
  }
  return false;
}

}  // namespace

Linkage linkage_of(const elf::ElfFile& file) {
  Linkage linkage;
  for (const std::string_view name : file.dynamic_strings(DT_SONAME)) linkage.name = name;
  linkage.starts = {file.entry(), file.dynamic(DT_INIT).value_or(0)};
  file.records().for_each<Elf64_Addr>(file.dynamic_table(DT_INIT_ARRAY, DT_INIT_ARRAYSZ),
                                      [&](uint64_t constructor) { linkage.starts.push_back(constructor); });
  std::erase(linkage.starts, 0);
  for (const elf::ElfFile::SymbolTable& table : file.symbol_tables()) {
    file.records().for_each<Elf64_Sym>(table.symbols, [&](const Elf64_Sym& symbol) {
      if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) return;
      const std::string_view name = elf::string_at(table.names, symbol.st_name);
      if (symbol.st_shndx == SHN_UNDEF) {
        linkage.imports.emplace(name);
      } else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        linkage.exports.emplace(name, symbol.st_value);
      }
    });
  }
  read_versions(file, linkage);
  linkage.needs_level_4 = needs_level_4(file);
  return linkage;
}

std::vector<NeededVersion> missing_versions(const Linkage& module, std::span<const Linkage> all) {
  std::vector<NeededVersion> missing;
  std::ranges::copy_if(module.needed_versions, std::back_inserter(missing), [&](const NeededVersion& need) {
    const auto library = std::ranges::find(all, need.library, &Linkage::name);
    // A library with no versions at all draws only a warning.
    return library != all.end() && !library->versions.empty() && !library->versions.contains(need.version);
  });
  return missing;
}

std::vector<uint64_t> entries_of(const Linkage& module, std::span<const Linkage> all) {
  std::vector<uint64_t> entries = module.starts;
  const bool is_library_itself = &module == all.data() && !module.name.empty();
  for (const auto& [name, address] : module.exports) {
    const auto imports = [&name = name](const Linkage& other) { return other.imports.contains(name); };
    if (is_library_itself || std::ranges::any_of(all, imports)) entries.push_back(address);
  }
  return entries;
}

}  // namespace transom::ctl
