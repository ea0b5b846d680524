#include "daemon/cache/record.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <iterator>

#include "daemon/cache/build.h"
#include "daemon/cache/digest.h"
#include "daemon/posix/files.h"

namespace transom::cache {
namespace {

using abi::ImageHeader;
using abi::Link;
using abi::RecordHeader;
using abi::RecordParts;

// A round trip to the daemon costs about as much time as translating this many instructions.
constexpr uint32_t kCalleeBudget = 64;

// The fields that never change.
std::span<const uint8_t> identity(const ImageHeader& image) {
  return posix::bytes_of(image).first(offsetof(ImageHeader, published_size));
}

// It covers the image and the offset too: a record is right only in the place for which it was made.
decltype(RecordHeader::digest) digest_of(const ImageHeader& image, uint32_t offset,
                                         std::span<const uint8_t> record) {
  decltype(RecordHeader::digest) digest;
  const Digest full = sha256({identity(image), posix::bytes_of(offset), record.subspan(sizeof digest)});
  std::copy_n(full.begin(), digest.size(), digest.begin());
  return digest;
}

bool is_main(const RecordHeader& record) {
  return static_cast<RecordKind>(record.kind) != RecordKind::kDemanded;
}

std::span<const uint64_t> misaligned_sites_in(const Recipe& recipe) {
  const auto is_wanted = [](uint64_t address) { return address < kMisalignedSite; };
  return {std::ranges::partition_point(recipe.wanted, is_wanted), recipe.wanted.end()};
}

void add_misaligned_sites(const Recipe& recipe, std::vector<uint64_t>& sites) {
  std::ranges::copy(misaligned_sites_in(recipe), std::back_inserter(sites));
}

void release(uint32_t& word, uint64_t value) { std::atomic_ref(word).store(value, std::memory_order_release); }

std::vector<uint8_t> assemble(const ImageHeader& image, const Recipe& recipe, std::span<const uint8_t> unit,
                              std::span<const uint32_t> link_addresses, std::span<const std::byte> trailer) {
  const uint32_t offset = image.size;
  RecordHeader header = {};
  header.scope = recipe.scope;
  header.kind = static_cast<uint8_t>(recipe.kind);
  header.wanted_count = recipe.wanted.size();
  header.link_count = link_addresses.size();
  const RecordParts parts(header, unit.size());
  header.size = RecordParts::align(parts.trailer + trailer.size());

  std::vector<uint8_t> record(header.size);
  std::memcpy(record.data(), &header, sizeof header);
  std::ranges::copy(unit, record.data() + sizeof header);
  std::ranges::copy(recipe.wanted, reinterpret_cast<uint64_t*>(record.data() + parts.wanted));
  std::ranges::copy(trailer, reinterpret_cast<std::byte*>(record.data() + parts.trailer));
  auto newest = image.buckets;
  uint32_t place = parts.links;
  for (const uint32_t address : link_addresses) {
    const Link link = {.address = address,
                       .record = offset,
                       .next = std::exchange(newest[abi::bucket_of(address)], offset + place)};
    std::memcpy(record.data() + std::exchange(place, place + sizeof link), &link, sizeof link);
  }
  std::ranges::copy(digest_of(image, offset, record), record.begin());
  return record;
}

}  // namespace

ImageHeader empty_image(const abi::ModuleId& module, abi::Variant variant, const abi::Layout& layout) {
  ImageHeader image = {};
  image.magic = abi::kImageMagic;
  image.build = build_id();
  image.module = module;
  image.variant = variant;
  image.room = layout.image_room();
  image.signature = layout.signature;
  image.published_size = image.size = sizeof image;
  return image;
}

bool has_code_at(const frontend::GuestCode& code, uint64_t address) {
  return std::ranges::any_of(code.executable, [&](const frontend::Segment& segment) {
    return address - segment.address < segment.bytes.size();
  });
}

translator::Unit translate_record(const frontend::GuestCode& code, abi::ImageView image, uint32_t offset,
                                  const Recipe& recipe, std::function<bool()> should_stop) {
  std::vector<uint64_t> misaligned = compiled_misaligned_sites(image, offset);
  if (recipe.kind != RecordKind::kDemanded) add_misaligned_sites(recipe, misaligned);
  for (uint64_t& site : misaligned) site &= ~kMisalignedSite;
  const size_t wanted_count = recipe.wanted.size() - misaligned_sites_in(recipe).size();
  translator::Request request = {
      .variant = image.header().variant,
      .scope = recipe.scope,
      .tier = recipe.kind == RecordKind::kDemanded ? translator::Tier::kQuick : translator::Tier::kThorough,
      .wanted = {recipe.wanted.data(), wanted_count},
      .whole_module = recipe.kind == RecordKind::kWholeModule,
      .misaligned_sites = misaligned,
      .should_stop = std::move(should_stop),
      .max_code_size = image.header().room};
  if (recipe.kind == RecordKind::kDemanded && recipe.scope == abi::Scope::kFunctions) {
    request.callee_budget = kCalleeBudget;
    request.with_cold_parts = false;
    request.is_translated = [&](uint64_t address) {
      return static_cast<bool>(image.find(address, recipe.scope, offset));
    };
  }
  try {
    return translator::translate(code, request);
  } catch (const translator::UnitTooLarge&) {
    throw ImageTooLarge(image.header().room);
  }
}

std::vector<uint8_t> make_record(const ImageHeader& image, int64_t image_address, const Recipe& recipe,
                                 translator::Unit unit) {
  if (!unit.page_references.empty()) unit.place(image_address + image.size + int64_t{sizeof(RecordHeader)});
  const abi::UnitView view(unit.bytes.data());
  std::vector<uint32_t> addresses;
  if (recipe.kind == RecordKind::kDemanded) {
    for (const abi::Entry& entry : view.entries())
      addresses.push_back(view.header().guest_base + entry.guest_offset);
  }
  return assemble(image, recipe, unit.bytes, addresses, std::as_bytes(std::span(unit.dependencies)));
}

std::vector<uint8_t> make_template_record(const ImageHeader& image, abi::Scope scope,
                                          const translator::Unit& unit, uint32_t key,
                                          std::span<const uint8_t> trailer) {
  return assemble(image, {.scope = scope}, unit.bytes, {&key, 1}, std::as_bytes(trailer));
}

void commit_record(ImageHeader& image, std::span<const uint8_t> record) {
  const auto& header = *reinterpret_cast<const RecordHeader*>(record.data());
  const uint32_t offset = image.size;
  release(image.size, offset + header.size);
  if (is_main(header)) release(image.main, offset);
  const uint64_t first_link = RecordParts(header).links;
  for (uint32_t index = 0; index < header.link_count; ++index) {
    const uint64_t place = first_link + (index * sizeof(Link));
    release(image.buckets[abi::bucket_of(reinterpret_cast<const Link&>(record[place]).address)],
            offset + place);
  }
}

std::vector<uint32_t> record_offsets(abi::ImageView image) {
  std::vector<uint32_t> offsets;
  for (uint32_t offset = sizeof(ImageHeader); offset < image.size();
       offset += image.at<RecordHeader>(offset).size) {
    offsets.push_back(offset);
  }
  return offsets;
}

Recipe recipe_of(abi::ImageView image, uint32_t record) {
  const auto& header = image.at<RecordHeader>(record);
  const uint64_t* wanted = &image.at<uint64_t>(record + RecordParts(header).wanted);
  return {static_cast<RecordKind>(header.kind), header.scope, {wanted, wanted + header.wanted_count}};
}

std::vector<uint64_t> all_misaligned_sites(abi::ImageView image) {
  std::vector<uint64_t> sites;
  for (const uint32_t record : record_offsets(image)) add_misaligned_sites(recipe_of(image, record), sites);
  std::ranges::sort(sites);
  return sites;
}

std::vector<uint64_t> compiled_misaligned_sites(abi::ImageView image, uint32_t limit) {
  std::vector<uint64_t> sites;
  if (image.header().variant.ordering == abi::Ordering::kOrdered && image.main() != 0 && image.main() < limit)
    add_misaligned_sites(recipe_of(image, image.main()), sites);
  return sites;
}

bool is_sound_image(std::span<const uint8_t> bytes, const ImageHeader& empty) {
  if (bytes.size() < sizeof(ImageHeader)) return false;
  const abi::ImageView view(bytes.data());
  const ImageHeader& image = view.header();
  if (!std::ranges::equal(identity(image), identity(empty))) return false;
  if (image.size > std::min<uint64_t>(bytes.size(), image.room)) return false;

  // A daemon that died while committing may have left `main` or a bucket behind, which only hides entries.
  std::vector<uint32_t> links = {0};
  bool main_is_sound = image.main == 0;
  bool published_size_is_sound = image.published_size == sizeof image;
  uint64_t offset = sizeof image;
  while (offset + sizeof(RecordHeader) + sizeof(abi::UnitHeader) <= image.size) {
    const auto& record = view.at<RecordHeader>(offset);
    const RecordParts parts(record);
    if (record.size < parts.trailer || record.size % abi::kUnitAlignment != 0 ||
        record.size > image.size - offset)
      return false;
    if (record.digest != digest_of(image, offset, bytes.subspan(offset, record.size))) return false;
    for (uint32_t index = 0; index < record.link_count; ++index) {
      links.push_back(offset + parts.links + (index * sizeof(Link)));
    }
    main_is_sound |= image.main == offset && is_main(record);
    offset += record.size;
    published_size_is_sound |= image.published_size == offset;
  }
  return offset == image.size && main_is_sound && published_size_is_sound &&
         std::ranges::all_of(image.buckets,
                             [&](uint32_t link) { return std::ranges::binary_search(links, link); });
}

}  // namespace transom::cache
