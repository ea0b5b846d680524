// The images that this process has mapped.
#pragma once

#include <cstdint>

#include "loader/abi/image.h"
#include "loader/cache/client.h"
#include "loader/code/links.h"
#include "loader/code/range_set.h"
#include "loader/code/readers.h"
#include "loader/code/stopping.h"
#include "loader/code/thunks.h"
#include "loader/space/space.h"

namespace transom::code {

// Enough for a thunk for every two bytes of the module's code, as far as a branch reaches.
constexpr uint64_t room_for_thunks(uint64_t image_room) {
  return align_down(std::min<uint64_t>(image_room / 2, kBranchReach / 2), Thunks::kAreaSize);
}

struct MappedImage {
  Range range;  // the area for thunks lies just below
  uint64_t bias = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint32_t watermark = 0;       // below this, the instruction cache is up to date
  uint32_t limit = UINT32_MAX;  // later records are hidden behind a private page
  bool retired = false;         // out of date, and mapped only until no thread can reach it
  bool trimmed = false;
  Thunks thunks = {};
  Links links = {};
  Range page_table = {};  // a PE module's, just above the image
  RangeSet private_pages = {};

  // The functions that depend on doubted bytes are stopped, in private copies of their pages.
  struct Stopped {
    Range code;
    CoveredInstructions covered;
  };
  Array<Stopped> stopped = {};  // ascending
  uint32_t examined = 0;        // the records below this have been held against the present doubts
  uint32_t unseen_stops =
      0;  // times that some were stopped, since which a thread may have kept their addresses
  bool entered = false;

  [[nodiscard]] abi::ImageView view() const { return abi::ImageView(to_pointer(range.begin)); }
  [[nodiscard]] Range room() const {
    return {range.begin - room_for_thunks(range.size()), range.end + page_table.size()};
  }

  // The entry's host address, with abi::Entry::kKind; or 0.
  uint64_t find(uint64_t guest_address, abi::Scope scope);
  // With room for one more, or else null.
  Thunks* open_thunks();
  // In a private copy of its page.
  bool replace_instruction(const Readers& readers, uint64_t site, Replacement replacement);
  // Puts copies in the place of these host pages, which `edit` may change first. It is given their distance.
  bool copy_pages(Range pages, FunctionRef<void(uint64_t distance)> edit);
  // Unmaps the room to grow in. Later translations then come as private units.
  bool trim(uint64_t mapped_end);
  [[nodiscard]] bool is_stopped(uint64_t host_address) const;
  // For a thread at a trap in stopped code. If that is where a function starts, later calls will pass it by.
  void redirect(const Readers& readers, uint64_t host_address, uint64_t guest_address);
};

// The most that the image of a module of this size takes up.
constexpr uint64_t room_below(uint64_t module_size) {
  const uint64_t image_room = abi::Layout{.code_size = module_size}.image_room();
  return image_room + room_for_thunks(image_room);
}

class Images {
 public:
  constexpr Images(memory::Space& space, Readers& readers, const Arena& arena)
      : space_(space), readers_(readers), arena_(arena) {}

  // At `address`, or anywhere if that is 0. Null if the place is taken.
  MappedImage* map(const cache::OpenImage& file, uint64_t address, const abi::Layout& layout, uint64_t bias);
  // For a process that is short of address space. Says whether there was any left to trim.
  bool trim_all();
  // For one that no thread can reach.
  void unmap(MappedImage* image);
  // Threads that still run in it fault.
  void retire(MappedImage* image);

  // Stops the functions that depend on these bytes and revives the rest, in the records that have not been
  // examined. False if it could not stop them all.
  bool hold_against(MappedImage& image, const RangeSet& doubted);

  // The image, retired or not, in whose room the address lies.
  [[nodiscard]] MappedImage* at(uint64_t host_address) const;

 private:
  bool set_stopped(MappedImage& image, abi::UnitView unit, Range code, bool stop);
  void note_stop_seen(MappedImage* image);

  memory::Space& space_;
  Readers& readers_;
  const Arena& arena_;
  Array<MappedImage*> images_;
};

}  // namespace transom::code
