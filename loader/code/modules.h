// The ELF files whose code is mapped as their images expect. Hold space.mutex, except where it says otherwise.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

#include "loader/code/mapped_image.h"
#include "loader/code/module_file.h"

namespace transom::code {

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
  Range span = {};  // of its code
  uint32_t segment_count = 0;
  uint32_t mapped_segments = 0;  // a bit for each

  bool named = false;        // the daemon knows it by `name`
  bool wants_image = false;  // worth another try to map it
  cache::ModuleName name = {};
  MappedImage* image = nullptr;
  std::span<const uint8_t> builtin = {};  // its bytes, if the loader carries them
  Segment segments[kMaxSegments] = {};

  [[nodiscard]] bool complete() const { return mapped_segments == (1U << segment_count) - 1; }
};

// The variant of all code in this process.
inline constinit abi::Variant variant = {};

// `range` has just been mapped from `offset` of a file with these headers: private, executable and not
// writable. Returns the module if that was the last of its code, or else null.
Module* notice_module(const ModuleFile& file, bool fixed, std::span<const Elf64_Phdr> headers, Range range,
                      uint64_t offset);

// The same, for a file that may be anything, and need not be known. `header` is where its first page may be
// mapped.
Module* notice_file(int fd, ModuleFile file, Range range, uint64_t offset, uint64_t header);

// Without the lock: finds the image of a module that was just noticed.
void attach_image(uint64_t serial, const ModuleFile& file, int fd);
// Without the lock: finds it again, for a module that wants_image.
void reattach_image(uint64_t serial);

// The complete module whose code holds this address.
Module* module_at(uint64_t guest_address);
Module* module_by_serial(uint64_t serial);

// The range no longer holds the file's bytes for sure. Calls lost(span) for each module that this ends.
void detach_modules(Range range, FunctionRef<void(Range)> lost);
// The guest wants these addresses, where images may lie.
void evict_images(Range range);
// They come back as they are needed.
void drop_all_images();
// Addresses were freed, perhaps those that an image lacked.
void retry_images_near(Range range);

}  // namespace transom::code
