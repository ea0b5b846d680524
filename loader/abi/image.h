// An image holds the translations of one module in one variant. Little-endian:
//
//   image   = ImageHeader  record*                 up to ImageHeader::size
//   record  = RecordHeader  unit  padding  wanted  Link*  padding  trailer  padding
//   wanted  = u64*                                 the guest addresses that were asked for, then with their top
//                                                  bit set those of accesses that are known to be misaligned
//   trailer = (Extent Extent*)*                    some host code, and all the guest code that it depends on
//
// The main record holds the whole module. The others are the log: what was translated on demand, indexed by
// chains of links that start in the header's buckets. A first run sees only a log. Records are appended while
// loaders have the file mapped, and never change. The daemon writes a record, then `size`, then `main` or the
// buckets, each with a release store. It may also put a new file in an image's place; the old one stays valid.
//
// MAPPING. Map image_room() bytes of the file from its start, PROT_READ | PROT_EXEC and MAP_SHARED: the file
// grows into the mapping. An ET_DYN module's image ends exactly where the module's first 4 KiB page begins, at
// the load bias plus Layout::image_address(). An ET_EXEC module's goes anywhere. Guest addresses here are the
// module's own: subtract the bias.
//
// A PE module has no room below it, so its image goes anywhere, and finds it through a PAGE TABLE: the loader's
// private array of the address of each of the module's 4 KiB pages. That lies where an ELF module would.
//
// An image speaks for the file bytes of the segments or sections for which holds_code() is true, at the bias
// plus their address. Host code may run only while its dependencies are known to be those bytes.
//
// CACHE MAINTENANCE. The kernel makes the first `published_size` bytes fit to run. Keep a watermark that starts
// there. Before running a unit at or above it, clean and invalidate from the watermark to size(), move the
// watermark, and synchronise the other threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "loader/abi/cache_layout.h"
#include "loader/abi/unit.h"
#include "loader/abi/variant.h"

namespace transom::abi {

// What the program headers say about where a module's image goes. add() every one of them.
struct Layout {
  uint64_t first_page = UINT64_MAX;
  uint64_t code_size = 0;
  uint32_t signature = 0;    // of where the code is, in the file and in memory
  uint32_t table_pages = 0;  // how many its page table has; 0 for an ELF module

  // PT_LOAD with PF_X and without PF_W.
  template <typename Phdr>
  static constexpr bool holds_code(const Phdr& segment) {
    return segment.p_type == 1 && (segment.p_flags & 3) == 1;
  }

  template <typename Phdr>
  constexpr void add(const Phdr& segment) {
    if (segment.p_type == 1) first_page = std::min<uint64_t>(first_page, segment.p_vaddr & ~uint64_t{0xfff});
    if (holds_code(segment)) add_code(segment.p_offset, segment.p_vaddr, segment.p_filesz);
  }

