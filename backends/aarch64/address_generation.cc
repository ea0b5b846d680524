#include "backends/aarch64/address_generation.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>
#include <span>

#include "backends/aarch64/immediates.h"
#include "backends/aarch64/scheduler.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

// Cortex-A53 and A55 issue two instructions a cycle, and an address is ready three cycles after its producer
// issues.
constexpr size_t kIssueWidth = 2;
constexpr size_t kAddressLatency = 3;

bool is_left_shift(const Inst& inst) {
  return inst.opcode == kUbfiz && inst.size == 8 && inst.amount + inst.imm == 64;
}
bool has_plain_index(const Inst& inst) { return inst.m != kNoReg && inst.modifier == Modifier::kLsl; }

// Whether an access can take a sum's second operand as its index.
bool is_index_for(const Inst& sum, const Inst& access) {
  const Modifier how = sum.modifier;
  return (how == Modifier::kLsl || how == Modifier::kUxtw || how == Modifier::kSxtw) &&
         (sum.amount == 0 || uint64_t{1} << sum.amount == access.size);
}

void take_index(Inst& access, const Inst& sum) {
  access.m = sum.m;
  access.modifier = sum.modifier;
  access.amount = sum.amount;
}

// The extension that an instruction applies to its n before a shift by `amount`, if it is that and no more.
std::optional<Modifier> extension_of(const Inst& inst) {
  if (inst.opcode == kMove && inst.size == 4) return Modifier::kUxtw;
  if (inst.size != 8 || inst.imm != 32) return std::nullopt;
  if (inst.opcode == kUbfiz) return Modifier::kUxtw;
  if (inst.opcode == kSbfiz || (inst.opcode == kSbfx && inst.amount == 0)) return Modifier::kSxtw;
  return std::nullopt;
}

// Whether nothing reads a temporary from here on. Only a block that inherits registers can.
bool is_dead(Function& function, std::span<const Inst> code, Reg reg, unsigned& budget) {
  for (const Inst& inst : code) {
    if (budget == 0) return false;
    --budget;
    if (inst.n == reg || inst.m == reg || (inst.a == reg && inst.opcode != kLdp)) return false;
    if (writes(inst, reg)) return true;
    if (has(inst.opcode, kToBlock) && function.blocks[inst.imm].parent != ir::kNoBlock &&
        !is_dead(function, function.code_of(inst.imm), reg, budget))
      return false;
  }
  return true;
}

// Marks the blocks of the short loops that make no call.
void find_tight_loops(const Function& function, std::span<bool> in_loop) {
  constexpr uint32_t kMostBlocks = 12;
  ir::Scratch<uint32_t> positions(function.blocks.size());  // counted from 1
  uint32_t last_exit = 0;
  for (uint32_t position = 1; position <= function.layout.size(); ++position) {
    const ir::BlockId id = function.layout[position - 1];
    positions[id] = position;
    const std::span<const Inst> code = function.code_of(id);
    for (const Inst& inst : code.last(std::min<size_t>(code.size(), 2))) {
      if (leaves_function(inst)) last_exit = position;
      const uint32_t start = has(inst.opcode, kToBlock) ? positions[inst.imm] : 0;
      if (start <= last_exit || position - start >= kMostBlocks) continue;
      for (uint32_t member = start; member <= position; ++member) in_loop[function.layout[member - 1]] = true;
    }
  }
}

class BlockPass {
 public:
  BlockPass(Function& function, ir::BlockId id) : function_(function), code_(function.code_of(id)) {}

  void run() {
    for (Inst& access : code_) {
      if (!has(access.opcode, kLoads | kStores) || access.n == kNoReg || access.n == kStateReg) continue;
      const size_t at = &access - code_.data();
      if (access.m == kNoReg && !near_producer(at, access.n)) continue;
      const bool has_modes =
          (access.opcode == kLdr || access.opcode == kLdrs || access.opcode == kStr) && !writes_back(access);
      while (has_modes && (bypass_base(at) || bypass_index(at, std::countr_zero(access.size)))) {
      }
      if (has_modes) reassociate(at);
      hoist_producer(at, access.n);
      if (has_modes && access.m != kNoReg) hoist_producer(at, access.m);
    }
  }

 private:
  // The instruction that makes `user` wait for a register, if any does.
  [[nodiscard]] std::optional<size_t> near_producer(size_t user, Reg reg) const {
    size_t reach = kIssueWidth * kAddressLatency;
    for (const Inst& inst : std::views::reverse(code_.first(user))) {
      if (writes(inst, reg)) return &inst - code_.data();
      if (inst.opcode != kNop && --reach == 0) break;
    }
    return std::nullopt;
  }

  // A near producer of `reg` whose own operands still hold what it read.
  [[nodiscard]] const Inst* bypassable(size_t user, Reg reg) const {
    const auto at = near_producer(user, reg);
    if (!at) return nullptr;
    const Inst& producer = code_[*at];
    const auto spoils = [&](const Inst& inst) {
      return writes(inst, producer.n) || (producer.m != kNoReg && writes(inst, producer.m));
    };
    return producer.n == kNoReg || producer.n == kZeroReg ||
                   std::ranges::any_of(code_.subspan(*at, user - *at), spoils)
               ? nullptr
               : &producer;
  }

