#include "loader/linux/proc_contents.h"

#include <sys/mman.h>
#include <unistd.h>

#include "loader/abi/guest_processor.h"
#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/helpers/time_stamp.h"
#include "loader/linux/line_reader.h"
#include "loader/linux/maps_line.h"
#include "loader/memory/memory.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr size_t kNameColumn = 73;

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
  explicit MapsWriter(int out) : out_(out) {}

  void add(const MapsLine& host, const memory::Mapping& guest) {
    const bool ordinary = guest.role == memory::Role::kOrdinary;
    const bool file = ordinary && host.inode != "0";
    const Range range = host.range.intersection(guest.range);
    const uint64_t offset = file ? host.offset + (range.begin - host.range.begin) : 0;
    const auto letter = [&](int bit, char set) { return (guest.protection & bit) != 0 ? set : '-'; };
    const Text<8> access(letter(PROT_READ, 'r'), letter(PROT_WRITE, 'w'), letter(PROT_EXEC, 'x'),
                         host.shared ? 's' : 'p');
    const Text<48> identity(file ? host.device : "00:00", ' ', file ? host.inode : "0");
    const std::string_view name = name_for(guest.role, host.name);
    if (range.begin == range_.end && access.view() == access_.view() && identity.view() == identity_.view() &&
        name == name_.view() && (!file || offset == offset_ + range_.size())) {
      range_.end = range.end;
      return;
    }
    end_line();
    range_ = range;
    offset_ = offset;
    access_ = access;
    identity_ = identity;
    name_.truncate(0);
    name_.append(name);
  }

  void finish() {
    end_line();
    flush();
  }

 private:
  static constexpr size_t kBatch = 8 * kKiB;
  static constexpr size_t kLongestLine = 128 + sizeof(Path);

  void end_line() {
    if (range_.empty()) return;
    if (text_.size() >= kBatch) flush();
    const size_t start = text_.size();
    text_.append(Hex{range_.begin, 8}, '-', Hex{range_.end, 8}, ' ', access_, ' ', Hex{offset_, 8}, ' ',
                 identity_, ' ');
    constexpr std::string_view kSpaces = "                                        ";
    if (const size_t column = text_.size() - start; !name_.empty() && column < kNameColumn) {
      text_.append(std::string_view(kSpaces.data(), std::min(kSpaces.size(), kNameColumn - column)));
    }
    text_.append(name_, '\n');
  }

  void flush() {
    write_all(out_, text_.view());
    text_.truncate(0);
  }

  int out_;
  Text<kBatch + kLongestLine> text_;
  Range range_;
  uint64_t offset_ = 0;
  Text<8> access_;
  Text<48> identity_;
  Path name_;
};

void write_processor(int out, std::string_view number, unsigned count) {
  const uint64_t megahertz = helpers::time_stamp_hertz() / 1'000'000;
  Text<2048> text("processor\t: ", number, "\nvendor_id\t: ", abi::kProcessorVendor,
                  "\ncpu family\t: ", abi::kProcessorFamily, "\nmodel\t\t: ", abi::kProcessorModel,
                  "\nmodel name\t: ", abi::kProcessorName, "\nstepping\t: ", abi::kProcessorStepping,
                  "\ncpu MHz\t\t: ", megahertz, ".000\ncache size\t: ", abi::kLevel2CacheKib,
                  " KB\nphysical id\t: 0\nsiblings\t: ", count, "\ncore id\t\t: ", number,
                  "\ncpu cores\t: ", count, "\napicid\t\t: ", number,
                  "\nfpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: ", abi::cpuid(0, 0).eax,
                  "\nwp\t\t: yes\nflags\t\t:");
  for (const abi::ProcessorFeature& feature : abi::kProcessorFeatures) {
    if (feature.name[0] != '\0') text.append(' ', feature.name);
  }
  text.append("\nbugs\t\t:\nbogomips\t: ", 2 * megahertz, ".00\nclflush size\t: ", abi::kCacheLineSize,
              "\ncache_alignment\t: ", abi::kCacheLineSize, "\naddress sizes\t: ", abi::kPhysicalAddressBits,
              " bits physical, ", abi::kVirtualAddressBits, " bits virtual\npower management:\n\n");
  write_all(out, text.view());
}

template <typename Visit>
void for_each_processor(int cpuinfo, Visit visit) {
  constexpr std::string_view kKey = "processor\t: ";
  sys(SYS_lseek, cpuinfo, 0, SEEK_SET);
  LineReader lines(cpuinfo);
  while (auto line = lines.next()) {
    if (!line->starts_with(kKey)) continue;
    line->remove_prefix(kKey.size());
    visit(*line);
  }
}

}  // namespace

std::string_view command_line() {
  Range text = runtime::process.arguments;
  // A program that has written its title over the last NUL gets that one string, running on into the
  // environment.
  if (!text.empty() && read_guest<char>(text.end - 1).value_or(0) != 0) {
    const Range environment = runtime::process.environment;
    const uint64_t limit =
        std::min(environment.begin == text.end ? environment.end : text.end, text.begin + kGuestPageSize);
    text.end = text.begin;
    while (text.end < limit && read_guest<char>(text.end++).value_or(0) != 0) {
    }
  }
  return {to_pointer<char>(text.begin), text.size()};
}

void write_auxv(int out) {
  const auto auxv = runtime::process.auxv;
  write_all(out, {reinterpret_cast<const char*>(auxv.data()), auxv.size_bytes()});
}

void write_maps(int out, int original) {
  MapsWriter writer(out);
  LineReader lines(original);
  while (const auto text = lines.next()) {
    const auto host = parse_maps_line(*text);
    if (!host) continue;
    for (auto guest = memory::next_mapping(host->range.begin);
         !guest.range.empty() && guest.range.overlaps(host->range);
         guest = memory::next_mapping(guest.range.end)) {
      writer.add(*host, guest);
    }
  }
  writer.finish();
}

void write_cpuinfo(int out, int original) {
  unsigned count = 0;
  for_each_processor(original, [&](std::string_view) { ++count; });
  for_each_processor(original, [&](std::string_view number) { write_processor(out, number, count); });
}

}  // namespace transom::os
