#include "daemon/cache/history.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <set>

#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/elf/elf_file.h"
#include "daemon/posix/files.h"
#include "loader/abi/vdso.h"

namespace transom::cache {
namespace {

constexpr time_t kInUseFor = time_t{30} * 24 * 60 * 60;

template <typename T>
T read_at(elf::Bytes bytes, uint64_t offset) {
  return elf::read<T>(elf::slice(bytes, offset));
}

// What was asked for, and in a log the callees that came with it and may have run unannounced.
std::vector<uint64_t> addresses_in(elf::Bytes record) {
  const auto header = read_at<abi::RecordHeader>(record, 0);
  const auto unit = read_at<abi::UnitHeader>(record, sizeof header);
  const uint64_t wanted = (sizeof header + unit.size + abi::kUnitAlignment - 1) & -abi::kUnitAlignment;
  std::vector<uint64_t> addresses;
  elf::for_each<uint64_t>(elf::slice(record, wanted, header.wanted_count * sizeof(uint64_t)),
                          [&](uint64_t address) { addresses.push_back(address); });
  if (static_cast<RecordKind>(header.kind) != RecordKind::kDemanded || header.scope != abi::Scope::kFunctions)
    return addresses;
  elf::for_each<abi::Entry>(
      elf::slice(record, sizeof header + sizeof unit, unit.entry_count * sizeof(abi::Entry)),
      [&](const abi::Entry& entry) {
        if (!entry.inner()) addresses.push_back(unit.guest_base + entry.guest_offset);
      });
  return addresses;
}

// That of the same width.
const abi::ModuleId& todays_vdso(const std::string& old_source) {
  const posix::Descriptor file(open(old_source.c_str(), O_RDONLY | O_CLOEXEC));
  uint8_t width = 0;
  return abi::vdso_for(pread(file.get(), &width, 1, EI_CLASS) == 1 && width == ELFCLASS32).module;
}

}  // namespace

History history_in(std::span<const uint8_t> image) {
  History history;
  std::set<History::Demand> seen;
  elf::Bytes rest =
      elf::slice(image.first(std::min<size_t>(image.size(), read_at<abi::ImageHeader>(image, 0).size)),
                 sizeof(abi::ImageHeader));
  while (true) {
    const auto header = read_at<abi::RecordHeader>(rest, 0);
    if (header.size < sizeof header || header.size > rest.size() || header.scope > abi::Scope::kInstruction)
      return history;
    history.is_whole_module |= static_cast<RecordKind>(header.kind) == RecordKind::kWholeModule;
    for (const uint64_t address : addresses_in(rest.first(header.size))) {
      if (seen.insert({address, header.scope}).second) history.demands.push_back({address, header.scope});
    }
    rest = rest.subspan(header.size);
  }
}

Extent extent_of(const std::string& path) {
  const posix::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOATIME | O_NONBLOCK));
  std::array<uint8_t, sizeof(abi::ImageHeader) + sizeof(abi::RecordHeader)> start;
  if (std::cmp_not_equal(read(file.get(), start.data(), start.size()), start.size())) return Extent::kNothing;
  switch (static_cast<RecordKind>(read_at<abi::RecordHeader>(start, sizeof(abi::ImageHeader)).kind)) {
    case RecordKind::kWholeModule: return Extent::kWholeModule;
    case RecordKind::kWhatRan: return Extent::kWhatRan;
    default: return Extent::kLog;
  }
}

std::vector<OutdatedImage> list_outdated_images(const std::vector<Store>& stores) {
  std::vector<OutdatedImage> images;
  for (const Holding& holding : list_holdings(stores)) {
    const Store& store = holding.store;
    if (!holding.other_build || !posix::exists(store.source_path(holding.module))) continue;
    // Each release may have a vDSO of its own.
    const bool is_vdso = posix::read_link(store.origin_path(holding.module)) == kVdsoOrigin;
    const abi::ModuleId& module = is_vdso ? todays_vdso(store.source_path(holding.module)) : holding.module;
    for (const std::string& path : holding.paths) {
      const auto variant = variant_in(posix::last_component(path));
      struct stat status = {};
      if (!variant || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      if (status.st_atime < time(nullptr) - kInUseFor || extent_of(path) == Extent::kNothing) continue;
      if (extent_of(store.image_path(module, *variant)) <= Extent::kLog)
        images.push_back({store, module, *variant, path, status.st_atime});
    }
  }
  std::ranges::stable_sort(images, std::greater(), &OutdatedImage::last_use);
  return images;
}

}  // namespace transom::cache
