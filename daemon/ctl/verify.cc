#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/modules/module_file.h"
#include "daemon/posix/files.h"

namespace transom::ctl {
namespace {

void verify_holding(const cache::Holding& holding) {
  const posix::Buffer source = read_source(holding.store, holding.module);
  const modules::ModuleFile file(source.bytes());
  const frontend::GuestCode code = file.guest_code();
  for (const cache::Holding::Image& entry : holding.images) {
    abi::ImageHeader rebuilt = cache::empty_image(holding.module, entry.variant, file.layout());
    const posix::Buffer stored =
        read_sound_image(holding.store.image_path(holding.module, entry.variant), rebuilt);
    const abi::ImageView image(stored.bytes().data());
    for (const uint32_t offset : cache::record_offsets(image)) {
      const cache::Recipe recipe = cache::recipe_of(image, offset);
      const std::vector<uint8_t> record = cache::make_record(
          rebuilt, file.layout().image_address(), recipe, cache::translate_record(code, image, offset, recipe));
      if (!std::ranges::equal(record, elf::slice(stored.bytes(), offset, record.size()))) {
        throw std::runtime_error(
            fmt::format("the {} image differs from a new translation", describe(entry.variant)));
      }
      cache::commit_record(rebuilt, record);
    }
  }
}

}  // namespace

int verify(bool json) {
  const service::Place place = service::Place::from_environment();
  const bool may_remove = become_owner(place);
  std::vector<cache::Holding> holdings = cache::list_holdings(cache::list_stores(place.root, place.system));
  std::erase_if(holdings, [](const cache::Holding& holding) { return holding.images.empty(); });
  std::atomic<size_t> good = 0;
  std::atomic<size_t> bad = 0;
  parallel_for(holdings.size(), std::max(1U, std::thread::hardware_concurrency()), [&](size_t index) {
    const cache::Holding& holding = holdings[index];
    try {
      verify_holding(holding);
      good += holding.images.size();
    } catch (const std::exception& error) {
      bad += holding.images.size();
      complain(describe_module(holding.store, holding.module) + ": " + error.what() +
               (may_remove ? "; removing it" : "; run this as root to remove it"));
      for (const std::string& path : holding.paths) unlink(path.c_str());
    }
  });
  if (json) {
    fmt::print("{{\"good\": {}, \"bad\": {}}}\n", good.load(), bad.load());
  } else {
    fmt::print("{} images match a new translation; {} do not.\n", good.load(), bad.load());
  }
  return bad == 0 ? 0 : 1;
}

}  // namespace transom::ctl
