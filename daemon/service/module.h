// One module in one store, as the daemon works on it: its bytes, their analysis, and an image for each variant.
//
// Safe to call from many threads. Demands on one image are served one at a time, so that a function is
// translated once however many guests want it. A compilation holds that lock only to start and to publish.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "daemon/cache/cache.h"
#include "daemon/cache/client_file.h"
#include "daemon/cache/image_file.h"
#include "daemon/cache/record.h"
#include "daemon/modules/module_file.h"
#include "daemon/service/background.h"
#include "daemon/service/messages.h"

namespace transom::service {

struct UnknownModule : std::runtime_error {
  UnknownModule() : std::runtime_error("the cache no longer has this module") {}
};

class Module {
 public:
  enum class Compiled : uint8_t { kAlready, kNow, kStopped };

  Module(cache::Cache& cache, cache::Store store, const abi::ModuleId& id, Counters& counters)
      : cache_(cache), store_(std::move(store)), id_(id), counters_(counters) {}

  [[nodiscard]] const cache::Store& store() const { return store_; }
  [[nodiscard]] const abi::ModuleId& id() const { return id_; }
  [[nodiscard]] size_t memory() const { return memory_; }

  // Takes the bytes, unless it has them. Without that it reads the store's copy, or throws UnknownModule.
  void provide(cache::Snapshot& snapshot);

  posix::Descriptor open_image(abi::Variant variant);
  // kInImage or kUnit.
  Response translate(const abi::Request& request);
  // Adds to the log what a demand would, unless the address is outside the code.
  void anticipate(abi::Variant variant, uint64_t address, abi::Scope scope);
  // Keeps, for the next compilation, the addresses of guest instructions whose accesses have been misaligned.
  void note_misaligned(abi::Variant variant, std::vector<uint64_t> sites);
  // Replaces the log by a main record. Of a huge module that holds only what ran, unless `whole`.
  Compiled compile(abi::Variant variant, bool whole, const ShouldStop& should_stop);

 private:
  struct Source {
    posix::Buffer copy;
    modules::ModuleFile file;
    std::string origin;
  };

  struct Slot {
    std::mutex mutex;  // for image
    std::unique_ptr<cache::ImageFile> image;
  };

  Slot& slot_of(abi::Variant variant);
  const Source& source();
  const frontend::GuestCode& code();
  void store_source();
  abi::ImageHeader empty_image(abi::Variant variant);
  // These need the slot's lock.
  cache::ImageFile& current_image(abi::Variant variant);
  void append(cache::ImageFile& image, const cache::Recipe& recipe, translator::Unit unit);
  void append_demand(cache::ImageFile& image, uint64_t address, abi::Scope scope);
  // Those that the image lacks, of sites as a recipe has them.
  void append_misaligned(cache::ImageFile& image, std::span<const uint64_t> sites);
  void publish(abi::Variant variant, const cache::Recipe& recipe, translator::Unit unit);

  cache::Cache& cache_;
  const cache::Store store_;
  const abi::ModuleId id_;
  Counters& counters_;

  std::mutex source_mutex_;  // for the next two, which never change once they are set
  std::optional<Source> source_;
  std::optional<frontend::GuestCode> code_;
  std::atomic<size_t> memory_ = 0;
  std::array<Slot, abi::kOrderingLetters.size() * (static_cast<size_t>(abi::kLastLevel) + 1)> slots_;
};

}  // namespace transom::service
