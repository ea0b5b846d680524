// Machine code before it is encoded: AArch64 instructions over virtual registers, and later over real ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "ir/vector.h"
#include "loader/abi/flags.h"
#include "loader/abi/registers.h"
#include "loader/abi/variant.h"

namespace transom::aarch64 {

[[noreturn, gnu::noinline, gnu::cold]] inline void fail(const char* what) { throw std::logic_error(what); }
inline void require(bool holds, const char* what) {
  if (!holds) fail(what);
}

enum Traits : uint16_t {
  kEffect = 1 << 0,       // stays even if its result is unused
  kTied = 1 << 1,         // d starts out as a copy of a
  kEarlyResult = 1 << 2,  // d is written early: it may be neither another operand nor a guest register's home
  kReadsNzcv = 1 << 3,
  kSetsNzcv = 1 << 4,
  kLoads = 1 << 5,
  kStores = 1 << 6,
  kBranches = 1 << 7,
  kMacro = 1 << 8,            // not exactly one instruction; it may use the scratch registers
  kToBlock = 1 << 9,          // a branch to the block imm
  kConditional = 1 << 10,     // such a branch that has an inverse
  kAtomicSequence = 1 << 11,  // a macro with a state point at each of its accesses
  kBestInPlace = 1 << 12,     // a macro that is one instruction if d is a
};

enum class Latency : uint8_t {
  kNone,
  kSimple,
  kMultiply,
  kDivide,
  kLoad,
  kStore,
  kBranch,
  kVector,
  kFloat,
  kSystem
};

enum class Opcode : uint16_t {
#define OPCODE(name, ...) k##name,
#include "backends/aarch64/opcodes.def"
#include "backends/aarch64/vector_opcodes.def"
#undef OPCODE
};

struct OpcodeInfo {
  std::string_view name;
  std::string_view mnemonic;
  uint16_t traits;
  Latency latency;
};

inline constexpr OpcodeInfo kOpcodes[] = {
#define OPCODE(name, mnemonic, traits, latency, ...) {#name, mnemonic, traits, Latency::latency},
#include "backends/aarch64/opcodes.def"
#include "backends/aarch64/vector_opcodes.def"
#undef OPCODE
};

// A table of their own is quicker to index.
inline constexpr auto kTraits = [] {
  std::array<uint16_t, std::size(kOpcodes)> traits = {};
  std::ranges::transform(kOpcodes, traits.begin(), &OpcodeInfo::traits);
  return traits;
}();

constexpr const OpcodeInfo& info(Opcode opcode) { return kOpcodes[static_cast<unsigned>(opcode)]; }
constexpr std::string_view mnemonic(Opcode opcode) { return info(opcode).mnemonic; }
constexpr bool has(Opcode opcode, unsigned traits) {
  return (kTraits[static_cast<unsigned>(opcode)] & traits) != 0;
}

// Bit 0 is set for a vector register. Real registers come first; each virtual one is defined exactly once.
enum Reg : uint32_t { kNoReg = 0 };
constexpr Reg gpr(unsigned number) { return Reg(2 + 2 * number); }
constexpr Reg vector(unsigned number) { return Reg(3 + 2 * number); }
inline constexpr Reg kZeroReg = gpr(31);
inline constexpr Reg kStateReg = gpr(abi::kStateRegister);
inline constexpr uint32_t kFirstVirtual = gpr(32);
constexpr bool is_vector(Reg reg) { return (reg & 1) != 0; }
constexpr bool is_virtual(Reg reg) { return reg >= kFirstVirtual; }
constexpr unsigned number(Reg reg) { return reg / 2 - 1; }
// In a set of real registers. The guest registers' homes take the low 32 bits.
constexpr uint64_t bit_of(Reg real) { return uint64_t{1} << (real - gpr(0)); }
constexpr unsigned temporary_count(bool for_vector) {
  return for_vector ? abi::kLastVectorTemporary - abi::kFirstVectorTemporary + 1
                    : abi::kLastTemporary - abi::kFirstTemporary + 1;
}

// ORDER: as they are encoded, so each even one is followed by its inverse.
enum class Cond : uint8_t { kEq, kNe, kHs, kLo, kMi, kPl, kVs, kVc, kHi, kLs, kGe, kLt, kGt, kLe };
constexpr Cond invert(Cond cond) { return Cond(static_cast<uint8_t>(cond) ^ 1); }
static_assert(invert(Cond::kEq) == Cond::kNe && invert(Cond::kHs) == Cond::kLo &&
              invert(Cond::kMi) == Cond::kPl && invert(Cond::kVs) == Cond::kVc &&
              invert(Cond::kHi) == Cond::kLs && invert(Cond::kGe) == Cond::kLt &&
              invert(Cond::kGt) == Cond::kLe);

// What happens to m before it is used, or to the base of an access.
enum class Modifier : uint8_t {
  kLsl,
  kLsr,
  kAsr,
  kRor,
  kUxtb,
  kUxth,
  kUxtw,
  kSxtb,
  kSxth,
  kSxtw,
  kPreIndex,
  kPostIndex,
};

// The bits of a state point, as loader/abi/unit.h describes them. The last is only for passes: no guest flag
// that NZCV would hold is live there.
enum Point : uint8_t { kIsPoint = 1, kReplay = 2, kDirectCarry = 4, kMidway = 8, kNzcvIsDead = 16 };

// How an access that other threads may see is kept in x86's order.
enum class Order : uint8_t {
  kNone,     // it is no such access
  kAcquire,  // a load that comes before all later accesses by itself
  kRelease,  // a store that comes after all earlier ones by itself
  kLocked,   // a full fence
  kPlain,    // by what barriers.h adds
  kLanes,    // likewise, but not against others of this kind
  kLook,     // no access, but it hands the guest a lane, so that what follows may depend on the lane loads
};

struct Inst {
  Opcode opcode = Opcode::kNop;
  uint8_t size = 8;  // bytes: of the registers, of an access, or of a vector's lanes
  Modifier modifier = Modifier::kLsl;
  uint8_t amount = 0;
  Cond cond = Cond::kEq;
  uint8_t result_size = 0;  // bytes of d that a signed load or a vector immediate fills; the rest are cleared
  uint8_t point = 0;
  Reg d = kNoReg;  // the result
  Reg n = kNoReg;
  Reg m = kNoReg;
  Reg a = kNoReg;
  int64_t imm = 0;
  int32_t guest = 0;  // counted from the function's address
  Order order = Order::kNone;
  bool is_later_part = false;         // as in the IR
  bool has_unaligned_target = false;  // an indirect jump whose target is not expected to start a function
};

// Whether an instruction may go if nothing uses its d.
constexpr bool only_gives_result(const Inst& inst) {
  return inst.point == 0 && !has(inst.opcode, kEffect | kSetsNzcv);
}

constexpr bool leaves_function(const Inst& inst) {
  return has(inst.opcode, kBranches) && !has(inst.opcode, kToBlock);
}

// Once registers are real.
constexpr bool is_temporary(Reg reg) {
  return !is_vector(reg) && reg >= gpr(abi::kFirstTemporary) && reg <= gpr(abi::kLastTemporary);
}
constexpr bool writes_back(const Inst& inst) {
  return inst.modifier == Modifier::kPreIndex || inst.modifier == Modifier::kPostIndex;
}
constexpr bool touches(const Inst& inst, Reg reg) {
  return inst.d == reg || inst.n == reg || inst.m == reg || inst.a == reg;
}
constexpr bool writes(const Inst& inst, Reg reg) {
  return reg != kNoReg && reg != kZeroReg &&
         (inst.d == reg || (inst.opcode == Opcode::kLdp && inst.a == reg) ||
          (inst.n == reg && writes_back(inst)));
}

// The conditional branch that is taken when this one is not.
constexpr Inst inverse(Inst branch) {
  switch (branch.opcode) {
    case Opcode::kCbz: branch.opcode = Opcode::kCbnz; break;
    case Opcode::kCbnz: branch.opcode = Opcode::kCbz; break;
    case Opcode::kTbz: branch.opcode = Opcode::kTbnz; break;
    case Opcode::kTbnz: branch.opcode = Opcode::kTbz; break;
    default: branch.cond = invert(branch.cond);
  }
  return branch;
}

struct Block {
  uint32_t begin = 0;
  uint32_t end = 0;
  // Instructions up to here are this block's and those of the blocks that inherit its registers.
  uint32_t tree_end = 0;
  ir::BlockId parent = ir::kNoBlock;
  int32_t guest = 0;
  ir::Entry entry = ir::Entry::kNone;
  bool ignores_flags = false;
  bool is_join = false;
  uint16_t held_halves = 0;  // as loader/abi/unit.h describes them
  uint64_t reserved = 0;     // the temporaries that hoisting.h has pinned
};

struct Function {
  uint64_t address = 0;
  std::vector<Inst> instructions;
  std::vector<Block> blocks;         // those of the IR, then edges and traps
  std::vector<ir::BlockId> order;    // as the instructions lie: each block before those that inherit from it
  std::vector<ir::BlockId> layout;   // as the code will lie
  std::vector<ir::Halves> literals;  // the vector constants that are to lie after the code
  uint32_t register_limit = kFirstVirtual;

  Reg new_register(bool for_vector) { return Reg((register_limit += 2) - (for_vector ? 1 : 2)); }
  std::span<Inst> code_of(ir::BlockId id) {
    return {instructions.data() + blocks[id].begin, instructions.data() + blocks[id].end};
  }
  [[nodiscard]] std::span<const Inst> code_of(ir::BlockId id) const {
    return {instructions.data() + blocks[id].begin, instructions.data() + blocks[id].end};
  }
};

struct Target {
  abi::Variant variant;
  bool precise = false;  // no instruction may do the work of two guest instructions
  bool hoists = false;
  bool optimise_addresses = true;

  [[nodiscard]] bool has(abi::FeatureLevel level) const { return abi::includes(variant.level, level); }
  [[nodiscard]] bool ordered() const { return variant.ordering != abi::Ordering::kSolo; }
  [[nodiscard]] bool hardware_tso() const { return variant.ordering == abi::Ordering::kHardwareTso; }
};

}  // namespace transom::aarch64
