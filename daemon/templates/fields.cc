#include "daemon/templates/fields.h"

#include <algorithm>

#include "daemon/frontend/zydis_mode.h"

namespace transom::templates {
namespace {

using frontend::Flow;
using frontend::Instruction;
using frontend::Operand;
using Hole = abi::Piece::Hole;

// No address is so high.
constexpr uint64_t kFirstName = uint64_t{1} << 62;

// Their handlers take a constant only through Dispatcher::number_in.
bool may_have_variables(const Instruction& instruction) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_XOR: return true;
    default: return false;
  }
}

// How an operand's displacement or immediate is encoded.
struct Encoding {
  uint64_t place;
  unsigned size;  // may be 0
  bool is_relative;
};

Encoding encoding_of(const Instruction& instruction, const Operand& operand, const abi::CodeWindow& window) {
  const ZydisDecoder decoder = frontend::zydis_decoder(instruction.mode);
  ZydisDecodedInstruction decoded;
  ZydisDecoderDecodeInstruction(&decoder, nullptr, window.at(instruction.address), instruction.length,
                                &decoded);
  const auto& raw = decoded.raw;
  if (operand.is_memory())
    return {instruction.address + raw.disp.offset, raw.disp.size / 8U, operand.rip_relative};
  return {instruction.address + raw.imm[0].offset, raw.imm[0].size / 8U, raw.imm[0].is_relative != 0};
}

class Opener {
 public:
  Opener(frontend::GuestFunction& function, const abi::CodeWindow& window, const std::set<uint64_t>& changed)
      : function_(function), window_(window), changed_(changed) {}

  Fields run() {
    for (const Instruction& instruction : function_.instructions) starts_.insert(instruction.address);
    for (Instruction& instruction : function_.instructions) {
      for (Operand& operand : std::span(instruction.operands).first(instruction.operand_count)) {
        if (operand.rip_relative || (operand.is_immediate() && instruction.flow != Flow::kNext)) {
          consider_address(instruction, operand);
        } else if ((operand.is_immediate() || operand.is_memory()) && may_have_variables(instruction)) {
          consider_number(instruction, operand);
        }
      }
    }
    fields_.covers_changes = !changed_.empty() && covered_ == changed_;
    if (fields_.covers_changes) {
      for (const Constant& constant : constants_)
        add_variable(*constant.instruction, *constant.operand, constant.place, Hole::kConstant);
    }
    std::ranges::sort(fields_.all, {},
                      [](const Field& field) { return std::pair(field.instruction, field.place); });
    return std::move(fields_);
  }

 private:
  struct Constant {
    const Instruction* instruction;
    Operand* operand;
    uint64_t place;
  };

  uint64_t rename(Operand& operand) { return operand.value = static_cast<int64_t>(next_name_++); }

  void add_variable(const Instruction& instruction, Operand& operand, uint64_t place, Hole hole) {
    operand.is_variable = true;
    fields_.all.push_back({&instruction, place, hole, 0, rename(operand)});
  }

  void consider_address(const Instruction& instruction, Operand& operand) {
    const auto [place, size, is_relative] = encoding_of(instruction, operand, window_);
    if (!is_relative) return;
    const uint64_t address = operand.value;
    if (size < sizeof(uint32_t)) {
      fields_.short_targets.insert(address);
      return;
    }
    // A JIT points each call and jump out of a function elsewhere in its own time.
    const bool leaves = !operand.rip_relative && !starts_.contains(address);
    fields_.all.push_back({&instruction, place, Hole::kRelative,
                           static_cast<uint8_t>(instruction.next() - place - size),
                           leaves ? rename(operand) : address});
  }

  void consider_number(const Instruction& instruction, Operand& operand) {
    constexpr unsigned kShortestWithWord = 1 + sizeof(uint64_t);
    const auto change = changed_.lower_bound(instruction.address);
    const bool has_changed = change != changed_.end() && *change < instruction.next();
    const bool may_have_word =
        instruction.mnemonic == ZYDIS_MNEMONIC_MOV && instruction.length >= kShortestWithWord;
    if (!(has_changed || may_have_word) || (operand.is_memory() && instruction.address_size != 8)) return;
    const Encoding number = encoding_of(instruction, operand, window_);
    if (number.size == sizeof(uint64_t))
      return add_variable(instruction, operand, number.place, Hole::kAbsolute);
    const auto first = changed_.lower_bound(number.place);
    const auto last = changed_.lower_bound(number.place + number.size);
    if (number.size != sizeof(uint32_t) || first == last) return;
    constants_.push_back({&instruction, &operand, number.place});
    covered_.insert(first, last);
  }

  frontend::GuestFunction& function_;
  const abi::CodeWindow& window_;
  const std::set<uint64_t>& changed_;
  std::set<uint64_t> starts_;
  std::vector<Constant> constants_;  // that have changed
  std::set<uint64_t> covered_;       // their changed bytes
  uint64_t next_name_ = kFirstName;
  Fields fields_;
};

}  // namespace

Fields open_fields(frontend::GuestFunction& function, const abi::CodeWindow& window,
                   const std::set<uint64_t>& changed_bytes) {
  return Opener(function, window, changed_bytes).run();
}

std::set<uint64_t> changes_from(const abi::TemplateView& other, const abi::CodeWindow& window) {
  constexpr size_t kMostChanges = 512;
  std::set<uint64_t> changes;
  bool differs = false;
  const uint8_t* expected = other.fixed_bytes();
  for (const abi::Piece& piece : other.pieces()) {
    const uint64_t begin = window.entry + piece.offset;
    if (!window.holds(begin, piece.size()) || changes.size() > kMostChanges) return {};
    for (uint64_t address = begin; address < begin + piece.fixed_size; ++address) {
      if (*window.at(address) == *expected++) continue;
      changes.insert(address);
      differs = true;
    }
    if (piece.hole == Hole::kConstant) changes.insert(begin + piece.fixed_size);
  }
  return differs ? changes : std::set<uint64_t>();
}

}  // namespace transom::templates