  constexpr void add_code(uint64_t offset, uint64_t address, uint64_t size) {
    code_size += std::min<uint64_t>(size, UINT32_MAX);
    for (const uint64_t field : {offset, address, size}) {
      signature = static_cast<uint32_t>(((signature + field) * 0x9e37'79b9'7f4a'7c15) >> 32);
    }
  }

  // A multiple of 64 KiB, with space for the whole module and a long log.
  [[nodiscard]] constexpr uint64_t image_room() const {
    return std::min<uint64_t>(((code_size * 16) + (1 << 20)) & ~uint64_t{0xffff}, 1 << 30);
  }
  [[nodiscard]] constexpr uint64_t table_room() const {
    return ((table_pages * sizeof(uint64_t)) + 0xffff) & ~uint64_t{0xffff};
  }
  [[nodiscard]] constexpr int64_t image_address() const {
    return static_cast<int64_t>(first_page - image_room());
  }
};

inline constexpr uint64_t kImageMagic = 0x016d'6f73'6e61'7274;  // "transom\1"
inline constexpr uint32_t kImageBuckets = 1006;

struct ImageHeader {
  uint64_t magic;
  uint64_t build;  // kBuildId
  ModuleId module;
  Variant variant;
  uint16_t reserved;
  uint32_t room;
  uint32_t signature;
  uint32_t published_size;
  uint32_t size;
  uint32_t main;                                // offset of the main record, or 0
  std::array<uint32_t, kImageBuckets> buckets;  // offset of each chain's newest link, or 0
};
static_assert(sizeof(ImageHeader) == 4096);

struct RecordHeader {
  std::array<uint8_t, 16> digest;  // the start of the SHA-256 of the rest of the record
  uint32_t size;                   // a multiple of kUnitAlignment
  uint32_t wanted_count;
  uint32_t link_count;
  Scope scope;
  uint8_t kind;  // how the daemon made it; nothing to a loader
  uint16_t reserved;
};
static_assert(sizeof(RecordHeader) % kUnitAlignment == 0);

struct Link {
  uint32_t address;  // the low half of an entry's guest address
  uint32_t record;
  uint32_t next;  // an older link, or 0
};

// Its offset counts from the unit's header if it is the host's, and otherwise from guest_base.
struct Extent {
  static constexpr uint32_t kHost = 1U << 31;

  uint32_t offset;
  uint32_t size_and_kind;

  [[nodiscard]] bool is_host() const { return (size_and_kind & kHost) != 0; }
  [[nodiscard]] uint32_t size() const { return size_and_kind & ~kHost; }
};

// Where the parts that follow the unit lie in a record.
struct RecordParts {
  static constexpr uint64_t align(uint64_t size) { return (size + kUnitAlignment - 1) & -kUnitAlignment; }

  RecordParts(const RecordHeader& record, uint64_t unit_size)
      : wanted(align(sizeof record + unit_size)),
        links(wanted + (record.wanted_count * sizeof(uint64_t))),
        trailer(align(links + (record.link_count * sizeof(Link)))) {}
  explicit RecordParts(const RecordHeader& record) : RecordParts(record, UnitView(&record + 1).header().size) {}

  uint64_t wanted;
  uint64_t links;
  uint64_t trailer;
};

inline std::span<const uint8_t> trailer_of(const RecordHeader& record) {
  return std::span(reinterpret_cast<const uint8_t*>(&record), record.size).subspan(RecordParts(record).trailer);
}

constexpr uint32_t bucket_of(uint64_t guest_address) {
  const uint32_t mixed = static_cast<uint32_t>(guest_address) * 0x9e37'79b1U;
  return static_cast<uint32_t>((uint64_t{mixed} * kImageBuckets) >> 32);
}

// Reads a mapped image, with no lock, while the daemon appends to it.
class ImageView {
 public:
  struct Found {
    const UnitHeader* unit = nullptr;
    const Entry* entry = nullptr;

    explicit operator bool() const { return entry != nullptr; }
  };

  explicit ImageView(const void* image) : header_(static_cast<const ImageHeader*>(image)) {}

  [[nodiscard]] const ImageHeader& header() const { return *header_; }
  [[nodiscard]] uint32_t size() const { return acquire(header_->size); }
  [[nodiscard]] uint32_t main() const { return acquire(header_->main); }

  [[nodiscard]] bool matches(Variant variant, const Layout& layout) const {
    return header_->magic == kImageMagic && header_->variant == variant &&
           header_->room == layout.image_room() && header_->signature == layout.signature;
  }

  // Looks only at records that begin below `limit`.
  [[nodiscard]] Found find(uint64_t address, Scope scope, uint32_t limit = UINT32_MAX) const {
    if (const uint32_t whole = main(); whole != 0 && whole < limit && scope == Scope::kFunctions) {
      if (const Found found = find_in(whole, address)) return found;
    }
    for (uint32_t next = acquire(header_->buckets[bucket_of(address)]); next != 0; next = at<Link>(next).next) {
      const Link& link = at<Link>(next);
      if (link.address != static_cast<uint32_t>(address) || link.record >= limit) continue;
      if (at<RecordHeader>(link.record).scope != scope) continue;
      if (const Found found = find_in(link.record, address)) return found;
    }
    return {};
  }

  // The newest whose link has this address, or null.
  [[nodiscard]] const RecordHeader* record_under(uint32_t address) const {
    for (uint32_t next = acquire(header_->buckets[bucket_of(address)]); next != 0; next = at<Link>(next).next) {
      if (at<Link>(next).address == address) return &at<RecordHeader>(at<Link>(next).record);
    }
    return nullptr;
  }

  // The unit that holds the byte at `offset` in the image, or null.
  [[nodiscard]] const UnitHeader* unit_at(uint64_t offset) const {
    const uint32_t whole = main();
    const uint32_t end = size();
    uint32_t record = whole != 0 && offset >= whole ? whole : sizeof(ImageHeader);
    for (; record < end; record += at<RecordHeader>(record).size) {
      if (offset - record < at<RecordHeader>(record).size) return &unit_of(record);
    }
    return nullptr;
  }

  [[nodiscard]] const UnitHeader& unit_of(uint32_t record) const {
    return at<UnitHeader>(record + sizeof(RecordHeader));
  }

  template <typename T>
  [[nodiscard]] const T& at(uint64_t offset) const {
    return *reinterpret_cast<const T*>(reinterpret_cast<const uint8_t*>(header_) + offset);
  }

 private:
  static uint32_t acquire(const uint32_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }

  [[nodiscard]] Found find_in(uint32_t record, uint64_t address) const {
    const UnitHeader* unit = &unit_of(record);
    return {unit, UnitView(unit).find_entry(address)};
  }

  const ImageHeader* header_;
};

}  // namespace transom::abi
