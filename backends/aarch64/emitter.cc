#include "backends/aarch64/emitter.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include "backends/aarch64/emit_forms.h"
#include "backends/aarch64/errata.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

constexpr size_t kMissStubs[] = {
    offsetof(abi::ThreadState, stubs.outer_miss), offsetof(abi::ThreadState, stubs.inner_miss),
    offsetof(abi::ThreadState, stubs.return_miss), offsetof(abi::ThreadState, stubs.redo)};

constexpr Inst kBranchIfMissed = {.opcode = kCbnz, .n = gpr(abi::kMissDifference)};

unsigned field_bits(const Inst& inst) {
  require(inst.imm > 0 && inst.amount + inst.imm <= int64_t{8} * inst.size, "a bit field is out of range");
  return inst.imm;
}

}  // namespace

void Emitter::write(const Inst& next) {
#define R(operand) general(inst.operand, inst.size)
#define NOTHING(function) (void)0
#define LINKED(function) as.function(inst)
#define CUSTOM(function) function(as, inst)
#define NO_OPERANDS(function) as.function()
#define SUM(function) as.function(R(d), R(n), arithmetic_operand(inst))
#define LOGICAL(function) as.function(R(d), R(n), logical_operand(inst))
#define TWO_REGISTERS(function) as.function(R(d), R(n))
#define THREE_REGISTERS(function) as.function(R(d), R(n), R(m))
#define MULTIPLY_ADD(function) as.function(R(d), R(n), R(m), R(a))
#define MULTIPLY_LONG(function) as.function(R(d), general(inst.n, 4), general(inst.m, 4), R(a))
#define BIT_FIELD(function) as.function(R(d), R(n), inst.amount, field_bits(inst))
#define EXTRACT_PAIR(function) as.function(R(d), R(n), R(m), inst.amount)
#define CONDITIONAL_SELECT(function) as.function(R(d), R(n), R(m), vixl_condition(inst.cond))
#define COMPARE_FLOATS(function) as.function(scalar(inst.n, inst.size), scalar(inst.m, inst.size))
#define OPCODE(name, mnemonic, traits, latency, form, function) \
  []([[maybe_unused]] Emitter& as, [[maybe_unused]] const Inst& inst) { form(function); },
  static constexpr void (*kWriters[])(Emitter&, const Inst&) = {
#include "backends/aarch64/opcodes.def"
#undef OPCODE
#define OPCODE(...) [](Emitter& as, const Inst& inst) { emit_vector(as, inst); },
#include "backends/aarch64/vector_opcodes.def"
#undef OPCODE
  };
  make_room();
  if (!target.has(abi::FeatureLevel::kV82)) avoid_errata(*this, next);
  if (next.point != 0 && !has(next.opcode, kAtomicSequence)) mark_point(next);
  kWriters[static_cast<unsigned>(next.opcode)](*this, next);
}

void Emitter::mark_point(const Inst& inst) {
  uint8_t bits = inst.point;
  // Of two at one address, the later is the instruction that can fault there. The earlier is an entry or the
  // head of a loop, where a signal must be able to stop the thread.
  if (!tables.points.empty() && tables.points.back().host == offset()) {
    tables.points.pop_back();
    bits &= ~kMidway;
  }
  tables.points.push_back({function_address_ + inst.guest, offset(), bits, held_halves_});
}

void Emitter::atomic_sequence(const Inst& inst) {
  // An exclusive loop cannot be stepped through, and need not be: after a signal its store fails.
  Inst stop = inst;
  stop.point &= ~kMidway;
  emit_atomic_sequence(*this, inst, [&] { mark_point(stop); });
}

void Emitter::page_address(const Inst& inst) {
  if (is_template) return relocated_address(inst);
  tables.page_references.push_back(offset());
  const vx::Register page = general(inst.d, 8);
  if (table_pages == 0) return adrp(page, ir::sign_extend(inst.imm >> 12, 21));
  const int64_t nearest = std::clamp<int64_t>(inst.imm >> 12, 0, table_pages - 1);
  const int64_t slot = nearest * int64_t{sizeof(uint64_t)};
  adrp(page, slot >> 12);
  ldr(page, vx::MemOperand(page, slot & 0xfff));
  for (int64_t left = (inst.imm >> 12) - nearest, step = 0; left != 0; left -= step) {
    step = std::clamp<int64_t>(left, -0xfff, 0xfff);
    step > 0 ? add(page, page, step << 12) : sub(page, page, -step << 12);
  }
}

void Emitter::relocated_address(const Inst& inst) {
  if (far_ != Far::kAll) {
    relocated_loads_.emplace_back(inst.imm, offset());
    return ldr(general(inst.d, 8), int64_t{0});
  }
  ldr(general(inst.d, 8), int64_t{2});
  b(int64_t{3});
  write_relocated(inst.imm);
}

void Emitter::write_relocated(uint64_t name) {
  make_room();
  tables.page_references.push_back(offset());
  dc64(name);
}

