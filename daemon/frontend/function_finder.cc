#include "daemon/frontend/function_finder.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>

#include "ir/scratch.h"

namespace transom::frontend {
namespace {

// With no hint of where a function ends, this many instructions bound the work that a wrong guess can cost.
constexpr size_t kUnhintedLimit = 2000;
constexpr size_t kHintedLimit = 500'000;
constexpr size_t kPreciseBlockLimit = 64;
constexpr size_t kMostColdParts = 2;

bool falls_through(const Instruction& instruction) {
  return instruction.flow != Flow::kJump && instruction.flow != Flow::kReturn &&
         instruction.flow != Flow::kStop;
}

bool jumps_directly(const Instruction& instruction) {
  return (instruction.flow == Flow::kJump || instruction.flow == Flow::kBranch) &&
         instruction.has_direct_target();
}

bool starts_with_zeros(std::span<const uint8_t> bytes) {
  return bytes.size() >= 2 && bytes[0] == 0 && bytes[1] == 0;
}

bool may_store(const Instruction& instruction) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_NOP: return false;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHA:
    case ZYDIS_MNEMONIC_PUSHAD:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_ENTER:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU: return true;
    default: return instruction.is_string || instruction.operands[0].is_memory();
  }
}

// The instructions found so far, by address. Nearly all lie in a few known ranges, where an array is quicker
// than a hash.
class Index {
 public:
  // Before any instruction there is found. The function's own range comes first.
  void expect(AddressRange range) {
    constexpr uint64_t kLongestArray = 1 << 22;
    Window& window = windows_.at(window_count_++);
    window.begin = range.begin;
    window.numbers.assign(std::min(range.end - range.begin, kLongestArray), kElsewhere);
  }

  // kElsewhere, until it is set.
  uint32_t& operator[](uint64_t address) {
    return windows_[0].holds(address) ? windows_[0].at(address) : far(address);
  }

  // Steps over addresses of the first range at which no instruction was found.
  [[nodiscard]] uint64_t skip_unknown(uint64_t address) {
    Window& window = windows_[0];
    if (!window.holds(address)) return address;
    const auto first = window.numbers.begin() + static_cast<ptrdiff_t>(address - window.begin);
    return address +
           (std::find_if(first, window.numbers.end(), [](uint32_t found) { return found != kElsewhere; }) -
            first);
  }

 private:
  // The instruction number at each address of one range.
  struct Window {
    uint64_t begin = 0;
    ir::Scratch<uint32_t> numbers;

    [[nodiscard]] bool holds(uint64_t address) const { return address - begin < numbers.size(); }
    uint32_t& at(uint64_t address) { return numbers[address - begin]; }
  };

  [[gnu::noinline]] uint32_t& far(uint64_t address) {
    for (Window& window : windows_) {
      if (window.holds(address)) return window.at(address);
    }
    return others_.try_emplace(address, kElsewhere).first->second;
  }

  std::array<Window, 1 + kMostColdParts> windows_;
  unsigned window_count_ = 0;
  boost::unordered_flat_map<uint64_t, uint32_t> others_;
};

class Finder {
 public:
  Finder(CodeReader& reader, const Search& search, GuestFunction& function)
      : reader_(reader), search_(search), function_(function), range_(reader.function_around(search.entry)) {}

  void run() {
    function_.instructions.clear();
    function_.blocks.clear();
    function_.references.clear();
    function_.taken_addresses.clear();
    function_.whole_parts.clear();
    function_.has_cases = function_.rejoins_later_code = false;
    function_.is_whole = range_ != nullptr && is_optimised() && search_.entry == range_->begin;
    function_.owns_frame = function_.is_whole && !range_->starts_in_frame;
    limit_ = search_.scope == abi::Scope::kInstruction ? 1
             : is_optimised()                          ? kUnhintedLimit
                                                       : kPreciseBlockLimit;
    if (range_ != nullptr && is_optimised()) {
      limit_ = kHintedLimit;
      index_.expect(*range_);
      inside_size_ = std::min<uint64_t>(range_->end - range_->begin, reader_.code_at(range_->begin).size());
      inside_begin_ = range_->begin;
    }
    limit_ = std::min(limit_, search_.most_instructions);
    explore(search_.entry);
    if (range_ != nullptr && is_optimised()) find_labels();
    make_blocks();
  }

