#include "loader/linux/coredump/segments.h"

#include <elf.h>
#include <sys/mman.h>

#include <charconv>

#include "loader/base/descriptor.h"
#include "loader/linux/line_reader.h"
#include "loader/linux/maps_line.h"
#include "loader/memory/memory.h"

namespace transom::os::coredump {
namespace {

// Bits of coredump_filter.
constexpr uint32_t kAnonymousPrivate = 1 << 0;
constexpr uint32_t kAnonymousShared = 1 << 1;
constexpr uint32_t kMappedPrivate = 1 << 2;
constexpr uint32_t kMappedShared = 1 << 3;
constexpr uint32_t kElfHeaders = 1 << 4;
constexpr uint32_t kHugePrivate = 1 << 5;
constexpr uint32_t kHugeShared = 1 << 6;

// An entry of /proc/self/smaps.
struct HostMapping {
  Range range;
  bool shared = false;
  const char* file = nullptr;
  uint64_t offset = 0;
  bool is_unlinked = false;
  bool is_written = false;  // it has pages of its own
  bool is_huge = false;
  bool is_excluded = false;
};

uint32_t read_filter() {
  uint32_t filter = kAnonymousPrivate | kAnonymousShared | kElfHeaders | kHugePrivate;
  const Descriptor file = Descriptor::open("/proc/self/coredump_filter");
  LineReader lines(file.get());
  if (const auto line = lines.next()) std::from_chars(line->begin(), line->end(), filter, 16);
  return filter;
}

// With no fault, which the thread that dumps could not handle.
bool starts_elf_file(const char* path) {
  char magic[SELFMAG] = {};
  sys_retry(SYS_read, Descriptor::open(path, O_RDONLY | O_NONBLOCK).get(), magic, sizeof magic);
  return std::string_view(magic, sizeof magic) == ELFMAG;
}

// The kernel's vma_dump_size.
uint64_t dumped_size(const HostMapping& host, const memory::Mapping& guest, Range range, uint32_t filter) {
  const auto all_if = [&](uint32_t bit) { return (filter & bit) != 0 ? range.size() : 0; };
  if (guest.role == memory::Role::kBuiltin) return range.size();
  if (host.is_excluded) return 0;
  if (host.is_huge) return all_if(host.shared ? kHugeShared : kHugePrivate);
  if (host.shared) return all_if(host.is_unlinked ? kAnonymousShared : kMappedShared);
  if (host.is_written && (filter & kAnonymousPrivate) != 0) return range.size();
  if (host.file == nullptr) return 0;
  if ((filter & kMappedPrivate) != 0) return range.size();
  const bool has_header = (filter & kElfHeaders) != 0 && host.offset == 0 && range.begin == host.range.begin &&
                          guest.protection != PROT_NONE && starts_elf_file(host.file);
  return has_header ? kGuestPageSize : 0;
}

void add_segments(Array<Segment>& segments, const HostMapping& host, uint32_t filter) {
  for (auto guest = memory::next_mapping(host.range.begin);
       !guest.range.empty() && guest.range.overlaps(host.range);
       guest = memory::next_mapping(guest.range.end)) {
    const Range range = guest.range.intersection(host.range);
    segments.push_back({range, dumped_size(host, guest, range, filter), guest.protection,
                        host.file == nullptr && !host.shared, host.file,
                        host.offset + (range.begin - host.range.begin)});
  }
}

void read_detail(std::string_view line, HostMapping& host) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (line.starts_with("Anonymous:") || line.starts_with("Swap:")) host.is_written |= !has(" 0 kB");
  if (!line.starts_with("VmFlags:")) return;
  host.is_huge = has(" ht ");
  host.is_excluded = has(" dd ") || has(" io ");
}

}  // namespace

Array<Segment> find_segments() {
  const uint32_t filter = read_filter();
  Array<Segment> segments;
  const Descriptor details = Descriptor::open("/proc/self/smaps");
  // With no /proc, nothing tells a file's pages from others.
  HostMapping host = {.range = {0, details.valid() ? 0 : kGuestAddressLimit}, .is_written = true};
  LineReader lines(details.get());
  while (const std::optional<std::string_view> text = lines.next()) {
    const std::optional<MapsLine> line = parse_maps_line(*text);
    if (!line) {
      read_detail(*text, host);
      continue;
    }
    add_segments(segments, host, filter);
    host = {line->range, line->shared, line->inode != "0" ? duplicate(line->name) : nullptr, line->offset,
            line->name.ends_with(" (deleted)")};
  }
  add_segments(segments, host, filter);
  return segments;
}

}  // namespace transom::os::coredump
