// Writes modules and their images into a cache, without its daemon.
#pragma once

#include <mutex>

#include "daemon/cache/record.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/scratch.h"
#include "daemon/modules/module_file.h"

namespace transom::ctl {

struct Translation {
  abi::Variant variant;
  std::vector<uint8_t> image;
};

// An image whose one record follows the recipe.
Translation translate_module(const modules::ModuleFile& file, const abi::ModuleId& module, abi::Variant variant,
                             const cache::Recipe& recipe);

class Installer {
 public:
  // For everyone who uses the cache.
  explicit Installer(service::Place place);
  // For a container image. In the system cache its code then serves only containers that have the same files,
  // and no user of the host can read it.
  Installer(service::Place place, const std::string& image_name);

  [[nodiscard]] const cache::Store& home() const { return home_; }
  // Where the module is, or will be put.
  [[nodiscard]] cache::Store store_for(const abi::ModuleId& module) const;

  [[nodiscard]] bool has(const abi::ModuleId& module) const {
    return posix::exists(store_for(module).source_path(module));
  }

  // Comes before install(). Root turns into the cache's owner, and takes `scratch` along.
  void take_ownership(const std::string& action, const Scratch* scratch = nullptr);
  // Safe to call from many threads.
  void install(const abi::ModuleId& module, std::span<const uint8_t> source, const std::string& origin,
               const std::vector<Translation>& translations);

 private:
  service::Place place_;
  cache::Cache cache_;
  cache::Store home_;
  std::mutex mutex_;  // for writing
};

}  // namespace transom::ctl
