// Runs random machine code in a small interpreter, before and after allocation and hoisting.
#include <doctest/doctest.h>

#include <map>
#include <random>

#include "backends/aarch64/allocator.h"
#include "backends/aarch64/hoisting.h"
#include "backends/aarch64/loops.h"
#include "loader/abi/unit.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;
using ir::BlockId;

constexpr unsigned kHomes = 4;  // of each kind, and upper halves too

// Each block is a head, or the child of the one before. Every branch depends on memory.
class Writer {
 public:
  Writer(uint32_t seed, unsigned most_values) : random_(seed), most_values_(most_values) {}

  Function write() {
    const unsigned count = 3 + random_() % 6;
    f_.blocks.resize(count);
    std::vector<BlockId> heads = {1, count - 1};
    for (BlockId id = 2; id + 1 < count; ++id) {
      random_() % 2 == 0 ? heads.push_back(id) : void(f_.blocks[id].parent = id - 1);
    }
    f_.blocks[0].entry = ir::Entry::kOuter;
    for (BlockId id = 0; id < count; ++id) {
      f_.order.push_back(id);
      f_.blocks[id].begin = f_.instructions.size();
      if (f_.blocks[id].parent == ir::kNoBlock) bind_homes();
      for (unsigned left = random_() % 24; left > 0; --left) add_instruction();
      if (id + 1 == count) {
        emit({.opcode = kReturn, .point = kIsPoint});
      } else {
        emit({.opcode = kCbz, .n = load(), .imm = heads[random_() % heads.size()]});
        emit({.opcode = kB, .imm = id + 1});
      }
      f_.blocks[id].end = f_.instructions.size();
    }
    for (BlockId id = count; id-- > 0;) {
      const bool has_child = id + 1 < count && f_.blocks[id + 1].parent == id;
      f_.blocks[id].tree_end = has_child ? f_.blocks[id + 1].tree_end : f_.blocks[id].end;
    }
    f_.layout = f_.order;
    return f_;
  }

 private:
  static Reg home(bool for_vector, unsigned number) { return for_vector ? vector(number) : gpr(number); }

  void emit(const Inst& inst) { f_.instructions.push_back(inst); }
  Reg any(bool for_vector) { return values_[for_vector][random_() % values_[for_vector].size()]; }

  Reg define(bool for_vector, Inst inst) {
    std::vector<Reg>& values = values_[for_vector];
    if (values.size() == most_values_) values.erase(values.begin() + random_() % most_values_);
    inst.d = values.emplace_back(f_.new_register(for_vector));
    emit(inst);
    return inst.d;
  }

  void bind_homes() {
    values_ = {};
    for (unsigned i = 0; i < 2 * kHomes; ++i) define(i % 2, {.opcode = kBind, .imm = home(i % 2, i / 2)});
  }

  Reg load() { return define(false, {.opcode = kLdr, .point = kIsPoint, .n = any(false)}); }

  void add_instruction() {
    const bool v = random_() % 2 == 0;
    const int64_t half = 16 * (random_() % kHomes);
    switch (random_() % 10) {
      case 0: define(false, {.opcode = kMoveImmediate, .imm = int64_t(random_() % 3)}); break;
      case 1: define(false, {.opcode = kBfi, .n = any(false), .a = any(false)}); break;
      case 2: emit({.opcode = kAssign, .n = any(v), .imm = home(v, random_() % 2)}); break;
      case 3: load(); break;
      case 4: define(true, {.opcode = kLdr, .size = 16, .n = kStateReg, .imm = half}); break;
      case 5: emit({.opcode = kStr, .size = 16, .n = kStateReg, .a = any(true), .imm = half % 32}); break;
      case 6:
        if (v) emit({.opcode = kStp, .n = kStateReg, .m = kZeroReg, .a = kZeroReg, .imm = half % 32});
        break;
      default: define(v, {.opcode = v ? kVAdd : kAdd, .n = any(v), .m = any(v)});
    }
  }

  std::mt19937 random_;
  unsigned most_values_;
  Function f_;
  std::array<std::vector<Reg>, 2> values_;
};

struct Run {
  std::vector<uint64_t> seen;  // the address and the guest's state, at each state point
  size_t instructions = 0;
};