  bool bypass_base(size_t at) {
    Inst& access = code_[at];
    const Inst* producer = bypassable(at, access.n);
    if (producer == nullptr || producer->size != 8) return false;
    const bool adds = producer->opcode == kAdd || producer->opcode == kAdds;
    if (producer->opcode != kMove) {
      if (access.m != kNoReg || (!adds && producer->opcode != kSub && producer->opcode != kSubs)) return false;
      if (producer->m == kNoReg) {
        const int64_t offset = access.imm + (adds ? producer->imm : -producer->imm);
        if (!is_access_offset(offset, access.size)) return false;
        access.imm = offset;
      } else {
        if (!adds || access.imm != 0 || !is_index_for(*producer, access)) return false;
        take_index(access, *producer);
      }
    }
    access.n = producer->n;
    return true;
  }

  // [base + index + offset] takes an add. If the index comes late, let the add join the other two.
  void reassociate(size_t at) {
    Inst& access = code_[at];
    const Inst* found = access.m == kNoReg && is_temporary(access.n) ? bypassable(at, access.n) : nullptr;
    if (found == nullptr || found->opcode != kAdd || found->size != 8 || found->m == kNoReg ||
        !is_arithmetic_immediate(std::abs(access.imm)))
      return;
    const size_t from = found - code_.data();
    Inst sum = *found;
    const auto lateness = [&](Reg reg) { return near_producer(from, reg); };
    if (has_plain_index(sum) && sum.amount == 0 && lateness(sum.n) > lateness(sum.m)) std::swap(sum.n, sum.m);
    if (!is_index_for(sum, access) || lateness(sum.m) <= lateness(sum.n) || access.a == sum.d) return;
    unsigned budget = 48;
    const auto reads_sum = [&](const Inst& inst) {
      return touches(inst, sum.d) || has(inst.opcode, kBranches);
    };
    if (std::ranges::any_of(code_.subspan(from + 1, at - from - 1), reads_sum) ||
        (access.d != sum.d && !is_dead(function_, code_.subspan(at + 1), sum.d, budget)))
      return;
    code_[from] = {.opcode = access.imm < 0 ? kSub : kAdd,
                   .d = sum.d,
                   .n = sum.n,
                   .imm = std::abs(access.imm),
                   .guest = sum.guest};
    access.imm = 0;
    take_index(access, sum);
  }

  // For an access, which scales by one amount only, or for an add, which scales by any up to `scale`.
  bool bypass_index(size_t at, unsigned scale) {
    Inst& user = code_[at];
    const Inst* producer = has_plain_index(user) ? bypassable(at, user.m) : nullptr;
    if (producer == nullptr) return false;
    const auto extension = extension_of(*producer);
    if (!extension && !is_left_shift(*producer) && producer->opcode != kMove) return false;
    const unsigned amount = user.amount + producer->amount;
    if (amount != 0 && (user.opcode == kAdd ? amount > scale : amount != scale)) return false;
    user.m = producer->n;
    user.modifier = extension.value_or(Modifier::kLsl);
    user.amount = amount;
    return true;
  }

  void hoist_producer(size_t user, Reg reg) {
    const auto found = near_producer(user, reg);
    if (!found) return;
    const size_t from = *found;
    const Inst& producer = code_[from];
    if (producer.opcode == kAdd && producer.size == 8 && producer.n != kZeroReg) bypass_index(from, 4);
    if (info(producer.opcode).latency != Latency::kSimple ||
        has(producer.opcode, kEffect | kReadsNzcv | kSetsNzcv))
      return;
    size_t to = from;
    for (size_t passed = 0; to > 0 && passed < kIssueWidth * kAddressLatency; --to) {
      const Inst& other = code_[to - 1];
      if (other.opcode == kNop) continue;
      if (writes(other, producer.n) || writes(other, producer.m) || writes(other, producer.a)) {
        // It would wait for that operand instead: share the distance.
        to += (from - to) / 2;
        break;
      }
      if (touches(other, reg) || other.opcode == kStatePoint || has(other.opcode, kBranches) ||
          (other.point != 0 && !is_temporary(reg)))
        break;
      ++passed;
    }
    if (to == from) return;
    const Inst moved = producer;
    std::shift_right(&code_[to], &code_[from] + 1, 1);
    code_[to] = moved;
  }

  Function& function_;
  std::span<Inst> code_;
};

}  // namespace

void optimise_addresses(Function& function) {
  ir::Scratch<bool> in_loop(function.blocks.size());
  find_tight_loops(function, in_loop);
  for (const ir::BlockId id : function.layout) {
    BlockPass(function, id).run();
    if (in_loop[id]) schedule(function.code_of(id));
  }
}

}  // namespace transom::aarch64
