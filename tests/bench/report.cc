// Reads a trace.
//   report totals TRACE            prints the counts as JSON
//   report profile TRACE BLOCKS    prints where they came from, and the code of the hottest BLOCKS blocks
//   report offsets TRACE NAME      prints where each block that ran lies in the file of that name
//   report windows TRACE           writes the words of the full windows
//   report reset TRACE
#include <aarch64/disasm-aarch64.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>

#include "tests/bench/code_file.h"
#include "tests/bench/trace.h"
#include "tests/isa/instruction.h"

namespace transom::bench {
namespace {

bool is_ordered_access(uint32_t word) {
  return (word & 0x3fa0'8000) == 0x0880'8000      // ldar, stlr
         || (word & 0x3fff'fc00) == 0x38bf'c000   // ldapr
         || (word & 0x3f20'0c00) == 0x1900'0000;  // ldapur, stlur
}
bool is_barrier(uint32_t word) { return (word & 0xffff'f0df) == 0xd503'309f; }          // dmb, dsb
bool is_indirect_branch(uint32_t word) { return (word & 0xffdf'fc1f) == 0xd61f'0000; }  // br, blr

std::vector<Block*> executed_blocks(Trace& trace) {
  std::vector<Block*> blocks;
  for (uint64_t at = 0; at < trace.blocks_size; at += Block::size_for(trace.block_at(at).length)) {
    if (trace.block_at(at).executions != 0) blocks.push_back(&trace.block_at(at));
  }
  return blocks;
}

void print_totals(Trace& trace) {
  const std::vector<Block*> blocks = executed_blocks(trace);
  const auto total = [&](bool (*counts)(uint32_t)) {
    uint64_t sum = 0;
    for (Block* block : blocks) sum += block->executions * std::ranges::count_if(block->words(), counts);
    return sum;
  };
  fmt::print(R"({{"instructions": {}, "ordered": {}, "barriers": {}, "indirect": {}, "syscalls": {})",
             total([](uint32_t) { return true; }), total(is_ordered_access), total(is_barrier),
             total(is_indirect_branch), trace.system_calls);
  if (trace.models_front_end) {
    const FrontEndRecord::Events& events = trace.front_end.events;
    fmt::print(R"(, "cache_misses": {}, "tlb_misses": {}, "target_misses": {})", events.cache_misses,
               events.tlb_misses, events.target_misses);
    fmt::print(R"(, "wrong_conditions": {}, "wrong_targets": {}, "wrong_returns": {})", events.wrong_conditions,
               events.wrong_targets, events.wrong_returns);
  }
  std::puts("}");
}

void print_offsets(Trace& trace, std::string_view name) {
  for (const Block* block : executed_blocks(trace)) {
    if (std::filesystem::path(trace.files[block->file].data()).filename() == name)
      fmt::print("{}\n", block->offset);
  }
}

void write_windows(FrontEndRecord& record) {
  for (const FrontEndRecord::Window& window : record.begun()) {
    if (std::ranges::count(window, 0) == 0) std::fwrite(window.data(), sizeof window, 1, stdout);
  }
}

void reset(Trace& trace) {
  for (Block* block : executed_blocks(trace)) block->executions = 0;
  trace.system_calls = 0;
  std::ranges::fill(trace.front_end.begun(), FrontEndRecord::Window{});
  trace.front_end.windows_begun = 0;
  trace.front_end.events = {};
}

class Profile {
 public:
  explicit Profile(Trace& trace) {
    for (Block* block : executed_blocks(trace)) {
      const std::string path = trace.files[block->file].data();
      const CodeFile* file = &files_.try_emplace(path, path).first->second;
      Hot& hot = blocks_[{file, block->offset, block->length}];
      hot = {file, block, hot.executions + block->executions};
      total_ += block->executions * block->length;
    }
    decoder_.AppendVisitor(&disassembler_);
  }

  void print(size_t block_count) {
    std::map<std::string, uint64_t> by_file;
    std::map<std::string, uint64_t> by_function;
    std::map<std::string, uint64_t> by_mnemonic;
    std::vector<Hot> hottest;
    for (const auto& [place, hot] : blocks_) {
      by_file[hot.file->name()] += hot.cost();
      by_function[hot.file->name() + ": " + hot.file->function_at(hot.block->offset)] += hot.cost();
      for (const uint32_t& word : hot.block->words()) {
        const std::string text = disassemble(word, 0);
        by_mnemonic[text.substr(0, text.find(' '))] += hot.executions;
      }
      hottest.push_back(hot);
    }
    print_ranking("Files", by_file, 12);
    print_ranking("Functions", by_function, 60);
    print_ranking("Mnemonics", by_mnemonic, 24);
    std::ranges::sort(hottest, std::greater(), &Hot::cost);
    hottest.resize(std::min(block_count, hottest.size()));
    // In the order of the code, so that a loop reads as one.
    std::ranges::sort(hottest, {}, [](const Hot& hot) { return std::pair(hot.file, hot.block->offset); });
    for (const Hot& hot : hottest) print_block(hot);
  }

 private:
  struct Hot {
    const CodeFile* file = nullptr;
    Block* block = nullptr;
    uint64_t executions = 0;

    [[nodiscard]] uint64_t cost() const { return executions * block->length; }
  };

  [[nodiscard]] double percent(uint64_t cost) const {
    return 100.0 * static_cast<double>(cost) / static_cast<double>(total_);
  }

  std::string disassemble(const uint32_t& word, uint64_t address) {
    const auto* instruction = reinterpret_cast<const vixl::aarch64::Instruction*>(&word);
    disassembler_.MapCodeAddress(static_cast<int64_t>(address), instruction);
    decoder_.Decode(instruction);
    return disassembler_.GetOutput();
  }

  void print_ranking(const char* title, const std::map<std::string, uint64_t>& costs, size_t count) const {
    std::vector<std::pair<std::string, uint64_t>> rows(costs.begin(), costs.end());
    std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second; });
    rows.resize(std::min(count, rows.size()));
    fmt::print("\n{}\n", title);
    for (const auto& [name, cost] : rows) fmt::print("{:6.2f}% {:12} {}\n", percent(cost), cost, name);
  }

  // Beside each state point stand the guest instructions from there to the next.
  void print_block(const Hot& hot) {
    constexpr uint64_t kLongestStretch = 48;
    const CodeFile& file = *hot.file;
    fmt::print("\n{:.2f}%, {} times: {}: {}\n", percent(hot.cost()), hot.executions, file.name(),
               file.function_at(hot.block->offset));
    for (uint64_t offset = hot.block->offset; const uint32_t& word : hot.block->words()) {
      std::string guest;
      if (const std::optional<uint64_t> begin = file.state_point(offset)) {
        std::optional<uint64_t> end;
        for (uint64_t at = offset + 4; !end && at < offset + 4 * kLongestStretch; at += 4)
          end = file.state_point(at);
        guest = fmt::format("{:x}:", *begin);
        uint64_t address = *begin;
        while (const auto instruction =
                   isa::Instruction::decode(file.guest_code(address), address, file.mode())) {
          guest += ' ' + instruction->text() + ';';
          address += instruction->length;
          if (instruction->is_branch() || address >= end.value_or(0) || address > *begin + kLongestStretch)
            break;
        }
      }
      fmt::print("  {:7x}  {:44} {}\n", offset, disassemble(word, offset), guest);
      offset += 4;
    }
  }

  std::map<std::string, CodeFile> files_;
  std::map<std::tuple<const CodeFile*, uint64_t, uint32_t>, Hot> blocks_;
  uint64_t total_ = 0;
  vixl::aarch64::Decoder decoder_;
  vixl::aarch64::Disassembler disassembler_;
};

}  // namespace
}  // namespace transom::bench

int main(int argc, char** argv) {
  using namespace transom::bench;
  const std::vector<std::string> words(argv, argv + argc);
  Trace* trace = argc >= 3 ? Trace::map(argv[2]) : nullptr;
  if (trace && words[1] == "totals") {
    print_totals(*trace);
  } else if (trace && words[1] == "profile" && argc == 4) {
    Profile(*trace).print(std::stoul(words[3]));
  } else if (trace && words[1] == "offsets" && argc == 4) {
    print_offsets(*trace, words[3]);
  } else if (trace && words[1] == "windows") {
    write_windows(trace->front_end);
  } else if (trace && words[1] == "reset") {
    reset(*trace);
  } else {
    std::fputs("Usage: report totals|profile|offsets|windows|reset TRACE [BLOCKS|NAME]\n", stderr);
    return 2;
  }
}