Run interpret(const Function& function) {
  constexpr uint64_t kScramble = 0x9e37'79b9'7f4a'7c15;
  constexpr size_t kLongestRun = 4000;
  std::vector<uint64_t> value(function.register_limit);
  std::map<int64_t, uint64_t> state;
  for (uint32_t reg = gpr(0); reg < kZeroReg; ++reg) value[reg] = state[8 * (reg - gpr(0))] = reg * kScramble;
  Run run;
  BlockId block = 0;
  for (uint32_t next = 0; run.seen.size() < kLongestRun;) {
    const Inst& inst = function.instructions[next++];
    const uint64_t n = value[inst.n];
    const uint16_t held = function.blocks[block].held_halves;
    for (unsigned i = 0; i < kHomes && inst.point != 0; ++i) {
      const uint64_t half =
          (held >> i & 1) != 0 ? value[vector(abi::register_of_half(held, i))] : state[16 * i];
      run.seen.insert(run.seen.end(), {n, value[gpr(i)], value[vector(i)], half});
    }
    ++run.instructions;
    switch (inst.opcode) {
      case kBind: value[inst.d] = value[inst.imm]; break;
      case kAssign: value[inst.imm] = n; break;
      case kMove: value[inst.d] = n; break;
      case kVMovi:
      case kMoveImmediate: value[inst.d] = inst.imm; break;
      case kVAdd:
      case kAdd: value[inst.d] = 3 * n + value[inst.m]; break;
      case kBfi: value[inst.d] = 5 * n + value[inst.a]; break;
      case kStp:
      case kStr: state[inst.imm] = value[inst.a]; break;
      case kLdr:
        value[inst.d] = inst.n == kStateReg ? state[inst.imm] : (n + run.seen.size()) * kScramble >> 62;
        break;
      case kCbz:
        if (n == 0) break;  // the other way round, so that loops go on
        [[fallthrough]];
      case kB:
        next = function.blocks[block = inst.imm].begin;
        run.instructions -= inst.opcode == kB ? 1 : 0;
        break;
      default: return run;
    }
  }
  return run;
}

Function allocated(Function function, bool hoists) {
  Allocator allocator;
  if (hoists) hoist_from_loops(function, allocator);
  allocator.run(function);
  store_held_halves(function);
  return function;
}

TEST_CASE("allocation keeps every state point, also when it has to spill") {
  size_t spills = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    const Function before = Writer(seed, 8 + seed % 32).write();
    const Function after = allocated(before, false);
    REQUIRE(interpret(after).seen == interpret(before).seen);
    for (const Inst& inst : after.instructions) {
      REQUIRE(std::max({inst.d, inst.n, inst.m, inst.a}) < kFirstVirtual);
      spills += inst.opcode == kStr && inst.imm >= 16 * kHomes ? 1 : 0;
    }
  }
  CHECK(spills > 0);
}

TEST_CASE("hoisting keeps every state point, and shortens loops") {
  size_t with = 0;
  size_t without = 0;
  size_t holding = 0;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const Function before = Writer(seed, 4 + seed % 8).write();
    const Function after = allocated(before, true);
    const Run run = interpret(after);
    REQUIRE(run.seen == interpret(before).seen);
    with += run.instructions;
    without += interpret(allocated(before, false)).instructions;
    holding += std::ranges::count_if(after.blocks, &Block::held_halves);
  }
  CHECK(with < without);
  CHECK(holding > 100);
}

Function graph(std::initializer_list<std::initializer_list<BlockId>> successors) {
  Function function;
  for (const auto& targets : successors) {
    const auto begin = static_cast<uint32_t>(function.instructions.size());
    for (const BlockId target : targets) function.instructions.push_back({.opcode = kCbz, .imm = target});
    function.layout.push_back(function.blocks.size());
    function.blocks.push_back({.begin = begin, .end = static_cast<uint32_t>(function.instructions.size())});
  }
  return function;
}

TEST_CASE("loops nest, and an entry breaks one") {
  Function function = graph({{1}, {2}, {2, 3}, {1, 4}, {}});
  const Loops nest(function);
  REQUIRE(nest.all().size() == 2);
  CHECK(nest.all()[0].own_blocks == std::vector<BlockId>{2});
  CHECK(nest.all()[0].parent == 1);
  CHECK(nest.innermost(3) == 1);
  CHECK(nest.contains(1, 2));
  CHECK_FALSE(nest.contains(0, 1));
  CHECK_FALSE(nest.contains(1, 4));

  function.blocks[3].entry = ir::Entry::kInner;
  CHECK(Loops(function).all().size() == 1);
}

}  // namespace
}  // namespace transom::aarch64
