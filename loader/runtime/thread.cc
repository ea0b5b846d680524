#include "loader/runtime/thread.h"
#include "loader/helpers/float_unit.h"

#include <sched.h>

#include "loader/base/big_storage.h"
#include "loader/base/host.h"
#include "loader/base/host_clone.h"
#include "loader/base/syscall.h"
#include "loader/runtime/internals.h"
#include "loader/runtime/os.h"

namespace transom::runtime {
namespace {

constexpr ptrdiff_t from_state(size_t offset) { return static_cast<ptrdiff_t>(offset) - THREAD_STATE; }
static_assert(offsetof(Thread, state) == THREAD_STATE);
static_assert(from_state(offsetof(Thread, registers.gpr)) == THREAD_GPRS);
static_assert(from_state(offsetof(Thread, registers.flags)) == THREAD_FLAGS);
static_assert(from_state(offsetof(Thread, registers.rip)) == THREAD_FLAGS + 24);
static_assert(from_state(offsetof(Thread, lookup_slot)) == THREAD_LOOKUP_SLOT);
static_assert(from_state(offsetof(Thread, return_stack_pointer)) == THREAD_RETURN_STACK_POINTER);
static_assert(from_state(offsetof(Thread, return_pair)) == THREAD_RETURN_PAIR);
static_assert(from_state(offsetof(Thread, loader_stack_top)) == THREAD_LOADER_STACK_TOP);
static_assert(from_state(offsetof(Thread, return_stack_top)) == THREAD_RETURN_STACK_TOP);
static_assert(from_state(offsetof(Thread, second_way)) == THREAD_SECOND_WAY);
static_assert(from_state(offsetof(Thread, signal_pending)) == THREAD_SIGNAL_PENDING);
static_assert(from_state(offsetof(Thread, detours)) == THREAD_DETOURS);
static_assert(THREAD_DETOURS == abi::kDetoursOffset && DETOUR_PERIOD == abi::kDetourPeriod);
static_assert(abi::kNoGuestAddress == NO_GUEST_ADDRESS);

// A thread's memory, from the bottom up. Each part is touched from its top, and most of it never.
//
//   guard page, return stack | a page for stepping, signal stack | loader stack, Thread, ThreadInternals |
//   LookupTables
constexpr uint64_t kLargestPage = 64 * kKiB;
constexpr uint64_t kReturnStackSize = 256 * kKiB;
constexpr uint64_t kSignalStackSize = 128 * kKiB;
constexpr uint64_t kLoaderStackSize = 192 * kKiB;
constexpr uint64_t kStacksSize = kReturnStackSize + kSignalStackSize + kLoaderStackSize;
constexpr uint64_t kMemorySize = kLargestPage + kStacksSize + LookupTables::kSize;
static_assert(kStacksSize % kLargestPage == 0 && abi::kLookupTableSize == kLargestPage);
// Of a loader stack: more than a thread uses on its way into vfork.
constexpr uint64_t kLenderDepth = 24 * kKiB;

struct Storage {
  Thread thread;
  os::ThreadDataRoom os_room;
  ThreadInternals internals;
};

TRANSOM_MAIN_THREAD_STORAGE char main_thread_memory[kMemorySize];
constinit cache::Held process_held;

// A thread in the memory that starts at `bottom`, whose Storage lies below `top`.
Thread& lay_out(uint64_t bottom, uint64_t top) {
  const uint64_t address = align_down(top - sizeof(Storage), 64);
  auto* storage = new (to_pointer(address)) Storage;

  Thread& thread = storage->thread;
  thread.internals = &storage->internals;
  thread.os_data = os::create_thread_data(storage->os_room);
  thread.internals->lookup_tables.start(thread, bottom + kStacksSize);
  thread.loader_stack_top = address;
  thread.return_stack_top = bottom + kReturnStackSize;
  thread.internals->return_stack = {bottom, thread.return_stack_top};
  thread.internals->stepping.buffer = thread.return_stack_top;
  thread.signal_stack = {thread.return_stack_top + host.page_size, thread.return_stack_top + kSignalStackSize};
  code::process_memory.lock()->readers.add(thread.reader);
  return thread;
}

// Nearly every thread touches most pages of its lookup table, first to read and then to write: one call saves
// two faults a page. It takes in as much of the loader stack as is asked for.
Thread* settle_in(uint64_t memory, uint64_t stack_depth) {
  const uint64_t bottom = align_up(memory, kLargestPage);
  if (failed(sys(SYS_mprotect, bottom, host.page_size, PROT_NONE))) return nullptr;
  const uint64_t table = bottom + kStacksSize;
  const uint64_t first = align_down(table - sizeof(Storage) - stack_depth, host.page_size);
  sys(SYS_madvise, first, table + abi::kLookupTableSize - first, MADV_POPULATE_WRITE);
  return &lay_out(bottom, table);
}

void inherit(Thread& child, const Thread& parent) {
  child.internals->held = parent.internals->held;
  child.state = parent.state;
  child.registers = parent.registers;
}

// Frees all but the memory that it returns.
Range dismantle(code::Readers& readers, Thread& thread) {
  readers.remove(thread.reader);
  thread.internals->exec_arguments.reset();
  return thread.internals->memory;
}

void unmap(Range memory) {
  if (!memory.empty()) sys(SYS_munmap, memory.begin, memory.size());
}

}  // namespace

void start_main_thread(ThreadEntry entry, void* argument) {
  Thread& thread = *settle_in(to_address(main_thread_memory), 28 * kKiB);
  asm volatile("msr tpidr_el0, %0" : : "r"(&thread) : "memory");
  thread.internals->held = &process_held;
  thread.state.stubs = {.outer_miss = to_address(transom_outer_miss),
                        .inner_miss = to_address(transom_inner_miss),
                        .return_miss = to_address(transom_return_miss),
                        .redo = to_address(transom_redo),
                        .system_call = to_address(transom_system_call_stub),
                        .helper = to_address(transom_helper_stub),
                        .link = to_address(transom_link_stub)};
  helpers::adopt_host_features(thread.state, host.hwcap, host.hwcap2);
  thread.set_rflags(0);
  transom_start_thread(thread, argument, entry);
}

Thread* create_thread(const Thread& parent) {
  const long memory = map_for_loader(0, kMemorySize, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK);
  if (failed(memory)) return nullptr;
  Thread* thread = settle_in(memory, kKiB);
  if (thread == nullptr) {
    sys(SYS_munmap, memory, kMemorySize);
    return nullptr;
  }
  thread->internals->memory = {to_word(memory), memory + kMemorySize};
  inherit(*thread, parent);
  return thread;
}

Thread* create_vfork_child(const Thread& parent) {
  if (parent.borrows_memory) return create_thread(parent);
  const uint64_t bottom = parent.internals->return_stack.begin;
  Thread& child = lay_out(bottom, parent.loader_stack_top - kLenderDepth);
  child.borrows_memory = true;
  child.internals->lookup_tables.borrow(child, parent, parent.internals->lookup_tables);
  // If the parent is very deep it loses some return pairs to the child's, which only makes those returns
  // slower.
  child.return_stack_top = std::max(parent.return_stack_pointer, bottom + (kReturnStackSize / 2));
  inherit(child, parent);
  return &child;
}

long clone_thread(Thread& child, uint64_t flags, uint64_t parent_tid, uint64_t child_tid, ThreadEntry entry,
                  void* argument) {
  ThreadInternals& internals = *child.internals;
  if ((flags & CLONE_FILES) == 0) {
    internals.own_held = *internals.held;
    internals.own_held.shared = false;
    internals.held = &internals.own_held;
  }
  Thread& parent = current_thread();
  if ((flags & CLONE_THREAD) != 0 && parent.internals->id == 0) learn_own_id(parent);
  return transom_clone(flags | CLONE_SETTLS, child.loader_stack_top, parent_tid, &child, child_tid,
                       to_address(entry), &child, argument);
}

void learn_own_id(Thread& thread) { thread.internals->id = static_cast<int>(sys(SYS_gettid)); }

void destroy_thread(Thread* thread) {
  const Range memory = dismantle(code::process_memory.lock()->readers, *thread);
  unmap(memory);
}

void exit_thread(int status) {
  const Range memory = dismantle(code::process_memory.lock()->readers, current_thread());
  transom_unmap_and_exit(memory.begin, memory.size(), status);
}

ForkLock::ForkLock(bool copies_memory) {
  memory_.emplace(code::process_memory);
  (*memory_)->aliases.before_handing_on(copies_memory);
  heap_.emplace(loader_heap);
}

void ForkLock::release() {
  heap_.reset();
  memory_.reset();
}

void forget_other_threads() {
  Thread& own = current_thread();
  process_held = *own.internals->held;
  own.internals->held = &process_held;
  own.internals->id = 0;
  const code::LockedMemory memory(code::process_memory);
  memory->aliases.give_up_all_views();
  for (code::Reader* reader = memory->readers.first(); reader != nullptr;) {
    Thread& other = thread_of(*std::exchange(reader, reader->next));
    if (&other == &own) continue;
    // A borrower keeps what it runs in.
    if (other.internals->memory.contains(to_address(&own))) other.internals->memory = {};
    unmap(dismantle(memory->readers, other));
  }
}

void read_vector_registers(abi::Vector (&vectors)[abi::kGuestRegisters]) { transom_read_vectors(vectors); }
void write_vector_registers(const abi::Vector (&vectors)[abi::kGuestRegisters]) {
  transom_write_vectors(vectors);
}

}  // namespace transom::runtime
