#include "loader/linux/proc_maps.h"

#include <sys/mman.h>

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/linux/line_reader.h"
#include "loader/linux/maps_line.h"
#include "loader/linux/vsyscall.h"

namespace transom::os {
namespace {

constexpr size_t kNameColumn = 73;
constexpr size_t kNumberEnd = 24;
constexpr std::string_view kFlagsKey = "VmFlags:";
constexpr std::string_view kSpaces = "                                        ";

std::string_view padding(size_t from, size_t to) {
  return {kSpaces.data(), from < to ? std::min(kSpaces.size(), to - from) : 0};
}

// The lines that follow a mapping's first in smaps.
struct Details {
  struct Figure {
    Text<24> key;
    uint64_t value;
    bool is_size;

    [[nodiscard]] bool is_page_size() const { return key.view().ends_with("PageSize:"); }
    [[nodiscard]] bool is_amount() const { return is_size && !is_page_size(); }
  };

  std::array<Figure, 40> figures;
  size_t count = 0;
  Text<160> flags;  // but for the protection

  void take(std::string_view line) {
    if (line.starts_with(kFlagsKey)) {
      line.remove_prefix(kFlagsKey.size());
      while (line.starts_with(" rd") || line.starts_with(" wr") || line.starts_with(" ex"))
        line.remove_prefix(3);
      flags.append(line);
      return;
    }
    const std::string_view key(line.data(), line.find(':') + 1);
    const bool is_size = line.ends_with(" kB");
    line.remove_suffix(is_size ? 3 : 0);
    line.remove_prefix(line.rfind(' ') + 1);
    if (count < figures.size()) figures[count++] = {Text<24>(key), parse_decimal(line).value_or(0), is_size};
  }
};

// One of the guest's mappings, or a piece of it.
struct Entry {
  Range range;
  int protection = 0;
  bool shared = false;
  bool is_file = false;
  uint64_t offset = 0;
  Text<48> identity;
  Path name;
  Details details;

  [[nodiscard]] bool continues(const Entry& last) const {
    return range.begin == last.range.end && protection == last.protection && shared == last.shared &&
           identity.view() == last.identity.view() && name.view() == last.name.view() &&
           (!is_file || offset == last.offset + last.range.size());
  }
};

std::string_view name_for(memory::Role role, std::string_view host_name) {
  switch (role) {
    case memory::Role::kStack: return "[stack]";
    case memory::Role::kHeap: return "[heap]";
    case memory::Role::kBuiltin: return "[vdso]";
    default: return host_name;
  }
}

// Joins the pieces into which the loader's own protections have split a mapping.
class MapsWriter {
 public:
  MapsWriter(int out, const Mappings& mappings) : out_(out), left_(mappings.begin(), mappings.end()) {}

  void take(std::string_view text) {
    // The names of figures start with a capital, which no address does.
    if (!text.empty() && text[0] >= 'A' && text[0] <= 'Z') return details_.take(text);
    divide_host_mapping();
    line_.truncate(0);
    line_.append(text);
    details_.count = 0;
    details_.flags.truncate(0);
  }

  void finish() {
    divide_host_mapping();
    if (!current().range.empty()) {
      add({kVsyscallPage, false, 0, "", "0", "[vsyscall]"}, {kVsyscallPage, PROT_EXEC, memory::Role::kOrdinary},
          false);
    }
    write_entry();
    flush();
  }

 private:
  static constexpr size_t kBatch = 8 * kKiB;
  static constexpr size_t kLongestEntry = (2 * kKiB) + sizeof(Path);

  Entry& current() { return entries_[current_]; }

  void divide_host_mapping() {
    const auto host_line = parse_maps_line(line_.view());
    if (!host_line) return;
    while (!left_.empty() && left_[0].range.end <= host_line->range.begin) left_ = left_.subspan(1);
    for (const memory::Mapping& guest : left_) {
      if (guest.range.begin >= host_line->range.end) break;
      add(*host_line, guest, true);
    }
  }

