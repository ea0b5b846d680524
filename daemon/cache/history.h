// What guests have needed of a module, as an image records it. The image may be another build's, or damaged, so
// this is only ever a hint: it decides what is translated, and never what it is translated to.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/cache/store.h"
#include "loader/abi/image.h"

namespace transom::cache {

struct History {
  struct Demand {
    uint64_t address;
    abi::Scope scope;

    friend auto operator<=>(const Demand&, const Demand&) = default;
  };

  bool is_whole_module = false;
  std::vector<Demand> demands;  // each once, in the order in which they came
};

// As much as can be read, whatever the bytes are.
History history_in(std::span<const uint8_t> image);

enum class Extent : uint8_t { kNothing, kLog, kWhatRan, kWholeModule };

// How much the image at `path` holds. Looking leaves its access time alone.
Extent extent_of(const std::string& path);

// Another build's image, which this build has yet to make from the store's copy of the module.
struct OutdatedImage {
  Store store;
  abi::ModuleId module;
  abi::Variant variant;
  std::string path;
  time_t last_use;
};

// Those used in the last 30 days, the most recent first.
std::vector<OutdatedImage> list_outdated_images(const std::vector<Store>& stores);

}  // namespace transom::cache
