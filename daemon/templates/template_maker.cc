#include "daemon/templates/template_maker.h"

#include <algorithm>
#include <map>
#include <set>

#include "daemon/frontend/instruction.h"
#include "daemon/frontend/zydis_mode.h"

namespace transom::templates {
namespace {

using abi::AddressSource;
using frontend::AddressRange;
using Hole = abi::Piece::Hole;

// A part of an instruction that gives an address.
struct Field {
  uint64_t place;
  Hole hole;
  uint8_t tail;
  uint64_t address;
};

template <typename T>
void append(std::vector<uint8_t>& out, std::span<const T> items) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(items.data());
  out.insert(out.end(), bytes, bytes + items.size_bytes());
}

class Maker {
 public:
  Maker(const abi::CodeWindow& window, abi::Mode mode, Template& result)
      : window_(window), mode_(mode), result_(result) {}

  void run() {
    const abi::UnitHeader& unit = abi::UnitView(result_.unit.bytes.data()).header();
    for (const abi::Extent& extent : result_.unit.dependencies) {
      const uint64_t begin = unit.guest_base + extent.offset;
      if (!extent.is_host()) reads_.push_back({{begin, begin + extent.size()}, {}});
    }
    for (const uint32_t offset : result_.unit.page_references) relocated_.insert(address_at(offset));
    for (Read& read : reads_) find_fields(read);
    if (!add_pieces() || !add_relocations()) tie_to_this_place();

    const abi::TemplateHeader header = {only_at_, static_cast<int32_t>(unit.guest_base - window_.entry),
                                        static_cast<uint32_t>(pieces_.size()),
                                        static_cast<uint32_t>(relocations_.size()), 0};
    append(result_.trailer, std::span(&header, 1));
    append<abi::Piece>(result_.trailer, pieces_);
    append<abi::Relocation>(result_.trailer, relocations_);
    append<uint8_t>(result_.trailer, fixed_bytes_);
    result_.unit.page_references.clear();
  }

 private:
  // A run of whole instructions.
  struct Read {
    AddressRange range;
    std::vector<Field> fields;
  };

  // What the movz and the two movk there make.
  [[nodiscard]] uint64_t address_at(uint32_t offset) const {
    uint64_t address = 0;
    for (size_t part = 0; part < abi::kRelocatedBits / 16; ++part) {
      uint32_t word = 0;
      std::memcpy(&word, &result_.unit.bytes.at(offset + (sizeof word * part)), sizeof word);
      address |= uint64_t{word >> 5 & 0xffff} << (16 * part);
    }
    return address;
  }

  void find_fields(Read& read) {
    frontend::Instruction instruction;
    for (uint64_t address = read.range.begin; address < read.range.end; address = instruction.next()) {
      const auto bytes = window_.bytes.subspan(address - window_.address);
      frontend::decode(bytes, address, mode_, instruction);
      if (instruction.truncated && address == window_.entry) result_.is_reusable = false;
      if (instruction.mnemonic == ZYDIS_MNEMONIC_INVALID) return;
      for (const frontend::Operand& operand :
           std::span(instruction.operands).first(instruction.operand_count)) {
        const bool is_target = operand.is_immediate() && instruction.flow != frontend::Flow::kNext &&
                               instruction.flow != frontend::Flow::kReturn &&
                               instruction.flow != frontend::Flow::kStop;
        // A number that the translation has used in some other way must stay as it is.
        const bool is_absolute = operand.is_immediate() && !is_target && abi::seems_address(operand.value) &&
                                 relocated_.contains(operand.value);
        if (operand.rip_relative || is_target || is_absolute) add_field(read, instruction, operand, bytes);
      }
    }
  }

