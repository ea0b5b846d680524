// Finds the vector accesses through which no program synchronises, by following values between registers:
// forwards for what a stored value is made of, and backwards for what becomes of a loaded one.
#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <utility>

#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// What holds of a value on some path.
enum Fact : uint8_t {
  kFromMemory = 1 << 0,  // it comes from data in memory, or from another function
  kUncomputed = 1 << 1,  // some of its bytes are no result of a computation on lanes
  kCombined = 1 << 2,    // it is an operand of such a computation, perhaps after moves
  kCopied = 1 << 3,      // it is stored, likewise
  kExamined = 1 << 4,    // it becomes a scalar, with no arithmetic on the way
};

constexpr OpSet kMovesLanes([](Op op) { return op == Op::kShuffle || op == Op::kInsertLane; });

// Any other op may be part of a test of flags, as comparisons, masks and minima are.
constexpr OpSet kIsLaneArithmetic([](Op op) {
  using enum Op;
  return has(op, kArithmetic) ||
         std::ranges::count(std::array{kVAdd, kVAddSaturate, kVAddSaturateSigned, kVSub, kVSubSaturate,
                                       kVSubSaturateSigned, kVAbs, kVDistance, kVAverage, kVMul, kVMulWide,
                                       kVMulWideSigned, kVMulCarryless, kAesSubstitute, kAesMix, kSha1Rounds,
                                       kSha256Rounds, kSha256BeginSchedule, kSha256EndSchedule},
                            op) != 0;
});

bool is_vector_access(const Instruction& instruction) {
  return instruction.op == Op::kLoadVector || instruction.op == Op::kStoreVector;
}

bool is_shared_access(const Instruction& instruction) {
  return has(instruction.op, kPlainAccess) && Access(instruction.aux) == Access::kShared;
}

// Whether an op takes vectors to a vector, and does more than move their lanes.
bool computes_on_lanes(const Instruction& instruction) {
  return instruction.type == Type::kVector && is_vector_op(instruction.op) &&
         !kMovesLanes.contains(instruction.op) && instruction.op != Op::kVectorConstant &&
         instruction.op != Op::kVectorFromInteger && !takes_scalars(instruction);
}

// The idioms that clear or fill a register.
bool ignores_operands(const Instruction& instruction) {
  using enum Op;
  return instruction.args[0] == instruction.args[1] &&
         std::ranges::count(std::array{kVXor, kVSub, kVAndNot, kVEqual, kVGreater}, instruction.op) != 0;
}

class Finder {
 public:
  explicit Finder(Function& function)
      : f_(function), facts_(function.instructions.size()), at_starts_(function.blocks.size()) {}

  void run() {
    follow_origins();
    follow_uses();
    for (const BlockId id : f_.layout) {
      mark_arithmetic(id);
      for (const BlockId next : f_.blocks[id].successors) mark_copy_loop(id, next);
    }
  }

 private:
  // The slots of the context, then the MMX registers and whatever else lies in the thread state.
  static constexpr size_t kStatePlaces = 12;
  using Places = std::array<uint8_t, kSlots + kStatePlaces>;
  static constexpr uint8_t kUnknown = kFromMemory | kUncomputed;

  // Where a vector is read from or written to, outside guest memory.
  std::optional<size_t> place_of(const Instruction& instruction) {
    if (instruction.op == Op::kLoadContext || instruction.op == Op::kStoreContext)
      return slot_type(instruction.aux) == 'v' ? std::optional(instruction.aux) : std::nullopt;
    if (instruction.op != Op::kLoadStateVector && instruction.op != Op::kStoreStateVector) return std::nullopt;
    const size_t index = std::ranges::find(state_offsets_, instruction.imm) - state_offsets_.begin();
    if (index == kStatePlaces) return std::nullopt;
    if (index == state_offsets_.size()) state_offsets_.push_back(instruction.imm);
    return kSlots + index;
  }

