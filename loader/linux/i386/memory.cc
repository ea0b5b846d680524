// Mappings, which must lie in the first 4 GiB even in a 64-bit process, and memory policies.
#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/space/space.h"

namespace transom::os::i386 {
namespace {

constexpr int kMap32Bit = 0x40;

long map(Address address, uint32_t size, int protection, int flags, int fd, uint64_t offset) {
  return wide("mmap", address, size, protection,
              memory::is_32_bit_space() ? flags & ~kMap32Bit : flags | kMap32Bit, fd, offset);
}

// In a 64-bit process: runs fill(address) on low addresses that it is to replace.
template <typename Fill>
long in_low_addresses(uint64_t size, Fill fill) {
  const long place = wide("mmap", 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | kMap32Bit, -1, 0);
  if (place < 0) return place;
  const long result = fill(place);
  if (result < 0) wide("munmap", place, size);
  return result;
}

// These calls count one more node than there are bits.
Bitmap nodes_at(Address nodes, uint32_t limit) { return {nodes, std::max(limit, 1U) - 1}; }

}  // namespace

long sys_mmap(Address arguments) {
  const auto words = read_guest<std::array<int32_t, 6>>(arguments);
  if (!words) return -EFAULT;
  const auto [address, size, protection, flags, fd, offset] = *words;
  return map(static_cast<uint32_t>(address), size, protection, flags, fd, static_cast<uint32_t>(offset));
}

long sys_mmap2(Address address, uint32_t size, int protection, int flags, int fd, uint64_t page) {
  return map(address, size, protection, flags, fd, page * kGuestPageSize);
}

long sys_mremap(Address address, uint32_t size, uint32_t new_size, int flags, Address new_address) {
  if (memory::is_32_bit_space() || (flags & (MREMAP_MAYMOVE | MREMAP_FIXED)) != MREMAP_MAYMOVE)
    return wide("mremap", address, size, new_size, flags, new_address);
  const long in_place = flags == MREMAP_MAYMOVE ? wide("mremap", address, size, new_size, 0) : -ENOMEM;
  if (in_place != -ENOMEM) return in_place;
  return in_low_addresses(new_size, [&](Address place) {
    return wide("mremap", address, size, new_size, flags | MREMAP_FIXED, place);
  });
}

long sys_shmat(int segment, Address address, int flags) {
  if (memory::is_32_bit_space() || address != 0) return wide("shmat", segment, address, flags);
  shmid_ds status;
  if (const long error = sys(SYS_shmctl, segment, IPC_STAT, &status)) return error;
  return in_low_addresses(status.shm_segsz,
                          [&](Address place) { return wide("shmat", segment, place, flags | SHM_REMAP); });
}

long sys_mbind(Address address, uint32_t size, int mode, Address nodes, uint32_t limit, uint32_t flags) {
  return wide("mbind", address, size, mode, nodes_at(nodes, limit).address(), limit, flags);
}

long sys_set_mempolicy(int mode, Address nodes, uint32_t limit) {
  return wide("set_mempolicy", mode, nodes_at(nodes, limit).address(), limit);
}

long sys_get_mempolicy(Address mode, Address nodes, uint32_t limit, Address address, uint32_t flags) {
  const Bitmap copy = nodes_at(nodes, limit);
  return copy.finish(wide("get_mempolicy", mode, copy.address(), limit, address, flags));
}

long sys_migrate_pages(int process, uint32_t limit, Address from, Address to) {
  return wide("migrate_pages", process, limit, nodes_at(from, limit).address(), nodes_at(to, limit).address());
}

long sys_move_pages(int process, uint32_t count, Address pages, Address nodes, Address statuses, int flags) {
  constexpr uint32_t kAllPages = 4 * kGiB / kGuestPageSize;
  return wide("move_pages", process, count, Elements(kWord, pages, count, kAllPages).address(), nodes, statuses,
              flags);
}

}  // namespace transom::os::i386