 private:
  enum Mark : uint8_t { kStartsBlock = 1, kIsLabel = 2, kLeavesByJump = 4, kLeavesByFalling = 8 };

  [[nodiscard]] bool is_optimised() const { return abi::is_optimised(search_.scope); }
  [[nodiscard]] bool is_in_range(uint64_t address) const {
    return range_ != nullptr && address >= range_->begin && address < range_->end;
  }
  [[nodiscard]] bool is_full() const { return marks_.size() >= limit_; }
  [[nodiscard]] bool is_surely_inside(uint64_t address) const { return address - inside_begin_ < inside_size_; }

  [[nodiscard]] bool is_known_cold(const AddressRange& part) const {
    return search_.starts_cold_part && search_.starts_cold_part(part.begin);
  }

  // Whether control that goes on from an instruction stays in the function.
  bool stays(const Instruction& from, uint64_t to) { return is_surely_inside(to) || is_adopted(from, to); }

  bool is_adopted(const Instruction& from, uint64_t to) {
    if (!is_optimised() && (from.flow != Flow::kNext || may_store(from))) return false;
    if (is_in_range(to) || to == search_.entry) return reader_.is_executable(to);
    if (!reader_.is_executable(to)) return false;
    const auto holds_it = [&](const AddressRange* part) { return to >= part->begin && to < part->end; };
    if (std::ranges::any_of(cold_parts_, holds_it)) return true;
    const AddressRange* other = reader_.function_around(to);
    const bool falls = to == from.next();
    if (other == nullptr) {
      // Zeros are room that a JIT has yet to fill.
      if (falls && reader_.is_template() && starts_with_zeros(reader_.code_at(to))) return false;
      // After a function's last call comes padding: that call does not return.
      if (falls && from.flow == Flow::kCall && reader_.function_around(from.address) != nullptr) return false;
      const bool may_end_function =
          falls ? from.flow == Flow::kCall || from.mnemonic == ZYDIS_MNEMONIC_NOP : from.flow != Flow::kBranch;
      return !may_end_function || !search_.starts_function || !search_.starts_function(to);
    }
    // Compilers split unlikely code off into a part with unwind data of its own.
    if (falls) return false;
    function_.rejoins_later_code |= other->begin > search_.entry && to != other->begin;
    if (!search_.with_cold_parts || (from.flow != Flow::kBranch && !is_known_cold(*other)) ||
        cold_parts_.size() == kMostColdParts)
      return false;
    cold_parts_.push_back(other);
    index_.expect(*other);
    return true;
  }

  void explore(uint64_t start) {
    pending_.push_back(start);
    while (!pending_.empty()) {
      const uint64_t address = pending_.back();
      pending_.pop_back();
      decode_run(address);
    }
  }

  void decode_run(uint64_t address) {
    for (bool starts_block = true;;) {
      uint32_t& found = index_[address];
      if (found != kElsewhere) {
        marks_[found] |= kStartsBlock;
        return;
      }
      if (is_full()) return;
      Instruction& instruction = function_.instructions.emplace_back();
      reader_.read(address, instruction);
      // By the time control gets there, more bytes may have come.
      if (instruction.truncated && address != search_.entry) return function_.instructions.pop_back();
      found = marks_.size();
      uint8_t& mark = marks_.emplace_back(starts_block ? kStartsBlock : 0);
      if (instruction.mode != abi::Mode::k64) look_for_i386_idioms(instruction);
      note_references(instruction, mark);
      if (!falls_through(instruction)) return;
      address = instruction.next();
      if (!stays(instruction, address)) {
        mark |= kLeavesByFalling;
        return;
      }
      starts_block = instruction.flow != Flow::kNext;
    }
  }