  // Says whether that added anything.
  static bool add_facts(Places& to, const Places& from) {
    const Places before = to;
    for (size_t i = 0; i < to.size(); ++i) to[i] |= from[i];
    return to != before;
  }

  [[nodiscard]] uint8_t origin_of(const Instruction& result) const {
    if (result.op == Op::kVectorConstant || ignores_operands(result)) return 0;
    if (result.op == Op::kLoadVector)
      return has(f_[result.args[0]].op, kLiteral) ? uint8_t{kUncomputed} : kUnknown;
    uint8_t inherited = 0;
    for (const Value argument : result.args) inherited |= facts_[argument];
    if (result.op == Op::kShuffle) return inherited;
    return computes_on_lanes(result) ? inherited & ~kUncomputed : inherited | kUncomputed;
  }

  void follow_origins() {
    Scratch<BlockId> pending(f_.layout.rbegin(), f_.layout.rend());
    for (const BlockId id : f_.layout) at_starts_[id].fill(f_.blocks[id].entry != Entry::kNone ? kUnknown : 0);
    settle(pending, [&](BlockId id, const auto& revisit) {
      Places places = at_starts_[id];
      for (const Instruction& instruction : f_.code_of(id)) {
        const std::optional<size_t> place = place_of(instruction);
        if (instruction.type == Type::kVector) {
          facts_[f_.value_of(instruction)] = place ? places[*place] : origin_of(instruction);
        } else if (place) {
          places[*place] = facts_[instruction.args[0]];
        }
      }
      for (const BlockId next : f_.blocks[id].successors) {
        if (next != kNoBlock && (add_facts(at_starts_[next], places) || continues_instruction(next)))
          revisit(next);
      }
    });
  }

  // What an instruction does with the vectors among its arguments.
  [[nodiscard]] uint8_t use_by(const Instruction& user) const {
    const uint8_t later = facts_[f_.value_of(user)] & ~kUnknown;
    if (user.op == Op::kStoreVector) return is_shared_access(user) ? kCopied : kExamined;
    if (kMovesLanes.contains(user.op)) return later;
    if (ignores_operands(user)) return 0;
    if (!computes_on_lanes(user)) return kExamined;
    return kCombined | (kIsLaneArithmetic.contains(user.op) ? 0 : later & kExamined);
  }

  void follow_uses() {
    using Edge = std::pair<BlockId, BlockId>;  // to, from
    Scratch<Edge> edges;
    for (const BlockId id : f_.layout) {
      at_starts_[id] = {};
      for (const BlockId next : f_.blocks[id].successors) edges.emplace_back(next, id);
    }
    std::ranges::sort(edges);
    Scratch<BlockId> pending(f_.layout.begin(), f_.layout.end());
    settle(pending, [&](BlockId id, const auto& revisit) {
      const Block& block = f_.blocks[id];
      Places places = {};
      for (const BlockId next : block.successors) {
        if (next != kNoBlock && !has(f_[block.terminator()].op, kLeaves)) add_facts(places, at_starts_[next]);
      }
      for (const Instruction& instruction : std::views::reverse(f_.code_of(id))) {
        const std::optional<size_t> place = place_of(instruction);
        if (place && instruction.type == Type::kVector) {
          places[*place] |= facts_[f_.value_of(instruction)] & ~kUnknown;
          continue;
        }
        for (const Value argument : instruction.args) {
          if (argument == kNoValue || f_[argument].type != Type::kVector) continue;
          facts_[argument] |= place ? std::exchange(places[*place], 0) : use_by(instruction);
        }
      }
      if (!add_facts(at_starts_[id], places) && !continues_instruction(id)) return;
      for (const Edge& edge : std::ranges::equal_range(edges, id, {}, &Edge::first)) revisit(edge.second);
    });
  }

  // Only such a block uses its predecessor's values directly.
  [[nodiscard]] bool continues_instruction(BlockId id) const {
    return !f_.blocks[id].is_head() && !f_.instructions[f_.blocks[id].begin].is_first;
  }

