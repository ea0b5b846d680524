#include "tests/isa/runner.h"

#include <elf.h>

#include <stdexcept>
#include <tuple>

namespace transom::isa {
namespace {

constexpr size_t kMaxDeaths = 200;

bool is_extended(const Snippet& snippet) { return (snippet.parts & (PART_VECTOR | PART_X87)) != 0; }

size_t record_size(const Snippet& snippet) {
  return sizeof(Scalars) + (is_extended(snippet) ? sizeof(Extended) : 0) + snippet.memory_size;
}

size_t total_size(const Snippet& snippet) { return record_size(snippet) * snippet.inputs.size(); }

// For 32-bit code, a far pointer.
uint64_t entry_of(const Snippet& snippet) {
  return snippet.address | (snippet.mode == Mode::k64 ? 0 : uint64_t{abi::kCode32Selector} << 32);
}

void append(std::string& out, const auto& object, size_t skip = 0, size_t size = 0) {
  out.append(reinterpret_cast<const char*>(&object) + skip, size != 0 ? size : sizeof object - skip);
}

struct Elf64 {
  using Ehdr = Elf64_Ehdr;
  using Phdr = Elf64_Phdr;
  using Dyn = Elf64_Dyn;
  using Sym = Elf64_Sym;
  static constexpr uint8_t kClass = ELFCLASS64;
  static constexpr uint16_t kMachine = EM_X86_64;
  static constexpr std::array kRelocationTags = {DT_RELA, DT_RELASZ};
  static Elf64_Rela binding(uint64_t slot, uint64_t symbol) {
    return {slot, ELF64_R_INFO(symbol, R_X86_64_GLOB_DAT), 0};
  }
};

struct Elf32 {
  using Ehdr = Elf32_Ehdr;
  using Phdr = Elf32_Phdr;
  using Dyn = Elf32_Dyn;
  using Sym = Elf32_Sym;
  static constexpr uint8_t kClass = ELFCLASS32;
  static constexpr uint16_t kMachine = EM_386;
  static constexpr std::array kRelocationTags = {DT_REL, DT_RELSZ};
  static Elf32_Rel binding(uint32_t slot, uint32_t symbol) {
    return {slot, ELF32_R_INFO(symbol, R_386_GLOB_DAT)};
  }
};

constexpr size_t kDynamicEntries = 5;

// The dynamic table, then relocations and symbols, for the translator alone: nothing applies them.
template <typename Elf>
std::string describe_slots(std::span<const Snippet> snippets, uint64_t address) {
  std::string relocations;
  std::string symbols;
  for (const Snippet& snippet : snippets) {
    for (const auto& [slot, expected] : snippet.slots) {
      append(relocations, Elf::binding(slot, symbols.size() / sizeof(typename Elf::Sym)));
      typename Elf::Sym symbol = {};
      symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
      symbol.st_shndx = 1;
      symbol.st_value = expected;
      append(symbols, symbol);
    }
  }
  const uint64_t tables = address + (kDynamicEntries * sizeof(typename Elf::Dyn));
  const std::array<std::pair<int, uint64_t>, kDynamicEntries> entries = {
      {{Elf::kRelocationTags[0], tables},
       {Elf::kRelocationTags[1], relocations.size()},
       {DT_SYMTAB, tables + relocations.size()},
       {DT_PLTGOT, kGlobalOffsetTable},
       {DT_NULL, 0}}};
  std::string text;
  for (const auto& [tag, value] : entries) {
    typename Elf::Dyn entry = {tag, {}};
    entry.d_un.d_val = value;
    append(text, entry);
  }
  return text + relocations + symbols;
}

// Its code is mapped from `begin`: TEXT_BASE takes in the driver, and SNIPPET_BASE does not.
template <typename Elf>
std::string elf_file(std::span<const Snippet> snippets, uint64_t begin) {
  uint64_t end = SNIPPET_BASE;
  for (const Snippet& snippet : snippets) end = std::max(end, snippet.end());
  end = (end + 7) & ~uint64_t{7};
  const std::string dynamic = describe_slots<Elf>(snippets, end);
  const uint64_t size = end - begin + dynamic.size();
  constexpr uint64_t kPage = 0x1000;
  constexpr uint64_t kTableSize = kDynamicEntries * sizeof(typename Elf::Dyn);
  const std::array<Elf64_Phdr, 5> segments = {{
      {PT_LOAD, PF_R | PF_X, begin - TEXT_BASE, begin, begin, size, size, kPage},
      {PT_LOAD, PF_R | PF_W, 0, ARENA_END - kPage, ARENA_END - kPage, kPage, kPage, kPage},
      {PT_LOAD, PF_R | PF_W, 0, WORK_BASE, WORK_BASE, kPage, WORK_SIZE, kPage},
      {PT_DYNAMIC, PF_R, end - TEXT_BASE, end, end, kTableSize, kTableSize, 8},
      {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 0},
  }};
  typename Elf::Ehdr header = {};
  std::ranges::copy(
      std::initializer_list<uint8_t>{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, Elf::kClass, ELFDATA2LSB, EV_CURRENT},
      header.e_ident);
  header.e_type = ET_EXEC;
  header.e_machine = Elf::kMachine;
  header.e_version = EV_CURRENT;
  header.e_entry = DRIVER_BASE;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(typename Elf::Phdr);
  header.e_phnum = segments.size();

  std::string file;
  append(file, header);
  for (const Elf64_Phdr& wide : segments) {
    typename Elf::Phdr segment = {};
    std::tie(segment.p_type, segment.p_flags, segment.p_offset, segment.p_vaddr, segment.p_filesz,
             segment.p_memsz, segment.p_align) =
        std::tie(wide.p_type, wide.p_flags, wide.p_offset, wide.p_vaddr, wide.p_filesz, wide.p_memsz,
                 wide.p_align);
    append(file, segment);
  }
  file.resize(DRIVER_BASE - TEXT_BASE);
  file += test::read_file(test::runfile("tests/isa/driver"));
  file.resize(end - TEXT_BASE, '\xcc');
  for (const Snippet& snippet : snippets) {
    std::ranges::copy(snippet.data, std::ranges::copy(snippet.code, &file[snippet.address - TEXT_BASE]).out);
  }
  return file + dynamic;
}

bool are_32_bit(std::span<const Snippet> snippets) {
  return !snippets.empty() && snippets.front().mode != Mode::k64;
}

void deal_samples(std::string_view stream, std::span<const Snippet> snippets, std::vector<Result>& results) {
  for (std::array<uint64_t, 2> words = {}; stream.size() >= sizeof words; stream.remove_prefix(sizeof words)) {
    std::memcpy(words.data(), stream.data(), sizeof words);
    const auto above = std::ranges::upper_bound(snippets, words[0], {}, &Snippet::address);
    results.at(above - snippets.begin() - 1).samples.emplace_back(words[0], words[1]);
  }
}

}  // namespace

State Result::output(const Snippet& snippet, size_t index) const {
  const char* record = records.data() + index * record_size(snippet);
  const size_t registers = record_size(snippet) - snippet.memory_size;
  State state = snippet.inputs[index];
  std::memcpy(bytes_of(state).data(), record, registers);
  std::memcpy(bytes_of(state).last(snippet.memory_size).data(), record + registers, snippet.memory_size);
  return state;
}

Batch::Batch(std::span<const Snippet> snippets) : snippets_(snippets) {
  const bool is_32_bit = are_32_bit(snippets);
  test::write_file(folder_ / "snippets",
                   elf_file<Elf64>(snippets.first(is_32_bit ? 0 : snippets.size()), TEXT_BASE), 0755);
  if (is_32_bit) test::write_file(folder_ / "i386", elf_file<Elf32>(snippets, SNIPPET_BASE), 0755);
  for (const Snippet& snippet : snippets) {
    if (total_size(snippet) > WORK_SIZE - RECORDS_OFFSET)
      throw std::length_error("too many cases for one snippet");
    input_offsets_.push_back(input_.size());
    append(input_, std::array<uint64_t, 5>{entry_of(snippet), snippet.parts, snippet.memory_size,
                                           record_size(snippet), total_size(snippet)});
    for (const State& state : snippet.inputs) {
      append(input_, state, 0, record_size(snippet) - snippet.memory_size);
      append(input_, state.memory, kMaxMemory - snippet.memory_size);
    }
  }
}

// When the process dies, the snippet that it was on takes the blame and another process does the rest.
std::vector<Result> Batch::run(test::Command command, int mode,
                               const std::function<test::Outcome(const test::Command&)>& launch) const {
  if (are_32_bit(snippets_)) mode |= MODE_I386;
  command.arguments = {folder_ / "snippets", std::string(1, static_cast<char>('@' + mode)), folder_ / "i386"};
  command.timeout_seconds = 3600;  // the driver has an alarm of its own
  std::vector<Result> results;
  for (size_t deaths = 0; results.size() < snippets_.size(); ++deaths) {
    command.input = input_.substr(input_offsets_[results.size()]);
    const test::Outcome outcome = launch(command);
    std::string_view rest = outcome.out;
    while (results.size() < snippets_.size() && rest.size() >= total_size(snippets_[results.size()])) {
      const size_t size = total_size(snippets_[results.size()]);
      results.push_back({std::string(rest.substr(0, size)), ""});
      rest.remove_prefix(size);
    }
    if (results.size() == snippets_.size()) {
      if ((mode & (MODE_TIMER | MODE_TRACE)) != 0) deal_samples(outcome.err, snippets_, results);
      break;
    }
    const std::string failure = "the process ended with status " + std::to_string(outcome.status) +
                                ((mode & MODE_TIMER) != 0 ? "" : ": " + outcome.err);
    if (deaths == kMaxDeaths || (deaths == 10 && results.size() == 10))
      throw std::runtime_error("again and again, " + failure);
    results.push_back({"", failure});
  }
  return results;
}

std::vector<Result> Batch::run_natively() const { return run({}, 0, test::run_natively); }

std::vector<Result> Batch::trace_natively() const { return run({}, MODE_TRACE, test::run_natively); }

std::vector<Result> Batch::run_translated(const test::Machine& machine, const Target& target) const {
  const test::Command command = {
      .arguments = {}, .core = target.core, .single_step = target.interrupted, .with_sve = target.with_sve};
  const int mode = (target.ordering == abi::Ordering::kOrdered ? MODE_ORDERED : 0) |
                   (target.interrupted ? MODE_TIMER : 0) | (target.whole_module ? 0 : MODE_WRITABLE);
  const auto launch = [&](const test::Command& each) { return machine.run(each); };
  std::vector<Result> results = run(command, mode, launch);
  if (!target.whole_module) return results;
  machine.control({"wait"});
  return run(command, mode, launch);
}

}  // namespace transom::isa
