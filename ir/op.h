// The vocabulary of the IR: ops, slots of the guest context, flags and conditions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace transom::ir {

enum Traits : uint32_t {
  // Effects: what may be done with an instruction.
  kPure = 0,
  kCommutative = 1 << 0,  // pure, and its first two arguments may swap
  kVolatile = 1 << 1,     // stays in its place, but may go if unused
  kEffect = 1 << 2,       // stays in its place
  kFaults = 1 << 3,       // stays, and shows the guest context as it was before the guest instruction
  kWrites = 1 << 4,       // of one that faults: it cannot be run twice
  kSeesState = 1 << 5,    // reads and may change the slots that live in the thread state
  kEnds = 1 << 6,         // is the last of its block
  kLeaves = 1 << 7,       // and leaves the function, for a while or for good
  kAnyEffect = kVolatile | kEffect | kFaults | kWrites | kSeesState | kEnds | kLeaves,

  // Kinds of op.
  kPlaceholder = 1 << 8,     // what a pass left of another instruction
  kLiteral = 1 << 9,         // a number that imm decides
  kReadsSlot = 1 << 10,      // gives the value of a slot
  kShift = 1 << 11,          // or a rotation: the second argument is a count
  kFlagsOfResult = 1 << 12,  // the flags of an integer op, which one host instruction may give with its result
  kVectorFamily = 1 << 13,   // of vector_ops.def, and not floating point
  kFloatFamily = 1 << 14,    // of vector_ops.def, and floating point
  kUnderMxcsr = 1 << 15,     // computes on floating-point numbers as MXCSR says
  kArithmetic = 1 << 16,     // of those, one whose result on the host is right unless it is a NaN
  kComparison = 1 << 17,     // of those, one that gives a mask

  // These two decide memory ordering.
  kPlainAccess = 1 << 18,  // a load or a store that is no atomic: aux is an Access
  // A backend must compute the result from its arguments' registers, so that an address that comes from it
  // depends on them.
  kCarriesDependency = 1 << 19,
};

enum class Op : uint8_t {
#define OP(name, ...) k##name,
#include "ir/ops.def"
#undef OP
};

struct OpInfo {
  std::string_view name;
  char result;
  std::string_view arguments;
  uint32_t traits;
  std::string_view aux;
  std::string_view imm;
  std::string_view meaning;
};

inline constexpr OpInfo kOps[] = {
#define OP(name, ...) {#name, __VA_ARGS__},
#include "ir/ops.def"
#undef OP
};

inline constexpr uint32_t kOpTraits[] = {
#define OP(name, result, arguments, traits, ...) traits,
#include "ir/ops.def"
#undef OP
};

constexpr const OpInfo& info(Op op) { return kOps[static_cast<unsigned>(op)]; }
constexpr bool has(Op op, unsigned traits) { return (kOpTraits[static_cast<unsigned>(op)] & traits) != 0; }
constexpr bool is_pure(Op op) { return !has(op, kAnyEffect); }
// Whether an op is a step of the block that it lies in.
constexpr bool belongs_to_block(Op op) { return !has(op, kPlaceholder | kLiteral); }
// Whether an op only computes a value from its arguments.
constexpr bool is_computation(Op op) { return is_pure(op) && !has(op, kPlaceholder | kLiteral | kReadsSlot); }
constexpr bool is_vector_op(Op op) { return has(op, kVectorFamily | kFloatFamily); }

// The rules of ordering read the aux of every plain access, and look for accesses among the ops that fault.
static_assert(std::ranges::all_of(kOps, [](const OpInfo& row) {
  return (row.traits & kPlainAccess) != 0 ? (row.traits & kFaults) != 0 && row.aux == "Access"
                                          : row.aux != "Access";
}));

// A test of ops, made into a table at compile time. With it a pass skips what does not concern it.
class OpSet {
 public:
  consteval explicit OpSet(bool (*holds)(Op)) {
    for (unsigned i = 0; i < members_.size(); ++i) members_[i] = holds(Op(i));
  }
  [[nodiscard]] constexpr bool contains(Op op) const { return members_[static_cast<unsigned>(op)]; }

