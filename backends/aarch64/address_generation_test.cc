#include "backends/aarch64/address_generation.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

namespace transom::aarch64 {
namespace {

using enum Opcode;

Inst random_instruction(std::mt19937& random) {
  const auto any = [&] { return gpr(random() % 2 == 0 ? random() % 4 : abi::kFirstTemporary + random() % 4); };
  const auto offset = static_cast<int64_t>(8 * (random() % 4));
  const uint8_t point = kIsPoint | (random() % 2 == 0 ? kNzcvIsDead : 0);
  switch (random() % 10) {
    case 0: return {.opcode = kMove, .d = any(), .n = any()};
    case 1: return {.opcode = kAdd, .d = any(), .n = any(), .imm = offset};
    case 2:
    case 3: return {.opcode = kAdd, .amount = uint8_t(3 * (random() % 2)), .d = any(), .n = any(), .m = any()};
    case 4: return {.opcode = kUbfiz, .amount = 3, .d = any(), .n = any(), .imm = 61};
    case 5: return {.opcode = kSubs, .d = random() % 2 == 0 ? kZeroReg : any(), .n = any(), .m = any()};
    case 6: return {.opcode = kCsel, .cond = Cond::kLo, .d = any(), .n = any(), .m = any()};
    case 7: return {.opcode = kStr, .point = point, .n = any(), .a = any(), .imm = offset};
    default: return {.opcode = kLdr, .point = point, .d = any(), .n = any(), .imm = offset - 8};
  }
}

// Runs the code, and gives the guest's state and the address at each access, and the state at the end.
std::vector<uint64_t> observe(std::span<const Inst> code) {
  constexpr uint64_t kScramble = 0x9e37'79b9'7f4a'7c15;
  std::array<uint64_t, kFirstVirtual> value;
  for (size_t reg = 0; reg < value.size(); ++reg) value[reg] = reg * kScramble;
  bool below = false;
  std::vector<uint64_t> seen;
  for (const Inst& inst : code) {
    const uint64_t n = value[inst.n];
    const uint64_t second = inst.m == kNoReg ? inst.imm : value[inst.m] << inst.amount;
    const bool live_flag = below && (inst.point & kNzcvIsDead) == 0;
    if (inst.point != 0 || inst.opcode == kB)
      seen.insert(seen.end(),
                  {value[gpr(0)], value[gpr(1)], value[gpr(2)], value[gpr(3)], live_flag, n + second});
    switch (inst.opcode) {
      case kMove: value[inst.d] = n; break;
      case kAdd: value[inst.d] = n + second; break;
      case kSubs: below = n < second; [[fallthrough]];
      case kSub: value[inst.d] = n - second; break;
      case kUbfiz: value[inst.d] = n << inst.amount; break;
      case kCsel: value[inst.d] = below ? n : second; break;
      case kStr: seen.push_back(value[inst.a]); break;
      case kLdr: value[inst.d] = (n + second + seen.size()) * kScramble; break;
      default: break;
    }
  }
  return seen;
}

// The body must end with a branch, which is to its start.
std::vector<Inst> optimised_loop(const std::vector<Inst>& body) {
  Function function;
  function.instructions = body;
  function.blocks.push_back({.end = static_cast<uint32_t>(body.size())});
  function.layout.push_back(0);
  optimise_addresses(function);
  return function.instructions;
}

TEST_CASE("every state point sees what it saw before the pass") {
  std::mt19937 random(1);
  unsigned different = 0;
  unsigned reordered = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<Inst> body(3 + random() % 45);
    std::ranges::generate(body, [&] { return random_instruction(random); });
    body.push_back({.opcode = kB});
    const std::vector<Inst> after = optimised_loop(body);
    different += observe(body) != observe(after) ? 1 : 0;
    reordered += std::ranges::equal(body, after, {}, &Inst::opcode, &Inst::opcode) ? 0 : 1;
  }
  CHECK(different == 0);
  CHECK(reordered > 2500);
}

TEST_CASE("a late index goes straight to its access") {
  const Reg sum = gpr(abi::kFirstTemporary);
  const std::vector<Inst> code =
      optimised_loop({{.opcode = kAdd, .d = gpr(2), .n = gpr(2), .imm = 1},
                      {.opcode = kAdd, .amount = 3, .d = sum, .n = gpr(1), .m = gpr(2)},
                      {.opcode = kLdr, .point = kIsPoint, .d = gpr(0), .n = sum, .imm = 24},
                      {.opcode = kB}});
  CHECK(code[2].m == gpr(2));
  CHECK(code[2].imm == 0);
}

}  // namespace
}  // namespace transom::aarch64