  void look_for_i386_idioms(Instruction& instruction) {
    if (instruction.flow == Flow::kCall && instruction.has_direct_target() && is_optimised())
      return fuse_call_for_own_address(instruction);
    const bool may_read_table = instruction.flow == Flow::kJump || instruction.mnemonic == ZYDIS_MNEMONIC_MOV ||
                                instruction.mnemonic == ZYDIS_MNEMONIC_ADD;
    const Operand& source = instruction.operands[instruction.flow == Flow::kJump ? 0 : 1];
    if (!may_read_table || !source.is_memory() || source.index == kNoRegister || source.size != 4) return;
    const uint64_t origin = source.number == kNoRegister ? 0 : reader_.global_offset_table();
    jump_tables_.push_back({static_cast<uint32_t>(origin + source.value), 4, origin});
  }

  // See GuestFunction::instructions.
  void fuse_call_for_own_address(Instruction& call) {
    constexpr size_t kThunkSize = 4;  // mov (%esp), REGISTER; ret
    const uint64_t target = call.target();
    const auto bytes = reader_.code_at(target);
    if (target == call.next()) {
      call.operands[0] = {};
    } else if (bytes.size() >= kThunkSize && bytes[0] == 0x8b && (bytes[1] & 0xc7) == 0x04 &&
               bytes[1] != 0x24 && bytes[2] == 0x24 && bytes[3] == 0xc3) {
      Instruction move;
      Instruction back;
      reader_.read(target, move);
      reader_.read(move.next(), back);
      call.operands[0] = move.operands[0];
    } else {
      return;
    }
    call.flow = Flow::kNext;
  }

  void note_references(const Instruction& instruction, uint8_t& mark) {
    const Operand& source = instruction.operands[1];
    if (jumps_directly(instruction) && stays(instruction, instruction.target())) {
      pending_.push_back(instruction.target());
    } else if (instruction.flow != Flow::kNext && instruction.flow != Flow::kReturn &&
               instruction.flow != Flow::kStop && instruction.has_direct_target()) {
      mark |= kLeavesByJump;
      if (search_.with_cold_parts || instruction.flow != Flow::kBranch)
        function_.references.push_back(instruction.target());
    } else if (instruction.flow == Flow::kJump) {
      jumps_indirectly_ = true;
      note_absolute_table(instruction.operands[0]);
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA && source.rip_relative) {
      jump_tables_.push_back({static_cast<uint64_t>(source.value), 4, static_cast<uint64_t>(source.value)});
      if (is_in_range(source.value)) {
        labels_.push_back(source.value);
      } else if (reader_.is_executable(source.value)) {
        function_.taken_addresses.push_back(source.value);
      }
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_MOV) {
      note_absolute_table(source);
    }
  }

  void note_absolute_table(const Operand& operand) {
    if (operand.is_memory() && operand.number == kNoRegister && operand.scale_log2 == 3) {
      jump_tables_.push_back({static_cast<uint64_t>(operand.value), 8, 0});
    }
  }

  struct JumpTable {
    uint64_t address;
    size_t step;
    uint64_t origin;  // from which its entries count, or 0
  };

