#include "loader/base/heap.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "loader/base/big_storage.h"
#include "loader/base/bits.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"

namespace transom {
namespace {

// Blocks come in powers of two, from a list of free ones or else from the end of the current arena. The spare
// arena is large enough that a guest with a tight hard limit on its address space still gets translations.
constexpr size_t kSmallest = 16;
constexpr size_t kLargest = 256 * kKiB;
constexpr size_t kArenaSize = 2 * kMiB;

struct FreeBlock {
  FreeBlock* next;
};

TRANSOM_FIRST_HEAP_STORAGE alignas(16) char first_arena[2 * kLargest];
TRANSOM_SPARE_STORAGE alignas(16) char spare_arena[kArenaSize];
constinit bool spare_used = false;
constinit Mutex mutex;
constinit FreeBlock* free_blocks[std::bit_width(kLargest)] = {};
constinit char* arena = first_arena;
constinit size_t arena_left = sizeof first_arena;

unsigned size_class(size_t size) { return std::bit_width(std::max(size, kSmallest) - 1); }

char* map_or_die(size_t size) {
  const long result = map_for_loader(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (failed(result)) fatal(kCannotRun, "cannot get memory for the loader: ", error_text(result));
  return to_pointer<char>(result);
}

}  // namespace

long map_for_loader(uint64_t address, size_t size, int protection, int flags, int fd, uint64_t offset) {
  long result = sys(SYS_mmap, address, size, protection, flags, fd, offset);
  if (result != -ENOMEM) return result;
  constexpr int kResources[] = {RLIMIT_AS, RLIMIT_DATA};
  rlimit limits[std::size(kResources)] = {};
  for (size_t i = 0; i < std::size(kResources); ++i) {
    sys(SYS_prlimit64, 0, kResources[i], nullptr, &limits[i]);
    const rlimit raised = {limits[i].rlim_max, limits[i].rlim_max};
    sys(SYS_prlimit64, 0, kResources[i], &raised);
  }
  result = sys(SYS_mmap, address, size, protection, flags, fd, offset);
  for (size_t i = 0; i < std::size(kResources); ++i) sys(SYS_prlimit64, 0, kResources[i], &limits[i]);
  return result;
}

void* allocate(size_t size) {
  if (size > kLargest) return map_or_die(size);
  const unsigned index = size_class(size);
  const Lock lock(mutex);
  if (FreeBlock* block = free_blocks[index]) {
    free_blocks[index] = block->next;
    return block;
  }
  const size_t rounded = size_t{1} << index;
  if (rounded > arena_left) {
    arena = std::exchange(spare_used, true) ? map_or_die(kArenaSize) : spare_arena;
    arena_left = kArenaSize;
  }
  arena_left -= rounded;
  return std::exchange(arena, arena + rounded);
}

void release(void* block, size_t size) {
  if (block == nullptr) return;
  if (size > kLargest) {
    sys(SYS_munmap, block, size);
    return;
  }
  const Lock lock(mutex);
  FreeBlock*& first = free_blocks[size_class(size)];
  first = new (block) FreeBlock{first};
}

char* duplicate(std::string_view text) {
  auto* copy = static_cast<char*>(allocate(text.size() + 1));
  std::memcpy(copy, text.data(), text.size());
  copy[text.size()] = '\0';
  return copy;
}

Mutex& heap_mutex() { return mutex; }

}  // namespace transom
