// The loader's own memory. Running out of it ends the process with a message.
#pragma once

#include <bit>
#include <cstddef>
#include <new>
#include <string_view>
#include <utility>

#include "loader/base/lock.h"

namespace transom {

// Aligned to 16 bytes, and not cleared.
void* allocate(size_t size);
void release(void* block, size_t size);
// A NUL-terminated copy, to be released with size + 1.
char* duplicate(std::string_view text);

template <typename T, typename... Arguments>
T* create(Arguments&&... arguments) {
  return new (allocate(sizeof(T))) T{std::forward<Arguments>(arguments)...};
}

template <typename T>
void destroy(T* object) {
  object->~T();
  release(object, sizeof(T));
}

// mmap for the loader's own needs, which the guest's soft RLIMIT_AS and RLIMIT_DATA must not starve.
long map_for_loader(uint64_t address, size_t size, int protection, int flags, int fd = -1, uint64_t offset = 0);

// Blocks come in powers of two, from a list of free ones or else from the end of the current arena.
class Heap {
 public:
  static constexpr size_t kLargestBlock = 256 * kKiB;

  void* take(size_t size);
  void give_back(void* block, size_t size);

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  void open_arena();

  FreeBlock* free_blocks_[std::bit_width(kLargestBlock)] = {};
  char* arena_ = nullptr;
  size_t arena_left_ = 0;
  unsigned arenas_opened_ = 0;
};

// What allocate() and release() use. Others only hold it across fork.
inline constinit Guarded<Heap> loader_heap;

}  // namespace transom