  // Takes entries for as long as they point into the function, up to the next table.
  void read_table(const JumpTable& table, uint64_t limit) {
    auto bytes = reader_.data_at(table.address);
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), limit - table.address));
    const size_t step = table.step;
    for (size_t offset = 0; offset + step <= bytes.size(); offset += step) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + offset, step);
      const uint64_t target = table.origin != 0 ? table.origin + static_cast<int32_t>(word) : word;
      // A default case may lie in the cold part.
      if (!is_in_range(target) && !reader_.is_executable(target)) return;
      if (is_in_range(target)) labels_.push_back(target);
    }
  }

  // The code that no direct jump reaches.
  void explore_gaps(AddressRange range) {
    range.end = std::min(range.end, range.begin + reader_.code_at(range.begin).size());
    // An invalid instruction has no known length, so nothing tells where the next one starts.
    bool is_lost = false;
    for (uint64_t address = range.begin; address < range.end && !is_full();) {
      if (const uint32_t found = index_[address]; found != kElsewhere) {
        address = function_.instructions[found].next();
        is_lost = function_.instructions[found].mnemonic == ZYDIS_MNEMONIC_INVALID;
        continue;
      }
      if (is_lost) {
        address = index_.skip_unknown(address + 1);
        continue;
      }
      Instruction instruction;
      reader_.read(address, instruction);
      if (instruction.mnemonic == ZYDIS_MNEMONIC_INVALID) return;
      const bool is_padding =
          instruction.mnemonic == ZYDIS_MNEMONIC_NOP || instruction.mnemonic == ZYDIS_MNEMONIC_INT3;
      // An endbr64 is a NOP too, and the very address that is jumped to.
      if (!is_padding || instruction.opcode == 0x1e) {
        explore(address);
        mark_label(address);
      }
      address = instruction.next();
    }
  }

  bool mark_label(uint64_t address) {
    const uint32_t found = index_[address];
    if (found == kElsewhere || address == search_.entry) return false;
    marks_[found] |= kStartsBlock | kIsLabel;
    return true;
  }

  void find_labels() {
    const bool is_whole = function_.is_whole;
    if (is_whole) explore_gaps(*range_);
    // NOLINTNEXTLINE(modernize-loop-convert): one part may lead to another.
    for (size_t i = 0; is_whole && i < cold_parts_.size(); ++i) {
      if (!is_known_cold(*cold_parts_[i])) continue;
      function_.whole_parts.push_back(cold_parts_[i]->begin);
      explore_gaps(*cold_parts_[i]);
    }
    for (const uint64_t label : search_.labels) {
      explore(label);
      mark_label(label);
    }
    for (const uint64_t pointer : reader_.pointers_into(*range_)) labels_.push_back(pointer);
    if (jumps_indirectly_) {
      std::ranges::sort(jump_tables_, {},
                        [](const JumpTable& table) { return std::pair(table.address, table.origin); });
      for (size_t i = 0; i < jump_tables_.size(); ++i) {
        read_table(jump_tables_[i], i + 1 < jump_tables_.size() ? jump_tables_[i + 1].address : ~uint64_t{0});
      }
    }
    for (const uint64_t label : labels_)
      function_.has_cases |= is_whole ? mark_label(label) : label != range_->begin;
  }

  void make_blocks() {
    const auto& instructions = function_.instructions;
    auto& blocks = function_.blocks;
    for (uint32_t i = 0; i < instructions.size(); ++i) {
      if ((marks_[i] & kStartsBlock) != 0)
        blocks.push_back({.first = i, .is_inner_entry = (marks_[i] & kIsLabel) != 0});
      ++blocks.back().count;
    }
    // From the entry upwards, and then what lies below it.
    std::ranges::sort(
        blocks, {}, [&](const GuestBlock& block) { return instructions[block.first].address - search_.entry; });
    ir::Scratch<uint32_t> block_of(instructions.size());
    for (uint32_t b = 0; b < blocks.size(); ++b) block_of[blocks[b].first] = b;
    const auto block_at = [&](uint64_t address) {
      const uint32_t found = index_[address];
      return found == kElsewhere ? kElsewhere : block_of[found];
    };
    for (GuestBlock& block : blocks) {
      const uint32_t last = block.first + block.count - 1;
      const Instruction& instruction = instructions[last];
      if (falls_through(instruction) && (marks_[last] & kLeavesByFalling) == 0)
        block.next = block_at(instruction.next());
      if (jumps_directly(instruction) && (marks_[last] & kLeavesByJump) == 0)
        block.taken = block_at(instruction.target());
    }
  }

  CodeReader& reader_;
  const Search& search_;
  GuestFunction& function_;
  const AddressRange* range_;
  std::vector<const AddressRange*> cold_parts_;
  size_t limit_ = 0;
  // The executable part of the hinted function, if control may go anywhere in it.
  uint64_t inside_begin_ = 0;
  uint64_t inside_size_ = 0;
  bool jumps_indirectly_ = false;
  std::vector<uint64_t> labels_;
  ir::Scratch<uint8_t> marks_;
  Index index_;
  ir::Scratch<uint64_t> pending_;
  ir::Scratch<JumpTable> jump_tables_;
};

}  // namespace

void find_function(CodeReader& reader, const Search& search, GuestFunction& function) {
  Finder(reader, search, function).run();
}

}  // namespace transom::frontend