  void add_field(Read& read, const frontend::Instruction& instruction, const frontend::Operand& operand,
                 std::span<const uint8_t> bytes) {
    const ZydisDecoder decoder = frontend::zydis_decoder(mode_);
    ZydisDecodedInstruction decoded;
    ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &decoded);
    const unsigned offset = operand.rip_relative ? decoded.raw.disp.offset : decoded.raw.imm[0].offset;
    const unsigned size = (operand.rip_relative ? decoded.raw.disp.size : decoded.raw.imm[0].size) / 8;
    if (size < sizeof(uint32_t)) {
      short_targets_.insert(operand.value);
      return;
    }
    read.fields.push_back(
        {instruction.address + offset, size == sizeof(uint64_t) ? Hole::kAbsolute : Hole::kRelative,
         static_cast<uint8_t>(instruction.length - offset - size), static_cast<uint64_t>(operand.value)});
  }

  // Whether the translation may take the address for a part of the code itself.
  [[nodiscard]] bool is_own(uint64_t address) const {
    const auto reaches = [&](const Read& read) {
      return address >= read.range.begin && address <= read.range.end;
    };
    return short_targets_.contains(address) ||
           (window_.holds(address, 0) && std::ranges::any_of(reads_, reaches));
  }

  [[nodiscard]] std::optional<AddressSource> source_of(uint64_t address) const {
    if (is_own(address)) return AddressSource::from_entry(static_cast<int64_t>(address - window_.entry));
    const auto hole = first_holes_.find(address);
    return hole != first_holes_.end() ? std::optional(AddressSource::hole(hole->second)) : std::nullopt;
  }

  // The last of them may be given a hole.
  abi::Piece& add_fixed(uint64_t begin, uint64_t end) {
    append(fixed_bytes_, window_.bytes.subspan(begin - window_.address, end - begin));
    do {
      const auto size = static_cast<uint16_t>(std::min<uint64_t>(end - begin, UINT16_MAX));
      pieces_.push_back({static_cast<int32_t>(begin - window_.entry), size, Hole::kNone, 0, {}});
      begin += size;
    } while (begin < end);
    return pieces_.back();
  }

  bool add_pieces() {
    for (const Read& read : reads_) {
      uint64_t next = read.range.begin;
      for (const Field& field : read.fields) {
        if (field.address >> abi::kRelocatedBits != 0) return false;
        abi::Piece& piece = add_fixed(next, field.place);
        first_holes_.try_emplace(field.address, pieces_.size() - 1);
        piece.hole = field.hole;
        piece.tail = field.tail;
        piece.equals = source_of(field.address).value();
        next = window_.entry + piece.offset + piece.size();
      }
      if (next < read.range.end) add_fixed(next, read.range.end);
    }
    return true;
  }

  bool add_relocations() {
    return std::ranges::all_of(result_.unit.page_references, [&](uint32_t offset) {
      const std::optional<AddressSource> source = source_of(address_at(offset));
      if (source) relocations_.push_back({offset, *source});
      return source.has_value();
    });
  }

  // The unit has this place's addresses already.
  void tie_to_this_place() {
    only_at_ = window_.entry;
    pieces_.clear();
    relocations_.clear();
    fixed_bytes_.clear();
    for (const Read& read : reads_) add_fixed(read.range.begin, read.range.end);
  }

  const abi::CodeWindow& window_;
  abi::Mode mode_;
  Template& result_;
  std::vector<Read> reads_;
  std::set<uint64_t> relocated_;
  std::set<uint64_t> short_targets_;
  std::map<uint64_t, size_t> first_holes_;  // the piece that first has each address
  std::vector<abi::Piece> pieces_;
  std::vector<abi::Relocation> relocations_;
  std::vector<uint8_t> fixed_bytes_;
  uint64_t only_at_ = 0;
};

}  // namespace

Template make_template(const abi::CodeWindow& window, abi::Variant variant, abi::Scope scope) {
  frontend::GuestCode code;
  code.executable = code.data = {{window.address, window.bytes}};
  code.position_independent = code.is_template = true;
  code.mode = variant.mode;
  Template result = {
      translator::translate(code, {.variant = variant, .scope = scope, .wanted = {&window.entry, 1}}), {}};
  Maker(window, variant.mode, result).run();
  return result;
}

}  // namespace transom::templates
