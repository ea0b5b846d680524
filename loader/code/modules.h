// The ELF and PE files whose code is mapped as their images expect.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

#include "loader/code/doubts.h"
#include "loader/code/mapped_image.h"
#include "loader/code/module_file.h"
#include "loader/code/perf_map.h"

namespace transom::code {

// A module is PARTIAL until all its code segments are mapped, and then COMPLETE. A complete one is unknown to
// the daemon, and runs as generated code; or named, and gets private translations; or named and has an image.
// A PE module is complete from the moment that its headers are in place, with all its code doubted.
struct Module {
  static constexpr unsigned kMaxSegments = 8;

  struct Segment {
    Range range;  // in the process
    uint64_t offset;
  };

  uint64_t serial = 0;  // by which it is found again after the lock was dropped
  ModuleFile file;
  uint64_t bias = 0;
  bool fixed = false;  // ET_EXEC
  abi::Layout layout = {};
  abi::Mode mode = abi::Mode::k64;  // in any other, its code runs as generated code
  Range span = {};                  // of its code, and of a PE module's headers
  uint32_t segment_count = 0;
  uint32_t mapped_segments = 0;  // a bit for each

  bool named = false;        // the daemon knows it by `name`
  bool wants_image = false;  // worth another try to map it
  cache::ModuleName name = {};
  MappedImage* image = nullptr;
  std::span<const uint8_t> builtin = {};  // its bytes, if the loader carries them
  Segment segments[kMaxSegments] = {};
  Doubts doubts = {};

  [[nodiscard]] bool complete() const { return mapped_segments == (1U << segment_count) - 1; }
  [[nodiscard]] bool is_pe() const { return layout.table_pages != 0; }
  [[nodiscard]] bool image_goes_anywhere() const { return fixed || is_pe(); }
  [[nodiscard]] std::span<const Segment> code() const { return {segments, segment_count}; }
};

// The variant of all code in this process, but for its mode. It changes only while there is one thread, so it
// needs no lock.
inline constinit abi::Variant variant = {};

class Modules {
 public:
  constexpr Modules(Images& images, const PerfMap& perf_map) : images_(images), perf_map_(perf_map) {}

  // `range` has just been mapped from `offset` of a file with these headers: private, executable and not
  // writable. Returns the module if that was the last of its code, or else null.
  Module* notice(const ModuleFile& file, bool fixed, std::span<const Elf64_Phdr> headers, Range range,
                 uint64_t offset, abi::Mode mode = abi::Mode::k64);
  // The same, for a file that may be anything, and need not be known. `header` is where its first page may be
  // mapped.
  Module* notice_file(int fd, ModuleFile file, Range range, uint64_t offset, uint64_t header);

  // The start of this file has just been put at `address`. Returns the module if it is a PE file's, and the
  // guest has reserved room for the rest.
  Module* notice_pe(const memory::Space& space, int fd, uint64_t address);

  // Gives the module its image, unless it has gone meanwhile. False if that is another module's.
  bool use_image(uint64_t serial, const cache::OpenImage& file);

  // As MappedImage::find, but never code that depends on doubted bytes.
  uint64_t find(const Module& module, uint64_t guest_address, abi::Scope scope) {
    const uint64_t found = module.image != nullptr ? module.image->find(guest_address, scope) : 0;
    return found == 0 || module.doubts.bytes().empty() || may_run(module, found) ? found : 0;
  }

  // The complete module whose code holds this address, unless the doubts about it are overwhelming.
  [[nodiscard]] Module* at(uint64_t guest_address) const;
  [[nodiscard]] Module* by_serial(uint64_t serial) const;
  [[nodiscard]] std::span<Module* const> all() const { return {modules_.begin(), modules_.size()}; }

  // These two call changed(span) for each module that they concern. The range's bytes are about to go, or have
  // changed:
  void lose(Range range, FunctionRef<void(Range)> changed);
  // It is about to become writable, or not executable:
  void suspect(Range range, FunctionRef<void(Range)> changed);
  // Its protection has just changed.
  void review(const memory::Space& space, Range range);
  // The guest wants these addresses, where images may lie.
  void evict_images(Range range);
  // They come back as they are needed.
  void drop_all_images();
  // Addresses were freed, perhaps those that an image lacked.
  void retry_images_near(Range range);

 private:
  [[nodiscard]] Module** first_ending_above(uint64_t address) const;
  void drop_image(Module& module);
  bool may_run(const Module& module, uint64_t entry);
  bool notice_pe_code(const ModuleFile& file, Range range, uint64_t offset);
  void doubt(Range range, bool lost, FunctionRef<void(Range)> changed);
  void act_on_doubts(Module& module);

  Images& images_;
  const PerfMap& perf_map_;
  Array<Module*> modules_;  // their spans ascend, and are disjoint
  // What at() last looked at. A launch asks for one module's functions by the dozen.
  mutable Module* recent_ = nullptr;
  uint64_t last_serial_ = 0;
};

}  // namespace transom::code
