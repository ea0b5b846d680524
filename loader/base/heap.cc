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

constexpr size_t kSmallest = 16;
constexpr size_t kArenaSize = 2 * kMiB;

TRANSOM_FIRST_HEAP_STORAGE alignas(16) char first_arena[2 * Heap::kLargestBlock];
// Large enough that a guest with a tight hard limit on its address space still gets translations.
TRANSOM_SPARE_STORAGE alignas(16) char spare_arena[kArenaSize];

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

void Heap::open_arena() {
  const unsigned opened = arenas_opened_++;
  arena_ = opened == 0 ? first_arena : opened == 1 ? spare_arena : map_or_die(kArenaSize);
  arena_left_ = opened == 0 ? sizeof first_arena : kArenaSize;
}

void* Heap::take(size_t size) {
  const unsigned index = size_class(size);
  if (FreeBlock* block = free_blocks_[index]) {
    free_blocks_[index] = block->next;
    return block;
  }
  const size_t rounded = size_t{1} << index;
  if (rounded > arena_left_) open_arena();
  arena_left_ -= rounded;
  return std::exchange(arena_, arena_ + rounded);
}

void Heap::give_back(void* block, size_t size) {
  FreeBlock*& first = free_blocks_[size_class(size)];
  TRANSOM_ASSERT(block != first);
  first = new (block) FreeBlock{first};
}

void* allocate(size_t size) {
  return size > Heap::kLargestBlock ? map_or_die(size) : loader_heap.lock()->take(size);
}

void release(void* block, size_t size) {
  if (block == nullptr) return;
  if (size > Heap::kLargestBlock) {
    sys(SYS_munmap, block, size);
  } else {
    loader_heap.lock()->give_back(block, size);
  }
}

char* duplicate(std::string_view text) {
  auto* copy = static_cast<char*>(allocate(text.size() + 1));
  std::memcpy(copy, text.data(), text.size());
  copy[text.size()] = '\0';
  return copy;
}

}  // namespace transom
