#include "loader/code/arena.h"

#include <algorithm>

#include "loader/base/assert.h"
#include "loader/base/big_storage.h"
#include "loader/base/function_ref.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/code/code_memory.h"
#include "loader/code/traps.h"
#include "loader/space/large_pages.h"

namespace transom::code {

struct Chunk {
  Range range;  // the thunks' area comes first
  uint64_t next;
  Thunks thunks;
  Thunks overflow = {};  // in a mapping of their own, once the others are used up
  size_t living = 0;
  Array<PrivateUnit*> units = {};  // ascending
};

namespace {

using State = PrivateUnit::State;

constexpr uint64_t kChunkSize = kMiB;
constexpr uint64_t kTolerableWaste = 16 * kMiB;
constexpr uint32_t kStale = encode_brk(TRANSOM_TRAP_STALE);

// For a guest that has lowered its hard limit on address space before it first needs a chunk.
TRANSOM_SPARE_STORAGE char reserve[(2 * kChunkSize) + (64 * kKiB)];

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

Range code_of(const PrivateUnit& unit) {
  return {unit.host.begin + unit.view().header().code_offset, unit.host.end};
}

Thunks& thunks_with_room(Chunk& chunk) {
  if (!chunk.thunks.is_full()) return chunk.thunks;
  if (chunk.overflow.area.empty()) {
    const uint64_t size = chunk.range.size() / kInstructionSize * Thunks::kThunkSize;
    const long result = map_code_memory(0, size, MAP_NORESERVE);
    if (!failed(result)) chunk.overflow.area = {to_word(result), to_word(result) + size};
  }
  return chunk.overflow;
}

}  // namespace

uint64_t PrivateUnit::find(uint64_t guest_address) const {
  if (gated() ? guest_address != origin : !guest.contains(guest_address)) return 0;
  const abi::Entry* entry = view().find_entry(guest_address);
  if (entry == nullptr) return 0;
  // Never kIgnoresFlags: a lookup table may keep the entry after new code, which reads them, has taken its
  // place.
  return (gated() ? gate.begin : host.begin + entry->host_offset()) |
         (entry->host_and_kind & abi::Entry::kInner);
}

void Arena::dispose(Chunk* chunk) {
  TRANSOM_ASSERT(chunk->living == 0);
  sys(SYS_munmap, chunk->range.begin, chunk->range.size());
  if (const Range more = chunk->overflow.area; !more.empty()) sys(SYS_munmap, more.begin, more.size());
  for (PrivateUnit* unit : chunk->units) destroy(unit);
  chunk->units.reset();
  chunks_.erase(std::ranges::find(chunks_, chunk));
  destroy(chunk);
}

void Arena::retire_if_empty(Chunk* chunk) {
  if (chunk == nullptr || chunk == current_ || chunk->living != 0) return;
  held_bytes_ -= chunk->range.size();
  readers_.retire<&Arena::dispose>(*this, chunk);
}

Chunk& Arena::chunk_with_room(uint64_t size) {
  if (current_ != nullptr && current_->range.end - current_->next >= size) return *current_;
  uint64_t total = std::max(kChunkSize, align_up(Thunks::kAreaSize + size, host.page_size));
  long result = map_code_memory(0, total);
  const Range spare = memory::whole_host_pages({to_address(reserve), to_address(std::end(reserve))});
  if (result == -ENOMEM && total <= spare.size() && !std::exchange(reserve_used_, true) &&
      !failed(make_code_memory(spare))) {
    result = static_cast<long>(spare.begin);
    total = spare.size();
  }
  if (failed(result)) fatal(kCannotRun, "cannot get memory for generated code: ", error_text(result));
  const uint64_t begin = result;
  chunks_.push_back(create<Chunk>(Range{begin, begin + total}, begin + Thunks::kAreaSize,
                                  Thunks{{begin, begin + Thunks::kAreaSize}}));
  held_bytes_ += total;
  retire_if_empty(std::exchange(current_, chunks_.back()));
  return *current_;
}

Chunk* Arena::chunk_at(uint64_t host_address) const {
  for (Chunk* chunk : chunks_) {
    if (chunk->range.contains(host_address)) return chunk;
  }
  return nullptr;
}

void Arena::rewrite(Range instructions, FunctionRef<void()> change) const {
  if (!frozen_) return rewrite_running_code(readers_, instructions, change);
  change();
  publish_instructions(instructions);
}

bool Arena::freeze(size_t unit_count) {
  constexpr size_t kUnitsForEachCall = 4;
  if (frozen_) return true;
  if (write_execute_denied || unit_count <= kUnitsForEachCall * chunks_.size()) return false;
  frozen_ = true;
  const bool refused = std::ranges::any_of(chunks_, [](const Chunk* chunk) {
    return failed(sys(SYS_mprotect, chunk->range.begin, chunk->range.size(), PROT_READ | PROT_WRITE));
  });
  if (refused) thaw();
  return frozen_;
}

void Arena::thaw() {
  for (const Chunk* chunk : chunks_)
    sys(SYS_mprotect, chunk->range.begin, chunk->range.size(), memory::kAllAccess);
  frozen_ = false;
}

void Arena::suspend(PrivateUnit& unit) {
  if (unit.state != State::kLive) return;
  TRANSOM_ASSERT(live_bytes_ >= unit.host.size());
  unit.state = State::kSuspended;
  live_bytes_ -= unit.host.size();
  rewrite(code_of(unit), [&] { unit.covered.cover(unit.view(), code_of(unit)); });
}

void Arena::revive(PrivateUnit& unit) {
  TRANSOM_ASSERT(unit.state == State::kSuspended);
  rewrite(code_of(unit), [&] { unit.covered.uncover(unit.view(), code_of(unit)); });
  unit.state = State::kLive;
  live_bytes_ += unit.host.size();
}

void Arena::kill(PrivateUnit& unit) {
  TRANSOM_ASSERT(unit.state != State::kDead);
  suspend(unit);
  unit.state = State::kDead;
  unit.links.cut(*this);
  unit.covered.reset();
  unit.dependencies.reset();
  release(std::exchange(unit.source, nullptr), unit.guest.size());
  --unit.chunk->living;
  retire_if_empty(unit.chunk);
}

bool Arena::replace_instruction(const PrivateUnit& unit, uint64_t site, Replacement replacement) {
  const uint32_t branch = unit.state == State::kLive ? thunks_with_room(*unit.chunk).add(site, replacement) : 0;
  if (branch == 0) return false;
  // Other threads will get to the thunk without passing through the loader.
  readers_.synchronise();
  rewrite({site, site + kInstructionSize}, [&] { instruction_at(site) = branch; });
  return true;
}

PrivateUnit& Arena::store(std::span<const uint8_t> bytes, abi::Scope scope, const uint8_t* source,
                          std::optional<uint64_t> gate_entry) {
  TRANSOM_ASSERT(!frozen_);
  const abi::UnitHeader& header = abi::UnitView(bytes.data()).header();
  const Range guest = {header.guest_base, header.guest_base + header.guest_size};
  const uint64_t unit_size = align_up(bytes.size(), abi::kUnitAlignment);
  const uint64_t size = unit_size + (gate_entry ? gate_size(guest) : 0);
  Chunk& chunk = chunk_with_room(size);
  const uint64_t begin = std::exchange(chunk.next, chunk.next + size);
  const CodeEdit edit({begin, begin + size});
  std::memcpy(to_pointer(begin), bytes.data(), bytes.size());

  auto* unit = create<PrivateUnit>(Range{begin, begin + bytes.size()}, guest, scope);
  unit->chunk = &chunk;
  if (gate_entry) {
    unit->source = static_cast<uint8_t*>(allocate(guest.size()));
    std::memcpy(unit->source, source, guest.size());
    unit->gate = {begin + unit_size, begin + size};
    unit->origin = *gate_entry;
    write_gate(*unit, begin + unit->view().find_entry(*gate_entry)->host_offset());
  }
  publish_instructions({begin + header.code_offset, begin + size});
  chunk.units.push_back(unit);
  ++chunk.living;
  live_bytes_ += bytes.size();
  return *unit;
}

PrivateUnit* Arena::unit_at(uint64_t host_address) const {
  const Chunk* chunk = chunk_at(host_address);
  if (chunk == nullptr || host_address >= chunk->next) return nullptr;
  PrivateUnit** above =
      std::partition_point(chunk->units.begin(), chunk->units.end(),
                           [&](const PrivateUnit* unit) { return unit->host.begin <= host_address; });
  return above == chunk->units.begin() ? nullptr : above[-1];
}

Thunks* Arena::thunks_near(uint64_t host_address) {
  Chunk* chunk = chunk_at(host_address);
  return chunk == nullptr ? nullptr : &chunk->thunks;
}

uint64_t Arena::site_of(uint64_t host_address) const {
  if (const Chunk* chunk = chunk_at(host_address)) return chunk->thunks.site_of(host_address);
  for (const Chunk* chunk : chunks_) {
    if (chunk->overflow.area.contains(host_address)) return chunk->overflow.site_of(host_address);
  }
  return host_address;
}

bool Arena::is_wasteful() const { return held_bytes_ > kTolerableWaste + (4 * live_bytes_); }

}  // namespace transom::code