void Emitter::write_relocated_literals() {
  if (relocated_loads_.empty()) return;
  make_room();
  if (offset() % sizeof(uint64_t) != 0) nop();
  std::map<uint64_t, uint32_t> places;
  for (const auto& [name, load] : relocated_loads_) {
    const auto [place, is_new] = places.try_emplace(name, offset());
    if (is_new) write_relocated(name);
    link_literal(load, place->second);
  }
}

void Emitter::branch(const Inst& inst) {
  branches_.push_back({unlinked_branch(inst), static_cast<ir::BlockId>(inst.imm)});
}

void Emitter::direct_transfer(const Inst& inst) {
  transfers_.push_back({offset(), static_cast<uint64_t>(inst.imm)});
  inst.opcode == kCall ? bl(int64_t{0}) : b(int64_t{0});
}

void Emitter::branch_to_miss(Miss miss) { misses_.emplace_back(unlinked_branch(kBranchIfMissed), miss); }

void Emitter::probe_table(const Inst& inst) {
  const vx::Register address = general(inst.n, 8);
  const vx::XRegister slot(abi::kLookupRegister);
  const vx::XRegister difference(abi::kMissDifference);
  if (inst.imm != 0) {
    static_assert(abi::kLookupTableSize == 1 << 16);
    movk(slot, inst.imm / sizeof(uint64_t) * sizeof(abi::LookupSlot) % abi::kLookupTableSize, 0);
  } else {
    // Functions start at multiples of 16, which would leave most of the table unused.
    if (!inst.has_unaligned_target)
      eor(vx::w16, address.W(), vx::Operand(address.W(), vx::LSR, abi::kLookupIndexBits));
    bfi(slot, inst.has_unaligned_target ? address : vx::x16, 4, abi::kLookupIndexBits);
  }
  ldp(vx::x16, vx::x17, vx::MemOperand(slot));
  if (inst.opcode == kProbeCase) return add(vx::x16, vx::x16, address);
  inst.opcode == kJumpInner ? eon(difference, vx::x16, address) : eor(difference, vx::x16, address);
}

void Emitter::probe(const Inst& inst) {
  probe_table(inst);
  if (inst.opcode == kCallIndirect) {
    cold_path(kBranchIfMissed, [this] { ldr(vx::x17, in_thread_state(kMissStubs[kOuterMiss])); });
    return blr(vx::x17);
  }
  branch_to_miss(inst.opcode == kJumpInner ? kInnerMiss : kOuterMiss);
  br(vx::x17);
}

void Emitter::probe_case(const Inst& inst) { probe_table(inst); }

void Emitter::branch_to_register(const Inst& inst) { br(general(inst.n, 8)); }

void Emitter::guest_return(const Inst& inst) {
  eor(vx::XRegister(abi::kMissDifference), general(inst.n, 8), vx::XRegister(abi::kGuestReturnRegister));
  branch_to_miss(kReturnMiss);
  ret();
}

void Emitter::redo(const Inst& /*inst*/) { misses_.emplace_back(unlinked_branch({.opcode = kB}), kRedoMiss); }

void Emitter::emit_function(const Function& function, std::vector<Origin>* origins) {
  function_address_ = function.address;
  branches_.clear();
  misses_.clear();
  cold_paths_.clear();
  literals_ = function.literals;
  literal_loads_.clear();
  relocated_loads_.clear();
  const uint32_t start = offset();
  ir::Scratch<uint32_t> offsets(function.blocks.size());
  for (size_t position = 0; position < function.layout.size(); ++position) {
    const ir::BlockId id = function.layout[position];
    const int64_t next = position + 1 < function.layout.size() ? int64_t{function.layout[position + 1]} : -1;
    const Block& block = function.blocks[id];
    offsets[id] = offset();
    held_halves_ = block.held_halves;
    // The block before had a state point and no code. A thread that stops here may not have passed through it.
    if (block.is_join && !tables.points.empty() && tables.points.back().host == offset()) {
      tables.points.back().guest = function.address + block.guest;
    }
    if (block.entry != ir::Entry::kNone) {
      tables.entries.push_back({function.address + block.guest, offset(), block.entry == ir::Entry::kInner,
                                position == 0, block.ignores_flags});
    }
    std::span<const Inst> code = function.code_of(id);
    std::optional<Inst> opposite;
    // No branch need go to the next block.
    if (const auto tail = code.last(std::min<size_t>(2, code.size())); tail.back().opcode == kB) {
      if (has(tail.front().opcode, kConditional) && tail.front().imm == next) {
        opposite = inverse(tail.front());
        opposite->imm = tail.back().imm;
        code = code.first(code.size() - 2);
      } else if (tail.back().imm == next) {
        code = code.first(code.size() - 1);
      }
    }
    const auto add = [&](const Inst& inst) {
      if (origins != nullptr) origins->push_back({offset(), function.address + inst.guest});
      write(inst);
    };
    for (const Inst& inst : code) {
      if (inst.opcode != kNop) add(inst);
    }
    if (opposite) add(*opposite);
  }
  if (origins != nullptr) origins->push_back({offset(), 0});
  for (const auto& [from, block] : branches_) link(from, offsets[block]);

  // NOLINTNEXTLINE(modernize-loop-convert): a cold path may add another.
  for (size_t i = 0; i < cold_paths_.size(); ++i) {
    const ColdPath cold = std::move(cold_paths_[i]);
    make_room();
    link(cold.branch, offset());
    cold.path();
    branch_to(cold.resume);
  }
  // Neighbouring functions share the way to each of the loader's stubs.
  constexpr uint32_t kSharedWithin = 1 << 19;
  for (const auto& [from, miss] : misses_) {
    uint32_t& stub = miss_stubs_[miss];
    if (stub == 0 || (stub < start && offset() - stub > kSharedWithin)) {
      make_room();
      stub = offset();
      ldr(vx::x17, in_thread_state(kMissStubs[miss]));
      br(vx::x17);
    }
    link(from, stub);
  }
  write_literals();
  write_relocated_literals();
}

