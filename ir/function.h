// A function in SSA form: one flat array of instructions, and blocks that are runs of it.
//
// A HEAD is a block that control can reach in more than one way, or from outside. Values flow into a head only
// through the slots of the guest context: its parameters are Phi instructions, one for each slot that it needs,
// and their arguments are whatever each predecessor last stored there. Any other block may use its
// predecessor's values directly. Constants and addresses belong to no block.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/op.h"
#include "ir/scratch.h"
#include "ir/type.h"

namespace transom::ir {

// The index of the instruction that defines it.
enum Value : uint32_t { kNoValue = 0 };

using BlockId = uint32_t;
inline constexpr BlockId kNoBlock = ~BlockId{0};

struct Instruction {
  Op op = Op::kNop;
  uint8_t size = 0;         // in bytes
  uint8_t aux = 0;          // as ops.def says
  FlagMask live_flags = 0;  // which flags the guest may read from here on, before it sets them
  std::array<Value, 3> args = {};
  uint64_t imm = 0;
  int32_t guest = 0;          // the guest instruction that this is part of, counted from Function::address
  uint16_t uses = 0;          // once dead code is gone; stops at its maximum
  uint8_t width = 64;         // an integer's bits from this one up are zero
  bool replay : 1 = false;    // `guest` was moved back over instructions whose results this load makes needless
  bool is_first : 1 = false;  // of its guest instruction
  bool unstored : 1 = false;  // a guest register held this value, until that store proved needless
  // Of a vector access in ordered code: the access before it is another part of the same guest instruction's,
  // so the two need no order. An equal `guest` does not say that, as passes give it to several instructions.
  bool is_later_part : 1 = false;
  // Of a shared vector access: it needs no order against others of its kind. See find_lane_accesses.
  bool is_lane_access : 1 = false;
  // It lies in an inlined function, whose return address a signal handler must get no chance to change.
  bool is_inlined : 1 = false;
  // Of its value; no pass changes it. GCC 12 applies this default only to a list that is written
  // `Instruction{...}`.
  Type type : 2 = result_type(op, aux);
};

enum class Entry : uint8_t {
  kNone,
  kOuter,   // the function starts here
  kInner,   // a return or a Dispatch may arrive here
  kReturn,  // only the return from a call of this function arrives here
};

struct Block {
  uint32_t begin = 0;
  uint32_t end = 0;
  std::array<BlockId, 2> successors = {kNoBlock, kNoBlock};
  uint32_t predecessors = 0;  // how many, not counting those that cannot be reached
  int32_t guest = 0;  // restarting this guest instruction is as good as running the block, if it is a head
  Entry entry = Entry::kNone;
  FlagMask live_flags = 0;
  // What it may have. If not, the passes for these need not look.
  bool has_floats = false;        // an op that is_float, or a CompareFloat
  bool has_vector_loads = false;  // a LoadVector
  Value last_phi = kNoValue;      // the parameters of a head, linked through their imm

  [[nodiscard]] bool is_head() const { return entry != Entry::kNone || predecessors > 1; }
  [[nodiscard]] bool is_reachable() const { return entry != Entry::kNone || predecessors > 0; }
  [[nodiscard]] Value terminator() const { return Value(end - 1); }
};

struct Function {
  Function() { reset(0); }

  uint64_t address = 0;
  bool may_replay = true;     // whether one access may stand for several guest instructions
  bool has_vectors = false;   // whether it loads or computes any; if not, their passes need not look
  bool is_slow_path = false;  // whether it is right under any MXCSR, and so needs no Redo
  bool is_ordered = false;    // whether other threads may see the order of its shared accesses
  // Whether it is in abi::Mode::k32, where a register's high half is zero. See loader/abi/segments.h.
  bool is_flat_32_bit = false;
  bool is_position_independent = false;
  // These two as in frontend::GuestCode.
  bool is_template = false;
  uint32_t table_pages = 0;
  // Ascending: the addresses of the guest instructions whose accesses have been seen to be misaligned.
  std::span<const uint64_t> misaligned_sites;
  bool has_x86_floats = false;            // whether the host gives x86's NaNs, and flushes as x86 does
  std::vector<Instruction> instructions;  // the first stands for kNoValue
  std::vector<Block> blocks;
  std::vector<BlockId> layout;  // the order in which to place the blocks

  Instruction& operator[](Value value) { return instructions[value]; }
  const Instruction& operator[](Value value) const { return instructions[value]; }

  [[nodiscard]] Value value_of(const Instruction& instruction) const {
    return Value(&instruction - instructions.data());
  }

  [[nodiscard]] bool is_often_misaligned(const Instruction& access) const {
    return access.size > 1 && std::ranges::binary_search(misaligned_sites, address + access.guest);
  }

  std::span<Instruction> code_of(BlockId id) {
    return {instructions.data() + blocks[id].begin, instructions.data() + blocks[id].end};
  }

  // Adds a constant outside all blocks. References to instructions do not survive it.
  Value add_constant(uint64_t number);
  // Recounts the predecessors, and drops from the layout what no entry reaches.
  void update_predecessors();
  // Empties the function and keeps its storage.
  void reset(uint64_t new_address);
  // Leaves the function without instructions, for a pass to write anew. The old ones last until the next call.
  std::span<const Instruction> take_instructions();

 private:
  std::vector<Instruction> taken_;
};

constexpr uint64_t low_bits(unsigned count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }
constexpr int64_t sign_extend(uint64_t number, unsigned bits) {
  return static_cast<int64_t>(number << (64 - bits)) >> (64 - bits);
}

// Whether the arguments are as many, and of those types, as the op's row says.
[[gnu::always_inline]] inline bool fit_signature(const Function& function, Op op, uint8_t aux,
                                                 std::array<Value, 3> args) {
  const Signature& signature = signature_of(op);
#pragma GCC unroll 3
  for (unsigned i = 0; i < args.size(); ++i) {
    const bool fits = args[i] == kNoValue ? i >= signature.required
                                          : function[args[i]].type == type_named(signature.arguments[i], aux) &&
                                                signature.arguments[i] != '-';
    if (!fits) return false;
  }
  return true;
}

// Points an instruction's arguments past any aliases.
inline void resolve_arguments(const Function& function, Instruction& instruction) {
  const Instruction* const all = function.instructions.data();
#pragma GCC unroll 3
  for (Value& argument : instruction.args) {
    if (argument == kNoValue) break;
    while (all[argument].op == Op::kAlias) argument = all[argument].args[0];
  }
}

inline void replace(Instruction& instruction, Value value) {
  instruction.op = Op::kAlias;
  instruction.args = {value};
}

inline void remove(Instruction& instruction) {
  instruction.op = Op::kNop;
  instruction.args = {};
}

// The value that decides the flags in `mask`, as far back along a chain of StoreFlags as one value does.
inline Value flags_source(const Function& function, Value flags, FlagMask mask) {
  for (;;) {
    const Instruction& store = function[flags];
    if (store.op != Op::kStoreFlags) return flags;
    if ((mask & ~store.aux) == 0 || store.args[1] == kNoValue) {
      flags = store.args[0];
    } else if ((mask & store.aux) == 0) {
      flags = store.args[1];
    } else {
      return flags;
    }
  }
}

}  // namespace transom::ir
