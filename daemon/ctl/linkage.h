// What modules ask of each other and of the processor, as the dynamic linker would find it.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/elf/elf_file.h"

namespace transom::ctl {

struct NeededVersion {
  std::string library;
  std::string version;
};

struct Linkage {
  std::string name;              // its soname, if it has one
  std::vector<uint64_t> starts;  // the entry point and the constructors
  // Without indirect functions, which choose their code by the processor.
  std::multimap<std::string, uint64_t> exports;
  std::set<std::string> imports;
  std::set<std::string> versions;
  std::vector<NeededVersion> needed_versions;
  bool needs_level_4 = false;
};

Linkage linkage_of(const elf::ElfFile& file);

std::vector<NeededVersion> missing_versions(const Linkage& module, std::span<const Linkage> all);

// Where its code is entered from outside. The first of `all` is the one that the user has named.
std::vector<uint64_t> entries_of(const Linkage& module, std::span<const Linkage> all);

}  // namespace transom::ctl
