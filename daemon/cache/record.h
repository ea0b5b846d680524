// The records of an image (loader/abi/image.h), as bytes: making, reading and checking them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "daemon/translator/translator.h"
#include "loader/abi/image.h"

namespace transom::cache {

enum class RecordKind : uint8_t {
  kDemanded,     // in the log
  kWhatRan,      // a main record with only the functions that were in a log
  kWholeModule,  // a main record with all that can be found
};

// Most of a module with more code than this never runs.
inline constexpr uint64_t kHugeCodeSize = 8 << 20;

// In a recipe, the addresses that have this bit come last, ascending. They are not to be translated, but name
// SITES: guest instructions whose accesses have been misaligned. Those of a main record hold for it and for all
// later records, and any others wait for a compilation.
inline constexpr uint64_t kMisalignedSite = uint64_t{1} << 63;

// What a record was made from. With the module and the records before it, that decides its bytes.
struct Recipe {
  RecordKind kind = RecordKind::kDemanded;
  abi::Scope scope = abi::Scope::kFunctions;
  std::vector<uint64_t> wanted = {};
};

// The room depends on the size of the module's code alone: abi::Layout::image_room().
struct ImageTooLarge : std::runtime_error {
  explicit ImageTooLarge(uint32_t room)
      : std::runtime_error("its translation exceeds the " + std::to_string(room >> 20) +
                           " MiB that this module's image may take") {}
};

// The header of an image with no records.
abi::ImageHeader empty_image(const abi::ModuleId& module, abi::Variant variant, const abi::Layout& layout);

// Whether a recipe may want the address.
bool has_code_at(const frontend::GuestCode& code, uint64_t address);

// Follows a recipe for the record at `offset` in `image`, of which only the records below that are read.
translator::Unit translate_record(const frontend::GuestCode& code, abi::ImageView image, uint32_t offset,
                                  const Recipe& recipe, std::function<bool()> should_stop = nullptr);

// The record that would come next in `image`, which lies at `image_address` from its module's bias.
std::vector<uint8_t> make_record(const abi::ImageHeader& image, int64_t image_address, const Recipe& recipe,
                                 translator::Unit unit);

// The same for a template, in a file of them (loader/abi/code_template.h).
std::vector<uint8_t> make_template_record(const abi::ImageHeader& image, abi::Scope scope,
                                          const translator::Unit& unit, uint32_t key,
                                          std::span<const uint8_t> trailer);

// Shows loaders a record that has been written at image.size.
void commit_record(abi::ImageHeader& image, std::span<const uint8_t> record);

std::vector<uint32_t> record_offsets(abi::ImageView image);
Recipe recipe_of(abi::ImageView image, uint32_t record);
// The sites of every record, ascending and with their bit.
std::vector<uint64_t> all_misaligned_sites(abi::ImageView image);
// Those of the main record, if it lies below `limit`.
std::vector<uint64_t> compiled_misaligned_sites(abi::ImageView image, uint32_t limit = UINT32_MAX);

// Whether `bytes`, whatever they are, hold an undamaged image that began as `empty`.
bool is_sound_image(std::span<const uint8_t> bytes, const abi::ImageHeader& empty);

}  // namespace transom::cache
