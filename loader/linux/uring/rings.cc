// io_uring_setup and io_uring_register, as of Linux 6.12: what is newer might need conversion too.
//
// A kernel thread that polled the queue would take entries unconverted. So IORING_SETUP_SQPOLL gives a ring
// whose thread seems always to be asleep, and the call that would wake it submits.
#include "loader/linux/uring/rings.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "loader/base/descriptor.h"
#include "loader/base/guest_copy.h"
#include "loader/base/watches.h"
#include "loader/code/process_memory.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/kernel_writes.h"
#include "loader/linux/uring/entries.h"

namespace transom::os {
namespace {

// These are newer than the headers may be.
constexpr uint32_t kGuestsMemory = 1 << 14;    // IORING_SETUP_NO_MMAP
constexpr uint32_t kOnlyRegistered = 1 << 15;  // IORING_SETUP_REGISTERED_FD_ONLY
constexpr uint32_t kNoIndices = 1 << 16;       // IORING_SETUP_NO_SQARRAY
constexpr uint32_t kKnownSetupFlags = (kNoIndices << 1) - 1;
constexpr uint32_t kKnownFeatures = 0xffff;
constexpr unsigned kLastRegistration = 30;
constexpr unsigned kUsesRegisteredRing = 1U << 31;

constexpr uint32_t kPolling = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF;
// The kernel refuses the first three with polling. The last needs a thread that also reaps.
constexpr uint32_t kNotWithPolling =
    IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_IOPOLL;

struct Registration {
  const runtime::Thread* thread;
  int index;
  uint64_t ring;
};

// Under code::process_memory, which a fork holds.
constinit Array<Ring> rings;  // by id
constinit Array<Registration> registrations;
constinit std::atomic<bool> any_polled = false;
constinit std::atomic<uint64_t> last_fileless_id = uint64_t{1} << 63;

// Each ring has an inode of its own. 0 for any other kind of file.
uint64_t id_of(int fd) {
  struct stat file;
  return failed(sys(SYS_fstat, fd, &file)) || file.st_size != 0 ? 0 : file.st_ino;
}

Ring* find(uint64_t id) {
  Ring* ring = std::ranges::lower_bound(rings, id, {}, &Ring::id);
  return ring != rings.end() && ring->id == id ? ring : nullptr;
}

Registration* find_registration(int index) {
  return std::ranges::find_if(registrations, [&](const Registration& registration) {
    return registration.thread == &runtime::current_thread() && registration.index == index;
  });
}

// One that has lapsed does no harm, since the kernel then refuses the index.
void note_registration(int index, uint64_t ring) {
  const code::LockedMemory memory(code::process_memory);
  if (Registration* old = find_registration(index); old != registrations.end()) registrations.erase(old);
  registrations.push_back({&runtime::current_thread(), index, ring});
}

void show_asleep(const Ring& ring) {
  if ((ring.flags & IORING_SETUP_SQPOLL) == 0) return;
  const uint32_t status = read_guest<uint32_t>(ring.queue + ring.status).value_or(IORING_SQ_NEED_WAKEUP);
  if ((status & IORING_SQ_NEED_WAKEUP) == 0)
    std::ignore = write_guest(ring.queue + ring.status, status | IORING_SQ_NEED_WAKEUP);
}

void add(const Ring& ring) {
  constexpr size_t kFewRings = 16;
  const code::LockedMemory memory(code::process_memory);
  const bool sweeps = rings.size() >= kFewRings && std::has_single_bit(rings.size());
  rings.erase_if([&](const Ring& old) {
    if (old.id == ring.id || (old.queue != 0 && old.queue == ring.queue)) return true;
    return sweeps &&
           (old.queue != 0 ? memory->space.regions.find(old.queue) == nullptr : id_of(old.fd) != old.id);
  });
  rings.insert(std::ranges::lower_bound(rings, ring.id, {}, &Ring::id), ring);
}

// Both structures of offsets end in the address of memory that the guest supplies.
template <typename Offsets>
uint64_t supplied_memory(const Offsets& offsets) {
  return std::bit_cast<std::array<uint64_t, sizeof offsets / 8>>(offsets).back();
}

void hide_newer_operations(Address probe, unsigned count) {
  io_uring_probe header;
  if (!copy_from_guest(&header, probe, sizeof header) || header.last_op < kOperationLimit) return;
  for (unsigned operation = kOperationLimit; operation < std::min<unsigned>(count, header.ops_len); ++operation)
    std::ignore = write_guest(probe + sizeof(io_uring_probe) + (operation * sizeof(io_uring_probe_op)),
                              io_uring_probe_op{});
  header.last_op = kOperationLimit - 1;
  header.ops_len = std::min(header.ops_len, kOperationLimit);
  std::ignore = write_guest(probe, header);
}

// The kernel writes to these by their pages, whatever their protection.
void lend_registered_buffers(unsigned operation, Address argument, unsigned count) {
  if (operation == IORING_REGISTER_BUFFERS) lend_vector(argument, count);
  if (operation == IORING_REGISTER_BUFFERS2) {
    if (const auto request = read_guest<io_uring_rsrc_register>(argument))
      lend_vector(request->data, request->nr);
  }
  if (operation == IORING_REGISTER_BUFFERS_UPDATE) {
    if (const auto request = read_guest<io_uring_rsrc_update2>(argument))
      lend_vector(request->data, request->nr);
  }
}

}  // namespace

uint64_t Claim::address_of(uint32_t index) const {
  uint32_t slot = (first + index) & (ring.capacity - 1);
  if ((ring.flags & kNoIndices) == 0)
    slot = read_guest<uint32_t>(ring.queue + ring.indices + (slot * sizeof slot)).value_or(UINT32_MAX);
  const uint64_t size = sizeof(io_uring_sqe) * ((ring.flags & IORING_SETUP_SQE128) != 0 ? 2 : 1);
  return slot < ring.capacity ? ring.entries + (slot * size) : 0;
}

void Claim::give_up() const {
  const code::LockedMemory memory(code::process_memory);
  Ring* current = find(ring.id);
  if (current != nullptr && current->claimed_until == first + count) current->claimed_until.reset();
}

std::optional<Claim> claim_entries(RingName name, uint32_t wanted) {
  uint64_t id = name.is_registered ? 0 : id_of(name.number);
  for (code::LockedMemory memory(code::process_memory);;) {
    if (const Registration* found = name.is_registered ? find_registration(name.number) : registrations.end();
        found != registrations.end()) {
      id = found->ring;
    }
    Ring* ring = find(id);
    if (ring == nullptr) return std::nullopt;
    const auto head = ring->entries == 0 ? std::nullopt : read_guest<uint32_t>(ring->queue + ring->head);
    const auto tail = read_guest<uint32_t>(ring->queue + ring->tail);
    if (!head || !tail) return Claim{*ring, 0, 0};
    std::atomic_thread_fence(std::memory_order_acquire);
    if (const uint32_t ahead = ring->claimed_until.value_or(*head) - *head;
        ahead != 0 && ahead <= ring->capacity) {
      const timespec moment = {0, 20'000};
      memory.while_unlocked([&] { sys(SYS_nanosleep, &moment); });
      continue;
    }
    if ((ring->flags & IORING_SETUP_SQPOLL) != 0) wanted = UINT32_MAX;
    const uint32_t count = std::min({wanted, *tail - *head, ring->capacity});
    ring->claimed_until = *head + count;
    return Claim{*ring, *head, count};
  }
}

bool has_polled_rings() { return any_polled.load(std::memory_order_relaxed); }

void note_ring_mapping(const Arguments& words, uint64_t address) {
  const uint64_t offset = words[5];
  if ((words[3] & (MAP_SHARED | MAP_ANONYMOUS)) != MAP_SHARED) return;
  const uint64_t id = id_of(static_cast<int>(words[4]));
  Ring mapped;
  {
    const code::LockedMemory memory(code::process_memory);
    rings.erase_if(
        [&](const Ring& old) { return old.id != id && (old.queue == address || old.entries == address); });
    Ring* ring = find(id);
    if (ring == nullptr) return;
    if (offset == IORING_OFF_SQES) ring->entries = address;
    // The two queues are the same memory.
    if (offset == IORING_OFF_SQ_RING || (offset == IORING_OFF_CQ_RING && ring->queue == 0))
      ring->queue = address;
    mapped = *ring;
  }
  if (mapped.queue == address) show_asleep(mapped);
}

long sys_io_uring_setup(unsigned capacity, Address parameters) {
  auto host = read_guest<io_uring_params>(parameters);
  if (!host) return -EFAULT;
  const uint32_t flags = host->flags;
  const bool is_polled = (flags & IORING_SETUP_SQPOLL) != 0;
  if ((flags & ~kKnownSetupFlags) != 0 || (is_polled && (flags & kNotWithPolling) != 0)) return -EINVAL;
  if (is_polled) host->flags = (flags & ~(kPolling | IORING_SETUP_SINGLE_ISSUER)) | IORING_SETUP_SUBMIT_ALL;
  memory::end_solitude();
  const long result = host_call(SYS_io_uring_setup, capacity, &*host);
  if (result < 0) return result;
  const bool has_file = (flags & kOnlyRegistered) == 0;
  Descriptor file(has_file ? result : -EBADF);
  // Before this feature's Linux 5.17, rings may share an inode.
  if ((host->features & IORING_FEAT_CQE_SKIP) == 0) return -ENOSYS;
  host->flags = flags;
  host->features &= kKnownFeatures;
  if (!write_guest(parameters, *host)) return -EFAULT;

  const io_sqring_offsets& offsets = host->sq_off;
  Ring ring = {has_file ? id_of(file.get()) : ++last_fileless_id,
               file.release(),
               flags,
               host->sq_entries,
               offsets.head,
               offsets.tail,
               offsets.flags,
               offsets.array};
  if ((flags & kGuestsMemory) != 0) {
    ring.queue = supplied_memory(host->cq_off);
    ring.entries = supplied_memory(offsets);
    show_asleep(ring);
  }
  add(ring);
  if (!has_file) note_registration(static_cast<int>(result), ring.id);
  if (is_polled) any_polled = true;
  set_watch(kRings, true);
  return result;
}

long sys_io_uring_register(int fd, unsigned flagged_operation, Address argument, unsigned count) {
  const unsigned operation = flagged_operation & ~kUsesRegisteredRing;
  if (operation > kLastRegistration) return -EINVAL;
  lend_registered_buffers(operation, argument, count);
  const long result = host_call(SYS_io_uring_register, fd, flagged_operation, argument, count);
  if (result == 0 && operation == IORING_REGISTER_PROBE) hide_newer_operations(argument, count);
  for (long i = 0; operation == IORING_REGISTER_RING_FDS && i < result; ++i) {
    if (const auto done = read_guest<io_uring_rsrc_update>(argument + (i * sizeof(io_uring_rsrc_update))))
      note_registration(static_cast<int>(done->offset), id_of(static_cast<int>(done->data)));
  }
  return result;
}

}  // namespace transom::os
