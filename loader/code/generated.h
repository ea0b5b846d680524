// Keeps private units true to the guest's bytes.
//
// The loader has a SHADOW of the bytes that a page's units were made from. While the page holds live units it
// is WRITE-PROTECTED: the host denies writes to it. The first write OPENS it, as does a change of its
// protection: its units are suspended and the write protection is lifted. A thread that then enters one has the
// page CLOSED: it is protected again and compared with the shadow, and the units whose bytes differ die.
//
// Where a page has many units, the whole arena is frozen instead, and they are suspended only if private code
// runs before the page can be closed. So a JIT that appends to a page pays nothing for what is there already.
//
// Where write protection cannot work, code is CHECKED instead: it is translated a block at a time, and each
// block compares its bytes on entry. That is so for shared memory (but see aliases.h), for stacks, and for a
// while for a page that is written too often, or that the kernel may be about to write.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "loader/code/aliases.h"
#include "loader/code/arena.h"
#include "loader/code/perf_map.h"
#include "loader/space/space.h"

namespace transom::code {

// How many are write-protected. System calls read it with no lock.
inline constinit std::atomic<uint32_t> protected_pages = 0;

struct Window {
  Range range;  // empty if the address is not executable
  abi::Scope scope;
  abi::Mode mode = abi::Mode::k64;
};

struct Page;

class GeneratedCode {
 public:
  constexpr GeneratedCode(const memory::Space& space, const Readers& readers, Arena& arena,
                          const Aliases& aliases, const PerfMap& perf_map)
      : space_(space), readers_(readers), arena_(arena), aliases_(aliases), perf_map_(perf_map) {}

  // The entry's host address, with abi::Entry::kInner; or 0.
  uint64_t find(uint64_t guest_address, abi::Scope scope, abi::Mode mode = abi::Mode::k64);

  // The bytes to send for this address, and what to ask for.
  [[nodiscard]] Window choose_window(uint64_t guest_address, abi::Scope scope) const;

  // Whether all its pages are, so that their bytes stay as they are while the lock is held.
  [[nodiscard]] bool is_closed(Range range) const;

  // A unit for `window`, which held `source`. It is dropped if its dependencies have changed since, and takes
  // them over. `source` may be the window itself, if the unit's pages are closed.
  void add_unit(std::span<const uint8_t> bytes, uint64_t guest_address, const Window& window,
                const uint8_t* source, RangeSet dependencies);
  void add_module_unit(std::span<const uint8_t> bytes, abi::Scope scope, abi::Mode mode);

  // For a unit that is not live: says whether it is now.
  bool revalidate(PrivateUnit& unit);

  // The address that a unit around this one was made for, if that has just died of a change; or 0. It is told
  // once.
  uint64_t take_fallen_origin(uint64_t guest_address);

  // Lets private code run again, and says whether it could not.
  bool thaw();

  enum class Writer : uint8_t {
    kAnyone,
    kImage,       // the calling thread, which has faulted there
    kSystemCall,  // the calling thread, once it is back from one
  };
  // Lifts the write protection from the range, and says whether there was any.
  bool allow_writes(Range range, Writer writer = Writer::kAnyone);
  // The same, and none starts there until allow_protection().
  void keep_writable(Range range);
  void allow_protection(Range range);

  // The range's protection or bytes are about to change, here and in every other view.
  void suspend(Range range);
  // It is about to be unmapped.
  void discard(Range range);
  // Drops every unit, if dead ones hold far more memory than the others.
  void discard_if_wasteful();

 private:
  PrivateUnit& store(std::span<const uint8_t> bytes, abi::Scope scope, const uint8_t* source,
                     std::optional<uint64_t> gate);
  Page& page_at(uint64_t address);
  void enlist(PrivateUnit& unit, uint64_t address);
  bool arm(const PrivateUnit& unit);
  void kill(PrivateUnit& unit);
  [[nodiscard]] bool may_run(Range range, bool protectable) const;
  [[nodiscard]] bool passes_gate(const PrivateUnit& unit) const;
  [[nodiscard]] Range executable_around(uint64_t address, Range range, bool protectable) const;

  [[nodiscard]] std::span<Page*> pages_in(Range range) const;
  [[nodiscard]] std::span<Page*> search_pages(Range range) const;
  template <typename Visit>
  void for_each_page_showing(Range range, Visit visit) const;
  template <typename Visit>
  void for_each_writable_view(const Page& page, Visit visit) const;

  bool protect(Page& page);
  void unprotect(Page& page);
  void open_all_showing(Range range, Writer writer);
  void open(Page& page);
  void suspend_units(const Page& page);
  bool close(Page& page);
  void kill_changed_units(Page& page);
  void count_fault(Page& page);
  void start_checking(Page& page);
  void expire_checks();

  const memory::Space& space_;
  const Readers& readers_;
  Arena& arena_;
  const Aliases& aliases_;
  const PerfMap& perf_map_;
  Array<Page*> pages_;         // ascending
  mutable size_t recent_ = 0;  // the index of the last that was found, which is often the next too
  Range opened_frozen_;        // holds the open pages whose units only the frozen arena stops
  struct Fallen {
    Range guest;
    uint64_t origin;
  };
  Array<Fallen> fallen_;  // the latest few
  memory::RegionTable kept_writable_;
  uint64_t next_expiry_ = UINT64_MAX;  // the earliest Page::checked_until
};

}  // namespace transom::code
