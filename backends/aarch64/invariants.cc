#include "backends/aarch64/invariants.h"

#include <cstddef>
#include <utility>

#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

constexpr int64_t kSlotsEnd = offsetof(abi::ThreadState, inert_flags);
static_assert(kSlotsEnd <= 64 * 8);

uint64_t words_accessed(const Inst& inst, int64_t offset) {
  const unsigned size = inst.opcode == kStp ? 2 * inst.size : inst.size;
  return ir::low_bits((size + 7) / 8) << (offset / 8);
}

unsigned own_cost(const Inst& inst) {
  if (inst.opcode == kBind) return 0;
  return inst.opcode == kMoveImmediate && is_long_constant(inst.imm) ? 2 : 1;
}

}  // namespace

std::optional<int64_t> slot_accessed(const Inst& inst) {
  const bool is_plain = inst.opcode == kLdr || inst.opcode == kStr || inst.opcode == kStp;
  return is_plain && inst.n == kStateReg && inst.imm < kSlotsEnd && (inst.opcode == kStp || inst.m == kNoReg)
             ? std::optional(inst.imm)
             : std::nullopt;
}

void Changes::add(const Inst& inst) {
  if (inst.opcode == kAssign) registers |= bit_of(Reg(inst.imm));
  if (inst.opcode == kCallHelper) state = ~uint64_t{0};
  if (const auto offset = slot_accessed(inst); offset && inst.opcode != kLdr)
    state |= words_accessed(inst, *offset);
}

// The new place may be on a path that would not have run it, so it must have no effect and cannot fault.
bool Invariants::can_move(const Inst& inst) const {
  if (inst.opcode == kBind) return (changes_.registers & bit_of(Reg(inst.imm))) == 0;
  if (inst.opcode == kVLoadConstant) return true;
  if (const auto offset = slot_accessed(inst)) return (changes_.state & words_accessed(inst, *offset)) == 0;
  const Latency latency = info(inst.opcode).latency;
  return inst.point == 0 && !has(inst.opcode, kEffect | kReadsNzcv | kSetsNzcv | kLoads) &&
         (latency == Latency::kSimple || latency == Latency::kMultiply || latency == Latency::kVector);
}

Invariants::Id Invariants::number(Reg value, unsigned depth) {
  if (!is_virtual(value) || depth == 0) return kVaries;
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Id id = number_definition(*definitions_[value / 2], depth);
  known_[value] = id;
  return id;
}

Invariants::Id Invariants::number_definition(const Inst& inst, unsigned depth) {
  if (!can_move(inst)) return kVaries;
  Computation computation = {.inst = inst, .cost = own_cost(inst)};
  std::array sources = {inst.n, inst.m, inst.a};
  for (unsigned i = 0; i < sources.size(); ++i) {
    if (sources[i] == kNoReg || sources[i] == kZeroReg || sources[i] == kStateReg) continue;
    const Id operand = computation.operands[i] = number(std::exchange(sources[i], kNoReg), depth - 1);
    if (operand == kVaries) return kVaries;
    computation.cost += cost(operand);
  }
  const Key key = {{static_cast<int64_t>(inst.opcode), inst.size, static_cast<int64_t>(inst.modifier),
                    inst.amount, inst.result_size, inst.imm, aarch64::is_vector(inst.d) ? 1 : 0},
                   computation.operands,
                   sources};
  const auto [found, is_new] = ids_.try_emplace(key, computations_.size());
  if (is_new) computations_.push_back(computation);
  return found->second;
}

Reg Invariants::compute(Id id, Function& function, int32_t guest, std::map<Id, Reg>& done) const {
  if (const auto found = done.find(id); found != done.end()) return found->second;
  Inst inst = computations_[id].inst;
  const std::array sources = {&inst.n, &inst.m, &inst.a};
  for (unsigned i = 0; i < sources.size(); ++i) {
    if (const Id operand = computations_[id].operands[i]; operand != kVaries)
      *sources[i] = compute(operand, function, guest, done);
  }
  inst.d = function.new_register(is_vector(id));
  inst.guest = guest;
  function.instructions.push_back(inst);
  return done[id] = inst.d;
}

}  // namespace transom::aarch64