  // The kernel does not say where in a mapping its pages lie, so each piece gets its share.
  void add(const MapsLine& whole, const memory::Mapping& guest, bool has_pages) {
    Entry& piece = entries_[1 - current_];
    piece.range = whole.range.intersection(guest.range);
    piece.protection = guest.protection;
    piece.shared = whole.shared;
    piece.is_file = guest.role == memory::Role::kOrdinary && whole.inode != "0";
    piece.offset = piece.is_file ? whole.offset + (piece.range.begin - whole.range.begin) : 0;
    piece.identity = piece.is_file ? Text<48>(whole.device, ' ', whole.inode) : Text<48>("00:00 0");
    piece.name.truncate(0);
    piece.name.append(name_for(guest.role, whole.name));
    const bool joins = piece.continues(current());
    Details& details = joins ? current().details : piece.details;
    if (!joins) {
      details.count = details_.count;
      details.flags = has_pages ? details_.flags : Text<160>(' ');
    }
    for (size_t i = 0; i < details_.count; ++i) {
      Details::Figure figure = details_.figures[i];
      if (figure.is_amount()) figure.value = has_pages ? share_of(figure.value, piece.range, whole.range) : 0;
      if (figure.is_page_size() && figure.value * kKiB == host.page_size) figure.value = kGuestPageSize / kKiB;
      if (!joins) details.figures[i] = figure;
      if (joins && figure.is_amount()) details.figures[i].value += figure.value;
    }
    if (joins) {
      current().range.end = piece.range.end;
    } else {
      write_entry();
      current_ = 1 - current_;
    }
  }

  // In whole pages, and so that the shares add up.
  static uint64_t share_of(uint64_t kibibytes, Range piece, Range whole) {
    const auto up_to = [&](uint64_t address) {
      if (address == whole.end) return kibibytes;
      constexpr unsigned kFractionBits = 20;
      const uint64_t fraction =
          ((address - whole.begin) / kGuestPageSize << kFractionBits) / (whole.size() / kGuestPageSize);
      return std::min(kibibytes, align_up(kibibytes * fraction >> kFractionBits, kGuestPageSize / kKiB));
    };
    return up_to(piece.end) - up_to(piece.begin);
  }

  void write_entry() {
    const Entry& entry = current();
    if (entry.range.empty()) return;
    if (text_.size() >= kBatch) flush();
    const auto has = [&](int access) { return (entry.protection & access) != 0; };
    const size_t start = text_.size();
    text_.append(Hex{entry.range.begin, 8}, '-', Hex{entry.range.end, 8}, ' ', has(PROT_READ) ? 'r' : '-',
                 has(PROT_WRITE) ? 'w' : '-', has(PROT_EXEC) ? 'x' : '-', entry.shared ? "s " : "p ",
                 Hex{entry.offset, 8}, ' ', entry.identity, ' ');
    if (!entry.name.empty()) text_.append(padding(text_.size() - start, kNameColumn), entry.name);
    text_.append('\n');
    if (entry.details.count == 0) return;
    for (const Details::Figure& figure : std::span(entry.details.figures.data(), entry.details.count)) {
      const Text<24> number(figure.key.view() == "Size:" ? entry.range.size() / kKiB : figure.value);
      text_.append(figure.key, ' ', padding(figure.key.size() + 1 + number.size(), kNumberEnd), number,
                   figure.is_size ? " kB\n" : "\n");
    }
    text_.append(kFlagsKey, has(PROT_READ) ? " rd" : "", has(PROT_WRITE) ? " wr" : "",
                 has(PROT_EXEC) ? " ex" : "", entry.details.flags, '\n');
  }

  void flush() {
    write_all(out_, text_.view());
    text_.truncate(0);
  }

  int out_;
  std::span<const memory::Mapping> left_;
  // The host's latest mapping.
  Text<128 + sizeof(Path)> line_;
  Details details_;
  // The one that may yet grow, and the next.
  Entry entries_[2];
  size_t current_ = 0;
  Text<kBatch + kLongestEntry> text_;
};

}  // namespace

void write_maps(int out, int original, const Mappings& mappings) {
  MapsWriter writer(out, mappings);
  LineReader lines(original);
  while (const auto text = lines.next()) writer.take(*text);
  writer.finish();
}

}  // namespace transom::os
