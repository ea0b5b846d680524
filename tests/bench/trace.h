// The file in which every QEMU process of a run counts the blocks that it executes.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <span>

#include "tests/bench/front_end.h"

namespace transom::bench {

// A straight run of AArch64 instructions, as one process met it. Its instruction words follow it; those of
// another processor are left as zeros.
struct Block {
  uint64_t executions;
  uint64_t offset;  // in its file
  uint32_t file;    // an index into Trace::files
  uint32_t length;

  static constexpr size_t size_for(size_t length) { return sizeof(Block) + (4 * length + 7) / 8 * 8; }
  [[nodiscard]] std::span<uint32_t> words() { return {reinterpret_cast<uint32_t*>(this + 1), length}; }
};

// Starts as zeros. The file is sparse.
struct Trace {
  static constexpr size_t kFileSize = size_t{4} << 30;
  static constexpr size_t kMaxFiles = 1 << 16;

  uint64_t system_calls;
  uint64_t file_count;
  uint64_t blocks_size;
  // The paths of all that any process has mapped; the first, empty, stands for anonymous memory.
  std::array<std::array<char, 256>, kMaxFiles> files;
  bool models_front_end;
  FrontEndRecord front_end;

  Block& block_at(uint64_t offset) {
    return *reinterpret_cast<Block*>(reinterpret_cast<char*>(this + 1) + offset);
  }

  // Null on failure.
  static Trace* map(const char* path) {
    const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (descriptor < 0) return nullptr;
    void* memory = ftruncate(descriptor, kFileSize) == 0
                       ? mmap(nullptr, kFileSize, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                       : MAP_FAILED;
    close(descriptor);
    return memory == MAP_FAILED ? nullptr : static_cast<Trace*>(memory);
  }
};

}  // namespace transom::bench