  // Visits the pending blocks, last first, and those that a visit asks for.
  void settle(Scratch<BlockId>& pending, const auto& visit) const {
    Scratch<bool> is_pending(f_.blocks.size(), true);
    const auto revisit = [&](BlockId id) {
      if (!std::exchange(is_pending[id], true)) pending.push_back(id);
    };
    while (!pending.empty()) {
      const BlockId id = pending.back();
      pending.pop_back();
      is_pending[id] = false;
      visit(id, revisit);
    }
  }

  static void mark(Instruction& access) {
    if (!is_shared_access(access) || access.imm == kScalarOperand) return;
    access.is_lane_access = true;
    if (access.imm != kHalfOperand) access.imm = kOperand;
  }

  // The parts of one operand are judged together.
  void mark_arithmetic(BlockId id) {
    Scratch<Instruction*> parts;
    uint8_t facts = 0;
    for (Instruction& access : std::views::reverse(f_.code_of(id))) {
      if (!is_vector_access(access)) continue;
      const bool loads = access.op == Op::kLoadVector;
      parts.push_back(&access);
      facts |= loads ? facts_[f_.value_of(access)] & ~kUnknown : facts_[access.args[1]] & kUnknown;
      if (access.is_later_part) continue;
      if (facts == (loads ? kCombined : kFromMemory)) {
        for (Instruction* part : parts) mark(*part);
      }
      parts.clear();
      facts = 0;
    }
  }

  [[nodiscard]] bool is_computed_from(Value value, uint64_t slots) const {
    const Instruction& step = f_[value];
    if (step.op == Op::kLoadContext) return (slots >> step.aux & 1) != 0;
    return is_computation(step.op) && std::ranges::any_of(step.args, [&](Value argument) {
             return argument != kNoValue && is_computed_from(argument, slots);
           });
  }

  [[nodiscard]] bool suits_copy_loop(const Instruction& instruction) const {
    if (has(instruction.op, kLeaves | kSeesState)) return false;
    if (is_vector_access(instruction)) return true;
    if (has(instruction.op, kFaults))
      return has(instruction.op, kPlainAccess) && !is_shared_access(instruction);
    if (instruction.type == Type::kVector)
      return !is_vector_op(instruction.op) || instruction.op == Op::kShuffle ||
             instruction.op == Op::kVectorConstant;
    return !is_vector_op(instruction.op) || instruction.op == Op::kAligned;
  }

  // If two blocks, which may be the same, form a loop that only moves vectors through memory.
  void mark_copy_loop(BlockId first, BlockId second) {
    if (second == kNoBlock || std::ranges::count(f_.blocks[second].successors, first) == 0) return;
    uint64_t changing = 0;
    bool stores = false;
    for (const BlockId id : {first, second}) {
      for (const Instruction& instruction : f_.code_of(id)) {
        if (!suits_copy_loop(instruction)) return;
        if (instruction.op == Op::kStoreContext) changing |= uint64_t{1} << instruction.aux;
        stores |= instruction.op == Op::kStoreVector;
      }
    }
    if (!stores) return;
    for (Instruction& access : f_.code_of(first)) {
      const bool is_wide_move = is_vector_access(access) && access.size == kVectorBytes &&
                                (access.imm == kOperand || access.imm == kHalfOperand);
      if (is_wide_move && is_computed_from(access.args[0], changing)) mark(access);
    }
  }

  Function& f_;
  Scratch<uint8_t> facts_;     // of each vector value
  Scratch<Places> at_starts_;  // of each block
  Scratch<uint64_t> state_offsets_;
};

}  // namespace

void find_lane_accesses(Function& function) {
  const auto is_candidate = [](const Instruction& instruction) {
    return is_vector_access(instruction) && is_shared_access(instruction) && instruction.imm != kScalarOperand;
  };
  if (function.is_ordered && std::ranges::any_of(function.instructions, is_candidate)) Finder(function).run();
}

}  // namespace transom::ir
