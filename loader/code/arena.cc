#include "loader/code/arena.h"

#include <algorithm>

#include "loader/base/big_storage.h"
#include "loader/base/function_ref.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/code/readers.h"
#include "loader/code/traps.h"
#include "loader/memory/large_pages.h"

namespace transom::code {

struct Chunk {
  Range range;  // the thunks' area comes first
  uint64_t next;
  Thunks thunks;
  size_t living = 0;
  Array<PrivateUnit*> units = {};  // ascending
};

namespace {

constexpr uint64_t kChunkSize = kMiB;
constexpr uint64_t kTolerableWaste = 16 * kMiB;
constexpr uint32_t kStale = encode_brk(TRANSOM_TRAP_STALE);

// For a guest that has lowered its hard limit on address space before it first needs a chunk.
TRANSOM_SPARE_STORAGE char reserve[(2 * kChunkSize) + (64 * kKiB)];
constinit bool reserve_used = false;

constinit Array<Chunk*> chunks;
constinit Chunk* current = nullptr;
constinit uint64_t held_bytes = 0;  // of chunks that are not yet retired
constinit uint64_t live_bytes = 0;

void dispose(void* object) {
  auto* chunk = static_cast<Chunk*>(object);
  sys(SYS_munmap, chunk->range.begin, chunk->range.size());
  for (PrivateUnit* unit : chunk->units) destroy(unit);
  chunk->units.reset();
  chunks.erase(std::ranges::find(chunks, chunk));
  destroy(chunk);
}

void retire_if_empty(Chunk* chunk) {
  if (chunk == nullptr || chunk == current || chunk->living != 0) return;
  held_bytes -= chunk->range.size();
  retire(dispose, chunk);
}

Chunk& chunk_with_room(uint64_t size) {
  if (current != nullptr && current->range.end - current->next >= size) return *current;
  uint64_t total = std::max(kChunkSize, align_up(Thunks::kAreaSize + size, host.page_size));
  long result = map_for_loader(0, total, memory::kAllAccess, MAP_PRIVATE | MAP_ANONYMOUS);
  const Range spare = memory::whole_host_pages({to_address(reserve), to_address(std::end(reserve))});
  if (result == -ENOMEM && total <= spare.size() && !std::exchange(reserve_used, true) &&
      !failed(sys(SYS_mprotect, spare.begin, spare.size(), memory::kAllAccess))) {
    result = static_cast<long>(spare.begin);
    total = spare.size();
  }
  if (failed(result)) fatal(kCannotRun, "cannot get memory for generated code: ", error_text(result));
  const uint64_t begin = result;
  chunks.push_back(create<Chunk>(Range{begin, begin + total}, begin + Thunks::kAreaSize, Thunks{begin}));
  held_bytes += total;
  retire_if_empty(std::exchange(current, chunks.back()));
  return *current;
}

Chunk* chunk_at(uint64_t host_address) {
  for (Chunk* chunk : chunks) {
    if (chunk->range.contains(host_address)) return chunk;
  }
  return nullptr;
}

// For each aligned word of the guest's bytes: two loads, an eor, up to two shifts, a branch, and the expected
// value.
uint64_t gate_size(Range guest) { return 48 + (guest.widened(8).size() / 8 * 32); }

// It changes only x16-x18, which are dead at an entry, so a thread may be stopped anywhere in it.
void write_gate(const PrivateUnit& unit, uint64_t entry) {
  const Range words = unit.guest.widened(8);
  auto* expected = to_pointer<uint64_t>(unit.gate.end - words.size());
  std::memcpy(to_pointer(to_address(expected) + unit.guest.begin - words.begin), unit.source,
              unit.guest.size());
  const uint64_t mismatch = to_address(expected) - kInstructionSize;
  instruction_at(mismatch) = kStale;

  uint64_t pc = unit.gate.begin;
  const auto emit = [&](uint64_t word) { instruction_at(std::exchange(pc, pc + kInstructionSize)) = word; };
  const auto offset_to = [&](uint64_t target) { return (target - pc) / kInstructionSize << 5; };
  emit(0xd280'0012 | (words.begin & 0xffff) << 5);        // movz x18
  emit(0xf2a0'0012 | (words.begin >> 16 & 0xffff) << 5);  // movk x18, lsl 16
  emit(0xf2c0'0012 | (words.begin >> 32 & 0xffff) << 5);  // movk x18, lsl 32
  for (uint64_t i = 0; i < words.size() / 8; ++i) {
    const uint64_t word = words.begin + (8 * i);
    const Range part = unit.guest.intersection({word, word + 8});
    emit(0xf940'0250 | i << 10);                              // ldr x16, [x18, #8i]
    emit(0x5800'0011 | offset_to(to_address(expected + i)));  // ldr x17, expected
    emit(0xca11'0210);                                        // eor x16, x16, x17
    if (part.size() != 8 && !part.empty()) {
      emit(0xd340'0210 | 8 * (part.begin - word) << 16 | ((8 * (part.end - word)) - 1) << 10);  // ubfx x16
    }
    emit(0xb500'0010 | offset_to(mismatch));  // cbnz x16
  }
  emit(encode_branch(pc, entry));
}

// Arm lets an instruction change under another core only if the old and the new are both among a few, such as
// `b`, `nop` and `brk`. So these pages cannot run meanwhile: a thread that is in them faults, and waits for
// space.mutex.
void rewrite(Range instructions, FunctionRef<void()> change) {
  const Range pages = instructions.widened(host.page_size);
  const bool alone = first_reader()->next == nullptr;
  // The kernel refuses if it has too many mappings to split one.
  if (!alone && failed(sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE))) pause_readers();
  change();
  publish_instructions(instructions);
  if (!alone) sys(SYS_mprotect, pages.begin, pages.size(), memory::kAllAccess);
}

template <typename Visit>
void rewrite_state_points(const PrivateUnit& unit, Visit visit) {
  rewrite({unit.host.begin + unit.view().header().code_offset, unit.host.end}, [&] {
    uint32_t last = 0;
    unit.view().for_each_state_point(0, [&](uint32_t offset, abi::StatePoint) {
      if (std::exchange(last, offset) != offset && offset < unit.host.size()) {
        visit(instruction_at(unit.host.begin + offset));
      }
      return true;
    });
  });
}

}  // namespace

uint64_t PrivateUnit::find(uint64_t guest_address) const {
  if (gated() ? guest_address != gate_entry : !guest.contains(guest_address)) return 0;
  const abi::Entry* entry = view().find_entry(guest_address);
  if (entry == nullptr) return 0;
  // Never kIgnoresFlags: a lookup table may keep the entry after new code, which reads them, has taken its
  // place.
  return (gated() ? gate.begin : host.begin + entry->host_offset()) |
         (entry->host_and_kind & abi::Entry::kInner);
}

void PrivateUnit::suspend() {
  if (state != State::kLive) return;
  state = State::kSuspended;
  live_bytes -= host.size();
  rewrite_state_points(*this, [&](uint32_t& word) { covered.push_back(std::exchange(word, kStale)); });
}

void PrivateUnit::revive() {
  const uint32_t* next = covered.begin();
  rewrite_state_points(*this, [&](uint32_t& word) { word = *next++; });
  covered.reset();
  state = State::kLive;
  live_bytes += host.size();
}

void PrivateUnit::kill() {
  suspend();
  state = State::kDead;
  links.cut();
  covered.reset();
  release(std::exchange(source, nullptr), guest.size());
  --chunk->living;
  retire_if_empty(chunk);
}

bool PrivateUnit::replace_instruction(uint64_t site, const Replacement& replacement) {
  const uint32_t branch = state == State::kLive ? chunk->thunks.add(site, replacement) : 0;
  if (branch == 0) return false;
  // Other threads will get to the thunk without passing through the loader.
  synchronise_threads();
  rewrite({site, site + kInstructionSize}, [&] { instruction_at(site) = branch; });
  return true;
}

PrivateUnit& store_unit(std::span<const uint8_t> bytes, abi::Scope scope, const uint8_t* source,
                        std::optional<uint64_t> gate_entry) {
  const abi::UnitHeader& header = abi::UnitView(bytes.data()).header();
  const Range guest = {header.guest_base, header.guest_base + header.guest_size};
  const uint64_t unit_size = align_up(bytes.size(), abi::kUnitAlignment);
  const uint64_t size = unit_size + (gate_entry ? gate_size(guest) : 0);
  Chunk& chunk = chunk_with_room(size);
  const uint64_t begin = std::exchange(chunk.next, chunk.next + size);
  std::memcpy(to_pointer(begin), bytes.data(), bytes.size());

  auto* unit = create<PrivateUnit>(Range{begin, begin + bytes.size()}, guest, scope);
  unit->chunk = &chunk;
  if (source != nullptr) {
    unit->source = static_cast<uint8_t*>(allocate(guest.size()));
    std::memcpy(unit->source, source, guest.size());
  }
  if (gate_entry) {
    unit->gate = {begin + unit_size, begin + size};
    unit->gate_entry = *gate_entry;
    write_gate(*unit, begin + unit->view().find_entry(*gate_entry)->host_offset());
  }
  publish_instructions({begin + header.code_offset, begin + size});
  chunk.units.push_back(unit);
  ++chunk.living;
  live_bytes += bytes.size();
  return *unit;
}

PrivateUnit* private_unit_at(uint64_t host_address) {
  const Chunk* chunk = chunk_at(host_address);
  if (chunk == nullptr || host_address >= chunk->next) return nullptr;
  PrivateUnit** above =
      std::partition_point(chunk->units.begin(), chunk->units.end(),
                           [&](const PrivateUnit* unit) { return unit->host.begin <= host_address; });
  return above == chunk->units.begin() ? nullptr : above[-1];
}

Thunks* private_thunks(uint64_t host_address) {
  Chunk* chunk = chunk_at(host_address);
  return chunk == nullptr ? nullptr : &chunk->thunks;
}

uint64_t private_site_of(uint64_t host_address) {
  const Chunk* chunk = chunk_at(host_address);
  return chunk == nullptr ? host_address : chunk->thunks.site_of(host_address);
}

bool arena_is_wasteful() { return held_bytes > kTolerableWaste + (4 * live_bytes); }

}  // namespace transom::code