 private:
  std::array<bool, std::size(kOps)> members_ = {};
};

// A part of the guest context that the optimiser follows. Those from kFirstStateSlot on live in memory.
using Slot = uint8_t;
constexpr Slot gpr_slot(unsigned number) { return number; }
constexpr Slot vector_slot(unsigned number) { return 16 + number; }
inline constexpr Slot kFlagsSlot = 32;
inline constexpr Slot kFirstStateSlot = 33;
constexpr Slot upper_slot(unsigned number) { return kFirstStateSlot + number; }  // bits 128 to 255
inline constexpr Slot kFsSlot = 49;
inline constexpr Slot kGsSlot = 50;
inline constexpr Slot kDirectionSlot = 51;  // 1, or -1 when string instructions go down
inline constexpr unsigned kSlots = 52;

constexpr char slot_type(Slot slot) {
  if (slot == kFlagsSlot) return 'f';
  return slot >= vector_slot(0) && slot < kFsSlot ? 'v' : 'i';
}

// Whatever sets one of parity and adjust sets both.
using FlagMask = uint8_t;
inline constexpr FlagMask kOverflow = 1 << 0;
inline constexpr FlagMask kCarry = 1 << 1;
inline constexpr FlagMask kZero = 1 << 2;
inline constexpr FlagMask kSign = 1 << 3;
inline constexpr FlagMask kParity = 1 << 4;
inline constexpr FlagMask kAdjust = 1 << 5;
inline constexpr FlagMask kAllFlags = 0x3f;

enum class Condition : uint8_t {
  kOverflow,
  kNoOverflow,
  kBelow,
  kAboveOrEqual,
  kEqual,
  kNotEqual,
  kBelowOrEqual,
  kAbove,
  kSign,
  kNoSign,
  kParity,
  kNoParity,
  kLess,
  kGreaterOrEqual,
  kLessOrEqual,
  kGreater,
  kAdjust,
  kNoAdjust,
};

// ORDER: the conditions count as x86 encodes them, so each even one is followed by its negation.
static_assert([] {
  using enum Condition;
  uint8_t code = 0;
  return std::ranges::all_of(std::array{kOverflow, kNoOverflow, kBelow, kAboveOrEqual, kEqual, kNotEqual,
                                        kBelowOrEqual, kAbove, kSign, kNoSign, kParity, kNoParity, kLess,
                                        kGreaterOrEqual, kLessOrEqual, kGreater, kAdjust, kNoAdjust},
                             [&](Condition condition) { return condition == Condition(code++); });
}());

constexpr Condition negate(Condition condition) { return Condition(static_cast<uint8_t>(condition) ^ 1); }
constexpr bool is_negated(Condition condition) { return (static_cast<uint8_t>(condition) & 1) != 0; }
constexpr Condition positive(Condition condition) { return Condition(static_cast<uint8_t>(condition) & ~1); }

constexpr FlagMask flags_read_by(Condition condition) {
  constexpr FlagMask kMasks[] = {
      kOverflow, kCarry, kZero, kCarry | kZero, kSign, kParity, kSign | kOverflow, kSign | kOverflow | kZero,
      kAdjust};
  return kMasks[static_cast<uint8_t>(condition) / 2];
}

// Whether other threads may observe an access.
enum class Access : uint8_t {
  kShared,
  kStack,          // a push or a pop
  kFrame,          // in a frame whose address the function has not handed out
  kString,         // of a string instruction, which fences before and after
  kReturnAddress,  // the store of a call
};

// The imm of a vector access.
enum VectorAccess : uint8_t {
  kOperand,        // other threads may see its parts at different times
  kHalfOperand,    // likewise, and it is half of a 32-byte operand
  kScalarOperand,  // of an instruction that moves one floating-point number
  kIndivisible,    // 16 aligned bytes that no other thread sees in part
  // An indivisible load for which the host may write the value back. It is marked for replay, since the memory
  // may be read-only.
  kAtomicLoad,
};

enum class AtomicOp : uint8_t { kAdd, kAnd, kOr, kXor, kSwap, kNegate };

}  // namespace transom::ir
