#include "daemon/templates/template_maker.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "daemon/templates/fields.h"
#include "daemon/translator/pipeline.h"

namespace transom::templates {
namespace {

using abi::AddressSource;
using frontend::AddressRange;
using Hole = abi::Piece::Hole;

template <typename T>
void append(std::vector<uint8_t>& out, std::span<const T> items) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(items.data());
  out.insert(out.end(), bytes, bytes + items.size_bytes());
}

class TrailerWriter {
 public:
  TrailerWriter(const abi::CodeWindow& window, const frontend::GuestFunction& function, const Fields& fields,
                const translator::Unit& unit)
      : window_(window),
        fields_(fields),
        instructions_left_(function.instructions),
        fields_left_(fields.all),
        unit_(unit),
        guest_base_(abi::UnitView(unit.bytes.data()).header().guest_base) {
    for (const abi::Extent& extent : unit.dependencies) {
      const uint64_t begin = guest_base_ + extent.offset;
      if (!extent.is_host()) reads_.push_back({begin, begin + extent.size()});
    }
  }

  std::vector<uint8_t> write() {
    for (const AddressRange& read : reads_) add_pieces(read);
    std::vector<abi::Relocation> relocations;
    for (const uint32_t offset : unit_.page_references) {
      uint64_t name = 0;
      std::memcpy(&name, &unit_.bytes.at(offset), sizeof name);
      relocations.push_back({offset, source_of(name)});
    }
    const abi::TemplateHeader header = {static_cast<int32_t>(guest_base_ - window_.entry),
                                        static_cast<uint32_t>(pieces_.size()),
                                        static_cast<uint32_t>(relocations.size())};
    std::vector<uint8_t> trailer;
    append(trailer, std::span(&header, 1));
    append<abi::Piece>(trailer, pieces_);
    append<abi::Relocation>(trailer, relocations);
    append<uint8_t>(trailer, fixed_bytes_);
    return trailer;
  }

 private:
  // Whether the translation may take the address for a part of the code itself.
  [[nodiscard]] bool is_own(uint64_t address) const {
    const auto reaches = [&](const AddressRange& read) { return address >= read.begin && address <= read.end; };
    return fields_.short_targets.contains(address) ||
           (window_.holds(address, 0) && std::ranges::any_of(reads_, reaches));
  }

  [[nodiscard]] AddressSource source_of(uint64_t name) const {
    if (is_own(name)) return AddressSource::from_entry(static_cast<int64_t>(name - window_.entry));
    const auto hole = first_holes_.find(name);
    if (hole == first_holes_.end()) throw std::logic_error("a template has an address of unknown origin");
    return AddressSource::hole(hole->second);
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

  void add_piece(uint64_t begin, const Field& field) {
    abi::Piece& piece = add_fixed(begin, field.place);
    first_holes_.try_emplace(field.name, pieces_.size() - 1);
    piece.hole = field.hole;
    piece.tail = field.tail;
    piece.equals = source_of(field.name);
  }

  // The function's instructions were read in their order, among other bytes. Each field is opened once, so a
  // byte that was read for anything else too stays fixed.
  void add_pieces(const AddressRange& read) {
    uint64_t done = read.begin;
    for (uint64_t next = read.begin; !instructions_left_.empty();) {
      const frontend::Instruction& instruction = instructions_left_.front();
      if (instruction.address < next || instruction.address >= read.end || instruction.next() > read.end) break;
      for (; !fields_left_.empty() && fields_left_.front().instruction == &instruction;
           fields_left_ = fields_left_.subspan(1)) {
        add_piece(std::exchange(done, fields_left_.front().end()), fields_left_.front());
      }
      next = instruction.next();
      instructions_left_ = instructions_left_.subspan(1);
    }
    if (done < read.end) add_fixed(done, read.end);
  }

  const abi::CodeWindow& window_;
  const Fields& fields_;
  std::span<const frontend::Instruction> instructions_left_;
  std::span<const Field> fields_left_;
  const translator::Unit& unit_;
  uint64_t guest_base_;
  std::vector<AddressRange> reads_;
  std::map<uint64_t, size_t> first_holes_;  // the piece that first has each name
  std::vector<abi::Piece> pieces_;
  std::vector<uint8_t> fixed_bytes_;
};

// No function starts with a call, which would misalign the stack. Stubs do, and keep data where it returns to.
bool starts_with_call(const abi::CodeWindow& window) { return *window.at(window.entry) == 0xe8; }

}  // namespace

Template make_template(const abi::CodeWindow& window, abi::Variant variant, abi::Scope scope,
                       const std::optional<abi::TemplateView>& nearest) {
  frontend::GuestCode code;
  code.executable = code.data = {{window.address, window.bytes}};
  code.position_independent = code.is_template = true;
  code.mode = variant.mode;
  translator::Pipeline pipeline(frontend::CodeReader(code), variant, scope, translator::Tier::kQuick);
  frontend::GuestFunction& function =
      pipeline.find({.entry = window.entry, .most_instructions = starts_with_call(window) ? 1 : SIZE_MAX});
  const Fields fields =
      open_fields(function, window, nearest ? changes_from(*nearest, window) : std::set<uint64_t>());
  pipeline.compile(true);
  Template result = {.unit = pipeline.finish(),
                     .trailer = {},
                     .is_reusable = !function.instructions.front().truncated,
                     .replaces_nearest = fields.covers_changes};
  result.trailer = TrailerWriter(window, function, fields, result.unit).write();
  result.unit.page_references.clear();
  return result;
}

}  // namespace transom::templates
