// A QEMU plugin that counts into a Trace. The counters are shared memory, so fork, exec, exit and a daemon that
// never exits need no special case. Options: trace=PATH, then front_end=on to play each thread through a
// FrontEnd.
#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "tests/bench/trace.h"

// The part of QEMU's plugin interface that is used here; no package ships its header.
extern "C" {
size_t qemu_plugin_tb_n_insns(const void* block);
uint64_t qemu_plugin_tb_vaddr(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
const void* qemu_plugin_insn_haddr(const void* instruction);
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*callback)(unsigned, void*), int flags,
                                          void* data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void*));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t));
[[gnu::weak]] void* qemu_plugin_scoreboard_new(size_t size);

// Only its start.
struct QemuInfo {
  const char* target_name;
};

// QEMU 9, which brought scoreboards, refuses version 1, and older ones refuse any other.
int qemu_plugin_version = qemu_plugin_scoreboard_new ? 2 : 1;
}

namespace transom::bench {
namespace {

struct Mapping {
  uint64_t begin;
  uint64_t end;
  uint64_t offset;
  uint32_t file;
};

Trace* trace;
bool is_aarch64;
std::vector<Mapping> mappings;  // QEMU translates under a lock
std::atomic<bool> mappings_changed = true;

uint64_t add(uint64_t& counter, uint64_t amount) {
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

// Two processes may add the same path at once, which does no harm.
uint32_t file_number(const char* path) {
  if (path[0] != '/') return 0;
  for (uint64_t i = trace->file_count; i > 0; --i) {
    if (std::strcmp(trace->files[i].data(), path) == 0) return i;
  }
  const uint64_t number = add(trace->file_count, 1) + 1;
  std::snprintf(trace->files.at(number).data(), trace->files[0].size(), "%s", path);
  return number;
}

void read_mappings() {
  std::FILE* maps = std::fopen("/proc/self/maps", "re");
  if (!maps) return;
  mappings.clear();
  for (std::array<char, 512> line; std::fgets(line.data(), line.size(), maps);) {
    Mapping mapping = {};
    std::array<char, 256> path = {};
    std::sscanf(line.data(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %255[^\n]", &mapping.begin,
                &mapping.end, &mapping.offset, path.data());
    mapping.file = file_number(path.data());
    mappings.push_back(mapping);
  }
  std::fclose(maps);
}

// Each thread has a core to itself, which starts cold.
void play(unsigned, void* block) {
  thread_local const auto front_end = std::make_unique<FrontEnd>(trace->front_end);
  front_end->execute(*static_cast<const PlacedBlock*>(block));
}

void on_translation(uint64_t, void* translated) {
  const size_t length = qemu_plugin_tb_n_insns(translated);
  const void* code = qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translated, 0));
  const uint64_t at = add(trace->blocks_size, Block::size_for(length));
  if (sizeof(Trace) + at + Block::size_for(length) > Trace::kFileSize) std::abort();
  Block& block = trace->block_at(at);
  block.length = length;
  if (is_aarch64) std::memcpy(block.words().data(), code, 4 * length);

  if (mappings_changed.exchange(false)) read_mappings();
  block.offset = reinterpret_cast<uint64_t>(code);
  const auto mapping = std::ranges::upper_bound(mappings, block.offset, {}, &Mapping::end);
  if (mapping != mappings.end() && mapping->begin <= block.offset && mapping->file != 0) {
    block.file = mapping->file;
    block.offset += mapping->offset - mapping->begin;
  }
  const auto count = [](unsigned, void* executions) { add(*static_cast<uint64_t*>(executions), 1); };
  qemu_plugin_register_vcpu_tb_exec_cb(translated, count, 0, &block.executions);
  if (trace->models_front_end) {
    // QEMU does not say when it drops a block, so this is never freed.
    auto* placed = new PlacedBlock{qemu_plugin_tb_vaddr(translated), block.words()};
    qemu_plugin_register_vcpu_tb_exec_cb(translated, play, 0, placed);
  }
}

}  // namespace

extern "C" int qemu_plugin_install(uint64_t id, const QemuInfo* info, int argc, char** argv) {
  constexpr std::string_view kOption = "trace=";
  constexpr int64_t kMremap = 216;
  constexpr int64_t kMmap = 222;
  if (argc < 1 || !std::string_view(argv[0]).starts_with(kOption)) return 1;
  trace = Trace::map(argv[0] + kOption.size());
  if (!trace) return 1;
  is_aarch64 = std::string_view(info->target_name) == "aarch64";
  trace->models_front_end = argc > 1 && std::string_view(argv[1]) == "front_end=on";
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, [](uint64_t, unsigned, int64_t) { add(trace->system_calls, 1); });
  qemu_plugin_register_vcpu_syscall_ret_cb(id, [](uint64_t, unsigned, int64_t number) {
    if (number == kMmap || number == kMremap) mappings_changed = true;
  });
  return 0;
}

}  // namespace transom::bench
