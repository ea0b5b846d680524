// mmap, munmap, mprotect, mremap and madvise.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "loader/base/descriptor.h"
#include "loader/code/lookup.h"
#include "loader/memory/guest_ranges.h"
#include "loader/memory/host_placement.h"
#include "loader/memory/huge_pages.h"
#include "loader/memory/library.h"
#include "loader/memory/memory.h"
#include "loader/memory/program_areas.h"
#include "loader/space/large_pages.h"
#include "loader/space/originals.h"
#include "loader/space/resizing.h"

namespace transom::memory {
namespace {

constexpr int kMap32Bit = 0x40;
constexpr int kMapAbove4G = 0x80;
constexpr int kProtSem = 8;
constexpr uint64_t kLargestLibrary = 512 * kMiB;
constexpr size_t kToleratedImages = 4;
constexpr uint64_t kRoomToGrow = (8 * kMiB) + kStackGuardGap;

// glibc maps its gconv cache shared in every UTF-8 locale, and nobody writes to that in place.
bool is_system_data(int fd) {
  struct stat file;
  if ((sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY || failed(sys(SYS_fstat, fd, &file)) ||
      file.st_uid != 0) {
    return false;
  }
  Path target;
  read_link(Text<32>("/proc/self/fd/", fd).c_str(), target);
  const char* path = target.c_str();
  const char* in_root = system_root != nullptr ? after_prefix(path, system_root) : nullptr;
  return after_prefix(in_root != nullptr ? in_root : path, "/usr/") != nullptr;
}

// A dynamic linker starts with the whole of a library: from the file, or as a reservation if it must be
// aligned.
bool may_start_module(uint64_t size, const Source& source) {
  if (source.shared() || (source.protection & PROT_WRITE) != 0) return false;
  if (source.file()) return source.offset == 0;
  return source.protection == PROT_NONE && (source.flags & (MAP_NORESERVE | MAP_STACK)) == 0 &&
         size < kLargestLibrary;
}

long map_anywhere_for_guest(Space& space, uint64_t hint, uint64_t size, int flags, const Source& source,
                            uint64_t alignment) {
  const uint64_t slack = source.grows_down                ? kRoomToGrow
                         : may_start_module(size, source) ? code::room_below(size)
                                                          : 0;
  return library_mapping.map_whole(space, size, source, {hint, slack, alignment, (flags & kMap32Bit) != 0});
}

// `size` grows to whole huge pages.
long map(code::LockedMemory& memory, uint64_t address, uint64_t& size, int flags, const Source& source) {
  const auto round_to = [&](uint64_t huge_page) { size = align_up(size, std::max(kGuestPageSize, huge_page)); };
  // Few files have huge pages, so the kernel is asked only if the place leaves room for doubt.
  const auto huge_page_of_file = [&](bool doubt) {
    return doubt && source.file() && (flags & MAP_DENYWRITE) == 0 ? huge_page_size_of_file(source.fd) : 0;
  };
  const uint64_t huge_page = source.file() ? 0 : huge_page_size_of_flags(flags);
  round_to(huge_page);
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == 0) {
    const long result = map_anywhere_for_guest(memory->space, address, size, flags, source, huge_page);
    const uint64_t found = huge_page_of_file(result == -EINVAL || suits_huge_pages(result));
    if (found == 0 && result == -EINVAL && source.file() && source.shared())
      return map_where_host_chooses(memory->space, size, source);
    if (found == 0) return result;
    round_to(found);
    if (!failed(result)) {
      sys(SYS_munmap, result, size);
      erase_with_originals(memory->space, {to_word(result), result + size});
    }
    return map_anywhere_for_guest(memory->space, address, size, flags, source, found);
  }
  if (address % kGuestPageSize != 0) return -EINVAL;
  round_to(huge_page_of_file(suits_huge_pages(address)));
  const std::optional<Range> range = guest_range(address, size);
  if (!range) return -ENOMEM;
  if ((flags & MAP_FIXED_NOREPLACE) != 0) return memory->space.map_if_free(*range, source);
  return clear_for_guest(memory, *range) ? library_mapping.map_part(memory->space, *range, source) : -ENOMEM;
}

bool concerns_fork(int advice) {
  return advice == MADV_DONTFORK || advice == MADV_DOFORK || advice == MADV_WIPEONFORK ||
         advice == MADV_KEEPONFORK;
}

// This is no mere hint, so it must reach all of the range and nothing else.
long advise_on_fork(Space& space, Range range, int advice) {
  if (has_large_pages() && !has_no_neighbours(space, range)) return -EINVAL;
  const Range pages = range.widened(host.page_size);
  const long result = sys(SYS_madvise, pages.begin, pages.size(), advice);
  if (!failed(result) && (advice == MADV_DONTFORK || advice == MADV_DOFORK)) {
    space.regions.set_inherited(range, advice == MADV_DOFORK);
    space.may_withhold = true;
  }
  return result;
}

void notice_pe(code::LockedMemory& memory, int fd, uint64_t address) {
  if (const code::Module* module = memory->modules.notice_pe(memory->space, fd, address))
    code::attach_image(memory, *module, fd);
}

}  // namespace

void notice_start_of_file(int fd, uint64_t buffer) {
  code::LockedMemory memory(code::process_memory);
  // This ends a module whose headers were there.
  memory->forget({buffer, buffer + 1});
  notice_pe(memory, fd, buffer);
}

bool clear_for_guest(code::LockedMemory& memory, Range range) {
  const auto holds_image = [&] {
    return std::ranges::any_of(memory->space.regions.overlapping(range),
                               [](const Region& region) { return region.role == Role::kImage; });
  };
  if (holds_image()) {
    memory->modules.evict_images(range);
    memory->readers.dispose_of_unreachable();
    code::wait_for_disposal(memory, 0);
    if (holds_image()) return false;
  }
  memory->forget(range);
  return true;
}

long mmap(uint64_t address, uint64_t size, int protection, int flags, int fd, uint64_t offset) {
  if (size == 0 || offset % kGuestPageSize != 0) return -EINVAL;
  if (size > kGuestAddressLimit) return -ENOMEM;
  // The loader grows such a mapping itself, or the table would not know.
  const Source source = {with_implied(protection & kAllAccess),
                         flags & ~(MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_GROWSDOWN | kMap32Bit | kMapAbove4G),
                         fd,
                         (flags & MAP_ANONYMOUS) != 0 ? 0 : offset,
                         Role::kOrdinary,
                         (flags & MAP_GROWSDOWN) != 0};
  if (source.grows_down && (source.file() || source.shared())) return -EINVAL;
  // Any other number might be that of a file which is about to be closed.
  if (library_mapping.is_under_way() && (source.shared() || (source.file() && !library_mapping.is_of(fd))))
    library_mapping.finish();
  code::LockedMemory memory(code::process_memory);
  const long result = map(memory, address, size, flags, source);
  if (failed(result)) return result;
  const Range range = {to_word(result), result + size};
  memory->aliases.drop_views(range);
  if (source.grows_down) note_growing_mapping();
  if (source.shared()) {
    if (source.file()) memory->aliases.notice_view(fd, range, offset);
    if (code::variant.ordering == abi::Ordering::kSolo && !(source.file() && is_system_data(fd))) {
      memory->switch_to_ordered();
    }
    return result;
  }
  // A PE file's loader puts its headers in the room that it has reserved for the whole.
  if (source.file() && offset == 0 && (flags & (MAP_FIXED | MAP_DENYWRITE)) == MAP_FIXED)
    notice_pe(memory, fd, range.begin);
  if (source.file() && (protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC) {
    const Region* below = memory->space.regions.find(range.begin - 1);
    const uint64_t header = offset == 0                       ? range.begin
                            : below != nullptr && below->file ? below->range.begin
                                                              : 0;
    if (const code::Module* module =
            memory->modules.notice_file(fd, library_mapping.status(), range, offset, header))
      code::attach_image(memory, *module, fd);
  }
  return result;
}

long munmap(uint64_t address, uint64_t size) {
  const std::optional<Range> range = guest_range(address, size);
  if (address % kGuestPageSize != 0 || size == 0 || !range) return -EINVAL;
  code::LockedMemory memory(code::process_memory);
  // Or images would pile up behind a thread that is short of processor time.
  code::wait_for_disposal(memory, kToleratedImages);
  memory->forget(*range);
  memory->modules.retry_images_near(*range);
  const long result = memory->space.unmap(*range);
  if (!failed(result)) memory->aliases.drop_views(*range);
  return result;
}

long mprotect(uint64_t address, uint64_t size, int protection) {
  if (address % kGuestPageSize != 0 || (protection & PROT_GROWSUP) != 0) return -EINVAL;
  if (size == 0) return 0;
  std::optional<Range> range = guest_range(address, size);
  if (!range) return -ENOMEM;
  if ((protection & ~(kAllAccess | kProtSem | PROT_GROWSDOWN)) != 0) return -EINVAL;
  code::LockedMemory memory(code::process_memory);
  const Region* first = memory->space.regions.find(address);
  if (first == nullptr || first->role == Role::kImage) return -ENOMEM;
  if ((protection & PROT_GROWSDOWN) != 0) {
    if (first->role != Role::kStack && !first->grows_down) return -EINVAL;
    range->begin = first->range.begin;
  }
  protection = with_implied(protection & kAllAccess);
  if (first->range.contains(*range) && first->protection == protection) return 0;
  memory->reprotect(*range, protection);
  const long result = memory->space.protect(*range, protection);
  if ((protection & PROT_EXEC) != 0) memory->welcome_back(*range);
  return result;
}

long mremap(uint64_t address, uint64_t size, uint64_t new_size, int flags, uint64_t new_address) {
  const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
  const bool must_move = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  if ((flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 || (must_move && !may_move) ||
      ((flags & MREMAP_DONTUNMAP) != 0 && size != new_size) || address % kGuestPageSize != 0) {
    return -EINVAL;
  }
  new_size = align_up(new_size, kGuestPageSize);
  if (new_size == 0) return -EINVAL;
  code::LockedMemory memory(code::process_memory);
  const Region* found = memory->space.regions.find(address);
  const std::optional<Range> old = guest_range(address, size);
  if (found == nullptr || found->role == Role::kImage || !old) return -EFAULT;
  const Region region = *found;
  memory->aliases.give_up_views({address, std::max(old->end, address + 1)});

  if (!must_move && new_size <= old->size()) {
    const Range tail = {address + new_size, old->end};
    if (tail.empty()) return static_cast<long>(address);
    memory->forget(tail);
    const long result = memory->space.unmap(tail);
    return failed(result) ? result : static_cast<long>(address);
  }
  if (old->empty() && !region.shared) return -EINVAL;
  if (std::min(old->size(), new_size) > region.range.end - address) return -EFAULT;
  if (new_size > kGuestAddressLimit) return -ENOMEM;
  if (!old->empty()) memory->forget(*old);

  if ((flags & MREMAP_FIXED) != 0) {
    const std::optional<Range> target = guest_range(new_address, new_size);
    if (new_address % kGuestPageSize != 0 || !target || target->overlaps(*old)) return -EINVAL;
    memory->aliases.give_up_views(*target);
    return clear_for_guest(memory, *target) ? move_over(memory->space, *old, *target, flags) : -ENOMEM;
  }
  if (const std::optional<Range> grown = guest_range(address, new_size); grown && !must_move) {
    if (const long result = grow_in_place(memory->space, *old, *grown); result != -ENOMEM) return result;
  }
  return may_move ? move_anywhere(memory->space, *old, new_size, flags) : -ENOMEM;
}

bool discards_contents(int advice) {
  constexpr int kDontNeedLocked = 24;
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE || advice == kDontNeedLocked;
}

long madvise(uint64_t address, uint64_t size, int advice) {
  if (address % kGuestPageSize != 0 || address + size + kGuestPageSize < address) return -EINVAL;
  const Range range = {address, std::min(address + align_up(size, kGuestPageSize), kGuestAddressLimit)};
  if (size == 0) return sys(SYS_madvise, align_down(address, host.page_size), 0, advice);
  if (range.empty()) return -ENOMEM;

  // Like the kernel, advise all that is mapped before saying that there was a hole.
  long outcome = 0;
  for (uint64_t next = range.begin; next < range.end;) {
    Range run;
    {
      code::LockedMemory memory(code::process_memory);
      run = {next, memory->space.regions.reach({next, range.end}, PROT_NONE)};
      if (run.empty()) {
        const auto above = memory->space.regions.overlapping({next, range.end});
        next = above.empty()                      ? range.end
               : above.front().range.begin > next ? above.front().range.begin
                                                  : above.front().range.end;
        outcome = -ENOMEM;
        continue;
      }
      next = run.end;
      if (discards_contents(advice)) memory->forget_contents(run);
      if (discards_contents(advice) && has_large_pages()) {
        if (const long result = discard_in_large_pages(memory->space, run, advice); failed(result))
          return result;
        continue;
      }
      if (concerns_fork(advice)) {
        if (const long result = advise_on_fork(memory->space, run, advice); failed(result)) return result;
        continue;
      }
    }
    // Advice to a part of a host page must not reach the rest. It may also take long, so the lock is not held.
    run = whole_host_pages(run);
    const long result = sys(SYS_madvise, align_down(run.begin, host.page_size), run.size(), advice);
    if (failed(result)) return result;
  }
  return outcome;
}

}  // namespace transom::memory
