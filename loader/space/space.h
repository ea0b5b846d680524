// The guest's address space in 4 KiB pages, on whatever pages the host has. Space keeps the host's
// mappings and the table in step, and knows nothing of code.
//
// The loader chooses guest addresses itself, from the lower half of the host's: that keeps them under 2^47,
// apart from its own memory, and lets it leave room below each module with no system call. A host with 47 bits
// has no half to spare.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "loader/base/function_ref.h"
#include "loader/space/region_table.h"

namespace transom::memory {

inline constexpr int kAllAccess = PROT_READ | PROT_WRITE | PROT_EXEC;

// Where the guest's addresses end.
inline constexpr uint64_t kAddressLimitOfI386 = (4 * kGiB) - (2 * kGuestPageSize);
inline constinit uint64_t address_limit = kGuestAddressLimit;
inline bool is_32_bit_space() { return address_limit == kAddressLimitOfI386; }

struct Source {
  int protection = PROT_READ | PROT_WRITE;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS;  // the host's, with none that says where
  int fd = -1;
  uint64_t offset = 0;
  Role role = Role::kOrdinary;
  bool grows_down = false;

  [[nodiscard]] bool file() const { return (flags & MAP_ANONYMOUS) == 0; }
  [[nodiscard]] bool shared() const { return (flags & MAP_SHARED) != 0; }
  [[nodiscard]] Region region(Range range) const {
    return {range, static_cast<uint8_t>(protection & kAllAccess), role, shared(), file(), grows_down};
  }
};

struct Placement {
  uint64_t hint = 0;
  uint64_t slack = 0;  // to leave free below
  uint64_t alignment = 0;
  bool low = false;            // MAP_32BIT
  bool is_for_loader = false;  // so it may lie beyond address_limit
};

// The protection that the host's page needs. x86 cannot deny reading alone, and guest code never runs in place.
constexpr int host_protection(int guest) { return (guest & kAllAccess) != 0 ? guest | PROT_READ : guest; }

// The mmap flag for an attempt at `address`. Linux may ignore a mere hint for a mapping that could have huge
// pages.
constexpr int insist_on(uint64_t address) { return address != 0 ? MAP_FIXED_NOREPLACE : 0; }

// code::ProcessMemory has the process's one, under its lock.
struct Space {
  RegionTable regions;
  uint64_t top = 0;           // the main stack ends here
  Range area;                 // for mappings that may go anywhere
  Range spare_area;           // what would be `area`, if an i386 guest could reach it
  uint64_t cursor = 0;        // where the search in `area` starts
  Range main_stack;           // as far as it has grown
  Range heap;                 // up to the break
  uint32_t last_segment = 0;  // see Region::segment
  bool may_withhold = false;  // some region may be not_inherited

  // Call it first.
  void lay_out();
  // And then this, before anything is mapped, for such a program.
  void lay_out_for_i386();

  // Finds free addresses, and calls attempt(address) until that returns the same address, or an error other
  // than EEXIST. Anything that it maps elsewhere is unmapped here. The last resort is an address of 0, for
  // "anywhere".
  long place(uint64_t size, const Placement& placement, FunctionRef<long(uint64_t address)> attempt);

  // Each returns the address or an error.
  long map_anywhere(uint64_t size, const Source& source, const Placement& placement);
  long map_if_free(Range range, const Source& source);
  long map_over(Range range, const Source& source);

  // These leave images alone.
  long unmap(Range range);
  long protect(Range range, int protection);

  // What the guest's pages within one host page need between them.
  [[nodiscard]] int page_protection(uint64_t host_page) const;
};

}  // namespace transom::memory