void Emitter::add_function(const Function& function, std::vector<Origin>* origins) {
  const uint32_t start = offset();
  const auto stubs = miss_stubs_;
  const size_t transfers = transfers_.size();
  const auto forget = [&] {
    GetBuffer()->Rewind(start);
    miss_stubs_ = stubs;
    transfers_.resize(transfers);
    while (!tables.entries.empty() && tables.entries.back().host >= start) tables.entries.pop_back();
    while (!tables.points.empty() && tables.points.back().host >= start) tables.points.pop_back();
    while (!tables.page_references.empty() && tables.page_references.back() >= start)
      tables.page_references.pop_back();
    if (origins != nullptr) origins->clear();
  };
  for (const Far far : {Far::kNone, Far::kBitTests, Far::kAll}) {
    far_ = far;
    out_of_reach_ = false;
    try {
      emit_function(function, origins);
    } catch (...) {
      forget();
      throw;
    }
    if (!out_of_reach_) break;
    forget();
    require(far != Far::kAll, "a function is too large");
  }
  far_ = Far::kNone;
}

void Emitter::link_functions(bool position_independent, bool directly) {
  sort_entries(tables.entries);
  constexpr Reg kTarget = gpr(abi::kMissDifference + 1);
  constexpr Reg kVeneer = gpr(abi::kMissDifference + 2);
  const bool links = directly && (!position_independent || is_template);
  // A little less than a branch reaches. Entries further back are looked up, like those of other units.
  constexpr uint32_t kReach = 127 << 20;
  uint32_t lookup = 0;
  std::map<uint64_t, uint32_t> veneers;
  for (const Transfer& transfer : std::exchange(transfers_, {})) {
    const auto entry = std::ranges::lower_bound(tables.entries, transfer.guest, {}, &Tables::Entry::guest);
    const bool is_here = directly && entry != tables.entries.end() && entry->guest == transfer.guest &&
                         entry->host + kReach > (entry->inner ? offset() : transfer.host);
    if (is_here && !entry->inner) {
      link(transfer.host, entry->host);
      continue;
    }
    make_room();
    if (!is_here && lookup == 0) {
      if (links) {
        const uint32_t sample = offset();
        ldr(vx::x17, in_thread_state(offsetof(abi::ThreadState, stubs.link)));
        br(vx::x17);
        lookup = offset();
        const vx::MemOperand detours(general(kStateReg, 8), abi::kDetoursOffset);
        ldur(vx::w16, detours);
        add(vx::w16, vx::w16, 1);
        stur(vx::w16, detours);
        and_(vx::w16, vx::w16, abi::kDetourPeriod - 1);
        cbz(vx::w16, -int64_t{offset() - sample} / 4);
      } else {
        lookup = offset();
      }
      probe_table({.opcode = kJumpOuter, .n = kTarget});
      cbnz(vx::XRegister(abi::kMissDifference), 2);
      br(vx::x17);
      ldr(vx::x17, in_thread_state(kMissStubs[kOuterMiss]));
      br(vx::x17);
    }
    const auto [veneer, is_new] = veneers.try_emplace(transfer.guest, offset());
    link(transfer.host, veneer->second);
    if (!is_new) continue;
    if (is_here) {
      dci(abi::kPushReturnPair);
    } else if (position_independent && !is_template) {
      page_address({.d = kTarget, .imm = static_cast<int64_t>(transfer.guest)});
      add(general(kTarget, 8), general(kTarget, 8), transfer.guest & 0xfff);
    } else {
      if (links) {
        nop();
        adr(general(kVeneer, 8), -4);
      }
      is_template ? ldr(general(kTarget, 8), int64_t{2}) : move(kTarget, transfer.guest);
    }
    branch_to(is_here ? entry->host : lookup);
    if (is_template && !is_here) write_relocated(transfer.guest);
  }
  require(!out_of_reach_, "a unit is too large");
}

}  // namespace transom::aarch64
