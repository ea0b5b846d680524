#include "loader/linux/i386/robust_list.h"

#include <linux/futex.h>

#include <bit>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/siblings.h"

namespace transom::os::i386 {
namespace {

constexpr uint32_t kInheritsPriority = 1;  // in a pointer to an entry

struct Head {
  uint32_t first;
  int32_t futex_offset;
  uint32_t pending;  // is being locked or unlocked
};

struct List {
  Address head;
  uint32_t owner;
};

// Returns the word as it was, or nothing if it cannot be reached.
std::optional<uint32_t> mark_if_owned(Address word, uint32_t owner) {
  using Block = std::array<uint32_t, 4>;
  const Address address = align_down(word, sizeof(Block));
  for (;;) {
    const std::optional<Block> old = read_guest<Block>(address);
    if (!old) return std::nullopt;
    Block marked = *old;
    uint32_t& value = marked[(word - address) / sizeof(uint32_t)];
    const uint32_t before = std::exchange(value, (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
    if ((before & FUTEX_TID_MASK) != owner) return before;
    const long result = transom_guarded_swap(std::bit_cast<unsigned __int128>(*old),
                                             std::bit_cast<unsigned __int128>(marked), to_pointer(address));
    if (result != kSwapMismatch) return result == 0 ? std::optional(before) : std::nullopt;
  }
}

// The kernel itself wakes those who wait on a futex that inherits priority.
void release_entry(const Head& head, uint32_t entry, uint32_t owner) {
  const uint32_t word = (entry & ~kInheritsPriority) + head.futex_offset;
  const std::optional<uint32_t> old = word % sizeof(uint32_t) == 0 ? mark_if_owned(word, owner) : std::nullopt;
  if (!old || (entry & kInheritsPriority) != 0) return;
  const uint32_t old_owner = *old & FUTEX_TID_MASK;
  // The thread may have unlocked the pending one, and not yet woken a waiter.
  if (old_owner == owner ? (*old & FUTEX_WAITERS) != 0 : old_owner == 0 && entry == head.pending)
    sys(SYS_futex, word, FUTEX_WAKE, 1);
}

void release(const List& list) {
  const std::optional<Head> head = read_guest<Head>(list.head);
  if (!head) return;
  std::optional<uint32_t> entry = head->first;
  for (int left = ROBUST_LIST_LIMIT; left != 0 && entry && *entry != list.head; --left) {
    // Its next owner may change the link.
    const std::optional<uint32_t> next = read_guest<uint32_t>(*entry & ~kInheritsPriority);
    if (*entry != head->pending) release_entry(*head, *entry, list.owner);
    entry = next;
  }
  if (head->pending != 0) release_entry(*head, head->pending, list.owner);
}

// Spares most threads the question of their id.
bool holds_any(Address list) {
  const std::optional<Head> head = list != 0 ? read_guest<Head>(list) : std::nullopt;
  return head && (head->first != list || head->pending != 0);
}

}  // namespace

void release_robust_futexes() {
  const Address list = thread_data().i386_robust_list;
  if (holds_any(list)) release({list, static_cast<uint32_t>(sys(SYS_gettid))});
}

void release_all_robust_futexes() {
  release_robust_futexes();
  Array<List> lists;
  {
    const code::LockedMemory memory(code::process_memory);
    for_each_sibling(memory->readers, [&](runtime::Thread& other) {
      const Address list = thread_data(other).i386_robust_list;
      if (holds_any(list)) lists.push_back({list, static_cast<uint32_t>(runtime::id_of(other))});
    });
  }
  for (const List& list : lists) release(list);
  lists.reset();
}

long sys_set_robust_list(Address head, uint32_t size) {
  if (size != sizeof(Head)) return -EINVAL;
  thread_data().i386_robust_list = head;
  return 0;
}

long sys_get_robust_list(int id, Address head, Address size) {
  if (id != 0 && id != sys(SYS_gettid)) return -EPERM;
  return answer(answer(0, size, uint32_t{sizeof(Head)}), head, thread_data().i386_robust_list);
}

}  // namespace transom::os::i386
