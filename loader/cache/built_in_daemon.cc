#include "loader/cache/built_in_daemon.h"

#include <elf.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstring>
#include <span>

#include "loader/base/bits.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"

// The daemon's ELF file, aligned to the largest page, in an executable segment: see daemon_file.S.
extern "C" [[gnu::visibility("hidden")]] const char transom_daemon_file[];

namespace transom::cache {
namespace {

constexpr uint64_t kStackSize = 8 * kMiB;
constexpr uint64_t kStartBlockSize = 4 * kKiB;

long map_memory(uint64_t size) {
  return sys(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

// The code's pages move, so they stay shared with the file and are never writable. Returns the load address.
long load(std::span<const Elf64_Phdr> segments) {
  uint64_t size = 0;
  for (const Elf64_Phdr& segment : segments) size = std::max(size, segment.p_vaddr + segment.p_memsz);
  const long base = map_memory(size);
  if (failed(base)) return base;
  const Elf64_Phdr* code = nullptr;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    if ((segment.p_flags & PF_X) != 0) {
      code = &segment;
    } else {
      std::memcpy(to_pointer(base + segment.p_vaddr), transom_daemon_file + segment.p_offset, segment.p_filesz);
    }
  }
  if (code == nullptr || code->p_offset != 0) return -ENOEXEC;
  const uint64_t length = align_up(code->p_filesz, host.page_size);
  return sys(SYS_mremap, transom_daemon_file, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, base);
}

}  // namespace

bool has_built_in_daemon() { return transom_daemon_file[0] == ELFMAG0; }

long run_built_in_daemon(const char* const* arguments) {
  const Elf64_Ehdr header = *to_pointer<const Elf64_Ehdr>(to_address(transom_daemon_file));
  const long stack = map_memory(kStackSize);
  if (failed(stack)) return stack;
  const long base =
      load({to_pointer<const Elf64_Phdr>(to_address(transom_daemon_file) + header.e_phoff), header.e_phnum});
  if (failed(base)) return base;

  // The count, the arguments, an empty environment, and the auxiliary vector.
  auto* const block = to_pointer<uint64_t>(stack + kStackSize - kStartBlockSize);
  uint64_t* next = block + 1;
  for (; arguments[*block] != nullptr; ++*block) *next++ = to_address(arguments[*block]);
  next += 2;
  for (const uint64_t* pair = host.auxv; pair[0] != AT_NULL; pair += 2) {
    *next++ = pair[0];
    switch (pair[0]) {
      case AT_PHDR: *next++ = base + header.e_phoff; break;
      case AT_PHNUM: *next++ = header.e_phnum; break;
      case AT_ENTRY: *next++ = base + header.e_entry; break;
      case AT_SECURE: *next++ = 0; break;
      default: *next++ = pair[1];
    }
  }
  const stack_t no_stack = {.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  sys(SYS_sigaltstack, &no_stack, nullptr);
  asm volatile("msr fpcr, xzr; mov sp, %0; mov x0, xzr; mov x29, xzr; br %1"
               :
               : "r"(block), "r"(base + header.e_entry)
               : "x0", "memory");
  __builtin_unreachable();
}

}  // namespace transom::cache
