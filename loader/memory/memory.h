// The guest's address space. The functions named after system calls take x86-64 arguments, and return what the
// kernel would.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "loader/abi/cache_layout.h"
#include "loader/base/bits.h"
#include "loader/base/watches.h"
#include "loader/code/generated.h"
#include "loader/memory/program_areas.h"
#include "loader/space/region_table.h"

namespace transom::memory {

// The personality flag. An i386 program with no PT_GNU_STACK starts with it.
inline constinit std::atomic<bool> read_implies_exec = false;

inline int with_implied(int protection) {
  return (protection & PROT_READ) != 0 && read_implies_exec.load(std::memory_order_relaxed)
             ? protection | PROT_EXEC
             : protection;
}

long mmap(uint64_t address, uint64_t size, int protection, int flags, int fd, uint64_t offset);
long munmap(uint64_t address, uint64_t size);
long mprotect(uint64_t address, uint64_t size, int protection);
long mremap(uint64_t address, uint64_t size, uint64_t new_size, int flags, uint64_t new_address);
long madvise(uint64_t address, uint64_t size, int advice);
bool discards_contents(int advice);
long msync(uint64_t address, uint64_t size, int flags);
long mincore(uint64_t address, uint64_t size, uint64_t vector);
long mbind(uint64_t address, uint64_t size, int mode, uint64_t nodes, uint64_t node_limit, unsigned flags);
long set_mempolicy_home_node(uint64_t address, uint64_t size, uint64_t node, uint64_t flags);
long process_madvise(int process, uint64_t vector, uint64_t length, int advice, unsigned flags);
long brk(uint64_t address);
long shmat(int id, uint64_t address, int flags);
long shmdt(uint64_t address);
long memfd_create(uint64_t name, unsigned flags);

// The guest has read the first bytes of a file to the start of a page.
void notice_start_of_file(int fd, uint64_t buffer);

// Something else is about to share this process's memory: clone with CLONE_VM but not CLONE_VFORK, or io_setup.
// (mmap and shmat see to it themselves.) The guest goes on in ordered code.
void end_solitude();
// Call in the child of a fork, which lacks what was advised MADV_DONTFORK.
void forget_withheld();
// Call when a vfork child has let its parent go.
void after_vfork();

// The loader write-protects writable pages that hold translated code, and grows stacks itself, at a fault. The
// kernel's own accesses there would fail. This says whether any might now.
inline bool hinders_kernel() { return (watches & (kProtectedPages | kGrowingStacks)) != 0; }
// Grows a stack to this address, if an access by the guest would.
void allow_kernel_access(uint64_t address);
// Lifts the write protection from the buffer too. See code::ThreadHooks for how it stays off.
void allow_kernel_writes(Range buffer);
// The kernel may write there at any time, for as long as it is mapped.
void lend_to_kernel(Range buffer);
// A write that starts at the buffer's beginning ends at the first byte that is not writable.
// One that starts at 0 stands for a write to anywhere.
Range writable_part(const Space& space, Range buffer);

// The guest's code in this range changed behind the loader's back: /proc/self/mem, process_vm_writev.
void code_changed(Range range);

// Maps a copy of an ELF image that the loader carries (the vDSO) as readable, executable guest memory. `sha256`
// is that of the image. Returns its address, or 0.
uint64_t map_builtin(std::span<const uint8_t> image, const abi::ModuleId& sha256);

struct Mapping {
  Range range;
  int protection;  // as the guest set it
  Role role;
};

// The lowest guest mapping that ends above `address`, for /proc/self/maps; its range is empty if there is none.
// Whatever the host has mapped outside these is the loader's.
Mapping next_mapping(uint64_t address);

}  // namespace transom::memory
