// Another guest's mappings are in its loader's table, which lies where this loader's does in the same file.
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/cache/location.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/process_memory.h"
#include "loader/linux/proc_maps.h"
#include "loader/linux/published.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

namespace transom::os {
namespace {

using memory::Region;

void add(Mappings& mappings, const Region& region) {
  if (region.role != memory::Role::kImage) mappings.push_back({region.range, region.protection, region.role});
}

class OtherLoader {
 public:
  OtherLoader(int directory, std::string_view folder)
      : memory_(Descriptor::open(Path(folder, "mem").c_str(), O_RDONLY, directory)) {
    char name[sizeof(Path)];
    const long size = sys(SYS_readlinkat, directory, Path(folder, "exe").c_str(), name, sizeof name);
    for_each_host_mapping(directory, folder, [&](const MapsLine& line) {
      if (line.offset == 0 && line.name == std::string_view(name, std::max(size, 0L)))
        start_ = line.range.begin;
      return start_ == 0;
    });
  }

  // The process goes on meanwhile, so this fails if it has caught the table in the middle of a change.
  bool list(Mappings& mappings) const {
    mappings.resize(0);
    const std::string_view build = cache::build_name();
    char its_build[64];
    memory::RegionTable table;
    const auto* own_table = &code::process_memory.lock()->space.regions;
    if (!read(its_build, build.size(), counterpart(build.data())) ||
        build != std::string_view(its_build, build.size()) ||
        !read(&table, sizeof table, counterpart(own_table))) {
      return false;
    }
    memory::RegionTree::Node node = {};
    uint64_t above = 0;
    for (uint64_t next = to_address(table.highest_node()), limit = UINT64_MAX; next != 0;
         limit = node.region.range.begin) {
      if (!read(&node, sizeof node, next) || to_address(node.above) != above || node.region.range.empty() ||
          node.region.range.end > limit) {
        return false;
      }
      add(mappings, node.region);
      above = std::exchange(next, to_address(node.below));
    }
    std::ranges::reverse(mappings);
    return true;
  }

 private:
  uint64_t counterpart(const void* own) const { return start_ + (to_address(own) - to_address(__ehdr_start)); }
  bool read(void* to, size_t size, uint64_t address) const {
    return to_word(sys_retry(SYS_pread64, memory_.get(), to, size, address)) == size;
  }

  Descriptor memory_;
  uint64_t start_ = 0;
};

// For a reader that may not see the process's memory. The loader keeps to the upper half of the addresses, but
// for the images, which are shared.
void estimate(int directory, std::string_view folder, Mappings& mappings) {
  mappings.resize(0);
  for_each_host_mapping(directory, folder, [&](const MapsLine& line) {
    if (line.range.end <= std::bit_floor(host.stack) &&
        !(line.shared && line.protection == (PROT_READ | PROT_EXEC)))
      mappings.push_back({line.range, line.protection, memory::Role::kOrdinary});
    return true;
  });
}

}  // namespace

void list_own_mappings(Mappings& mappings) {
  const code::LockedMemory memory(code::process_memory);
  for (const Region& region : memory->space.regions.from(0)) add(mappings, region);
}

bool list_mappings_of(int directory, std::string_view folder, Mappings& mappings) {
  if (!published_entry(directory, folder)) return false;
  cache::with_own_descriptors(directory, [&] {
    constexpr int kTries = 8;
    const OtherLoader loader(directory, folder);
    for (int tries = 0; tries < kTries; ++tries) {
      if (loader.list(mappings)) return 0L;
    }
    estimate(directory, folder, mappings);
    return 0L;
  });
  return true;
}

}  // namespace transom::os
