#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "daemon/elf/guest_code.h"
#include "tests/support/mutation.h"
#include "tests/support/process.h"

namespace transom::elf {
namespace {

std::string sample(const std::string& name) { return test::read_file(test::runfile("daemon/elf/" + name)); }

Bytes as_bytes(const std::string& text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }

Symbol symbol_named(const ElfFile& file, std::string_view name) {
  const std::vector<Symbol> symbols = file.function_symbols();
  const auto found = std::ranges::find(symbols, name, &Symbol::name);
  REQUIRE(found != symbols.end());
  return *found;
}

std::string without_section_table(std::string bytes) {
  auto& header = *reinterpret_cast<Elf64_Ehdr*>(bytes.data());
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  return bytes;
}

// What GuestCode promises the translator.
bool is_well_formed(const frontend::GuestCode& code) {
  const auto is_code = [&](uint64_t address) {
    return std::ranges::any_of(code.executable,
                               [&](const auto& part) { return address - part.address < part.bytes.size(); });
  };
  uint64_t end = 0;
  for (const frontend::AddressRange& range : code.functions) {
    if (range.begin < end || range.end <= range.begin || !is_code(range.begin) || !is_code(range.end - 1))
      return false;
    end = range.end;
  }
  return std::ranges::is_sorted(code.executable, {}, &frontend::Segment::address) &&
         std::ranges::is_sorted(code.code_pointers) && std::ranges::all_of(code.code_pointers, is_code);
}

TEST_CASE("functions and pointers to them are found without any section table") {
  for (const std::string name : {"sample_pie", "sample_relr", "sample_fixed"}) {
    CAPTURE(name);
    const std::string bytes = sample(name);
    const ElfFile with_symbols(as_bytes(bytes));
    const std::string stripped = without_section_table(bytes);
    const frontend::GuestCode code = guest_code(ElfFile(as_bytes(stripped)));
    CHECK(is_well_formed(code));
    CHECK(code.position_independent == (name != "sample_fixed"));
    CHECK(with_symbols.dynamic(DT_RELR).has_value() == (name == "sample_relr"));
    CHECK(std::ranges::binary_search(code.code_pointers, with_symbols.entry()));
    for (const char* function : {"first_in_table", "second_in_table", "constructor"}) {
      const Symbol symbol = symbol_named(with_symbols, function);
      CHECK(std::ranges::binary_search(code.code_pointers, symbol.address));
      const auto range = std::ranges::find(code.functions, symbol.address, &frontend::AddressRange::begin);
      REQUIRE(range != code.functions.end());
      CHECK(range->end == symbol.address + symbol.size);
    }
    CHECK(!std::ranges::binary_search(code.code_pointers, symbol_named(with_symbols, "only_called").address));
  }
}

TEST_CASE("each PLT stub is a function") {
  const std::string bytes = sample("sample_pie");
  const ElfFile file(as_bytes(bytes));
  const Elf64_Shdr plt = file.find_section(".plt").value();
  REQUIRE(plt.sh_size >= 32);
  const auto is_stub = [&](const auto& range) {
    return range.begin - plt.sh_addr < plt.sh_size && range.end == range.begin + 16;
  };
  CHECK(std::ranges::count_if(guest_code(file).functions, is_stub) == plt.sh_size / 16);
}

TEST_CASE("a program names its interpreter and libraries") {
  const std::string bytes = sample("sample_pie");
  const ElfFile file(as_bytes(bytes));
  CHECK(file.interpreter() == "/lib64/ld-linux-x86-64.so.2");
  CHECK(file.dynamic_strings(DT_NEEDED) == std::vector<std::string_view>{"libc.so.6"});
}

TEST_CASE("what is not a whole x86-64 module is refused with the cause") {
  std::string bytes = sample("sample_pie");
  CHECK_THROWS_WITH(ElfFile(as_bytes("#!/bin/sh\n")), "not an x86-64 or i386 program or library");
  CHECK_THROWS_WITH(ElfFile(as_bytes(bytes.substr(0, 100))), "it ends inside its program headers");
  CHECK_THROWS_WITH(ElfFile(as_bytes(bytes.substr(0, 4100))), "it ends inside a segment");
  bytes[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AARCH64);
  CHECK_THROWS_WITH(ElfFile(as_bytes(bytes)), "not an x86-64 or i386 program or library");
}

TEST_CASE("fuzz: a mutated file is refused or gives well-formed hints") {
  const std::vector<std::string> samples = {sample("sample_pie"), sample("sample_fixed"),
                                            without_section_table(sample("sample_relr"))};
  test::Mutator mutator;
  size_t accepted = 0;
  for (size_t round = 0; round < mutator.rounds(20'000); ++round) {
    const std::vector<uint8_t> bytes = mutator.mutate(as_bytes(samples[round % samples.size()]));
    try {
      const ElfFile file(bytes);
      if (!is_well_formed(guest_code(file))) FAIL("round ", round);
      std::ignore = file.function_symbols();
      std::ignore = file.dynamic_strings(DT_NEEDED);
      std::ignore = file.interpreter();
      ++accepted;
    } catch (const FormatError&) {
      continue;
    }
  }
  CHECK(accepted > mutator.rounds(20'000) / 2);
}

}  // namespace
}  // namespace transom::elf
