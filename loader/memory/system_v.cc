// System V shared memory.
#include <sys/shm.h>

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/code/process_memory.h"
#include "loader/memory/guest_ranges.h"
#include "loader/memory/huge_pages.h"
#include "loader/memory/memory.h"
#include "loader/space/originals.h"

namespace transom::memory {

long shmat(int id, uint64_t address, int flags) {
  shmid_ds segment = {};
  if (const long result = sys(SYS_shmctl, id, IPC_STAT, &segment); failed(result)) return result;
  code::LockedMemory memory(code::process_memory);
  const uint64_t page = std::max(host.page_size, huge_page_size_of_segment(id));
  const uint64_t size = align_up(segment.shm_segsz, page);
  long result = 0;
  if (address != 0) {
    if ((flags & SHM_RND) != 0) address = align_down(address, kGuestPageSize);
    const std::optional<Range> range = guest_range(address, size);
    if (range && (flags & SHM_REMAP) != 0) memory->aliases.give_up_views(*range);
    if (!range || ((flags & SHM_REMAP) != 0 ? !clear_for_guest(memory, *range)
                                            : !memory->space.regions.is_free(*range))) {
      return -EINVAL;
    }
    result = sys(SYS_shmat, id, address, flags & ~SHM_RND);
  } else {
    if ((flags & SHM_REMAP) != 0) return -EINVAL;
    result = memory->space.place(size, {.alignment = page}, [&](uint64_t hint) {
      const long attached = sys(SYS_shmat, id, hint, flags);
      return attached == -EINVAL ? sys(SYS_shmat, id, 0, flags) : attached;
    });
  }
  if (failed(result)) return result;
  const int protection =
      PROT_READ | ((flags & SHM_RDONLY) != 0 ? 0 : PROT_WRITE) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0);
  Region region = Source{protection, MAP_SHARED}.region({to_word(result), result + size});
  region.segment = ++memory->space.last_segment;
  erase_with_originals(memory->space, region.range);
  memory->space.regions.assign(region);
  memory->switch_to_ordered();
  return result;
}

long shmdt(uint64_t address) {
  code::LockedMemory memory(code::process_memory);
  const Region* first = memory->space.regions.find(address);
  if (first == nullptr || first->segment == 0) return -EINVAL;
  const uint32_t segment = first->segment;
  if (const long result = sys(SYS_shmdt, address); failed(result)) return result;
  for (;;) {
    const auto above = memory->space.regions.overlapping({address, kGuestAddressLimit});
    const auto piece = std::ranges::find(above, segment, &Region::segment);
    if (piece == above.end()) return 0;
    const Range range = piece->range;
    memory->forget(range);
    memory->space.regions.erase(range);
  }
}

}  // namespace transom::memory
