#include <doctest/doctest.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "backends/aarch64/backend.h"
#include "backends/aarch64/emitter.h"
#include "loader/abi/float_operation.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

// Of a function whose blocks are these, in order.
std::vector<uint32_t> words_of_blocks(const std::vector<std::vector<Inst>>& blocks) {
  Function function;
  for (const std::vector<Inst>& code : blocks) {
    const uint32_t begin = function.instructions.size();
    function.instructions.insert(function.instructions.end(), code.begin(), code.end());
    function.layout.push_back(function.blocks.size());
    function.blocks.push_back({.begin = begin, .end = static_cast<uint32_t>(function.instructions.size())});
  }
  Emitter emitter;
  emitter.target.variant.level = abi::FeatureLevel::kV85;
  emitter.add_function(function);
  std::vector<uint32_t> words(emitter.offset() / 4);
  std::memcpy(words.data(), emitter.code().data(), emitter.offset());
  return words;
}

std::vector<uint32_t> words_of(const Inst& inst) { return words_of_blocks({std::vector{inst}}); }

// Operands that suit the opcode, and for which vixl prints no alias.
Inst example(Opcode opcode) {
  const bool is_vector = info(opcode).name.starts_with('V') || opcode == kFcmp || opcode == kFcmpe;
  const auto reg = is_vector ? vector : gpr;
  Inst inst = {.opcode = opcode,
               .size = static_cast<uint8_t>(is_vector ? 4 : 8),
               .d = reg(1),
               .n = reg(2),
               .m = reg(3),
               .a = reg(4)};
  if (has(opcode, kTied | kBestInPlace)) inst.a = inst.d;
  if (std::ranges::count(std::array{kUbfx, kSbfx, kUbfiz, kSbfiz, kBfi, kBfxil, kExtr}, opcode) != 0)
    inst.amount = inst.imm = 3;
  if (opcode == kLdrs || opcode == kLdapurs) inst.size = 4;
  if (opcode == kCasPair) inst.d = inst.m = inst.a = vector(1);
  if (opcode == kStlur) inst.imm = 8;
  if (mnemonic(opcode).starts_with("aes") || opcode == kVSha256su0) inst.m = kNoReg;
  if (is_vector && !has(opcode, kMacro)) inst.amount = 1;
  if (mnemonic(opcode) == "fmul" && has(opcode, kMacro))
    inst.imm = abi::FloatOperation{.kind = abi::FloatOperation::kMultiply}.parameter();
  return inst;
}

// vixl knows no cryptographic instruction and none of SVE2, so binutils names those.
std::string text_of(uint32_t word, Opcode opcode) {
  std::string text = disassemble(word, 0);
  const bool is_sve2 = opcode == kDeposit || opcode == kGather || opcode == kVFindInSet;
  if (!is_sve2 && !mnemonic(opcode).starts_with("aes") && !mnemonic(opcode).starts_with("sha")) return text;
  const std::string path = std::string(std::getenv("TEST_TMPDIR")) + "/word";
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(&word), sizeof word);
  const std::string command =
      "aarch64-linux-gnu-objdump -D -b binary -m aarch64 \"$TEST_TMPDIR/word\" | tail -1 | cut -f3 > "
      "\"$TEST_TMPDIR/text\"";
  REQUIRE(std::system(command.c_str()) == 0);
  std::ifstream(std::string(std::getenv("TEST_TMPDIR")) + "/text") >> text;
  return text;
}

bool emits_mnemonic(const Inst& inst) {
  try {
    for (const uint32_t word : words_of(inst)) {
      if ((text_of(word, inst.opcode) + " ").starts_with(std::string(mnemonic(inst.opcode)) + " ")) return true;
    }
  } catch (const std::logic_error&) {
    return false;  // these operands do not suit it
  }
  return false;
}

TEST_CASE("each opcode emits the mnemonic of its row") {
  for (unsigned row = 0; row < std::size(kOpcodes); ++row) {
    const auto opcode = Opcode(row);
    // The allocator turns these into moves or into nothing.
    if (opcode == kAssign || mnemonic(opcode).empty()) continue;
    bool found = false;
    for (const uint8_t size : {example(opcode).size, uint8_t{8}, uint8_t{2}, uint8_t{1}}) {
      Inst inst = example(opcode);
      inst.size = size;
      found = found || emits_mnemonic(inst);
    }
    CHECK_MESSAGE(found, std::string(info(opcode).name));
  }
}

// Whether an instruction comes out as what `write` has vixl's own assembler make.
template <typename Write>
bool is_as_vixl(const Inst& inst, Write write) {
  Assembler as;
  write(as);
  return words_of(inst) == std::vector{*as.GetBuffer()->GetStartAddress<const uint32_t*>()};
}

TEST_CASE("each size and addressing mode of an access reaches vixl") {
  for (const uint8_t size : {1, 2, 4, 8, 16}) {
    const auto log2 = static_cast<uint8_t>(std::countr_zero(size));
    const int64_t furthest = int64_t{0xfff} * size;
    const std::pair<Inst, vx::MemOperand> addresses[] = {
        {{.imm = furthest}, vx::MemOperand(vx::x21, furthest)},
        {{.imm = 255}, vx::MemOperand(vx::x21, 255)},
        {{.imm = -256}, vx::MemOperand(vx::x21, -256)},
        {{.modifier = Modifier::kPreIndex, .imm = -16}, vx::MemOperand(vx::x21, -16, vx::PreIndex)},
        {{.modifier = Modifier::kPostIndex, .imm = 16}, vx::MemOperand(vx::x21, 16, vx::PostIndex)},
        {{.amount = log2, .m = gpr(19)}, vx::MemOperand(vx::x21, vx::x19, vx::LSL, log2)},
        {{.modifier = Modifier::kSxtw, .m = gpr(19)}, vx::MemOperand(vx::x21, vx::w19, vx::SXTW)}};
    for (const auto& address : addresses) {
      Inst inst = address.first;
      const vx::MemOperand& at = address.second;
      const auto with = [&](Opcode opcode, Reg data, uint8_t result_size = 8) {
        inst.opcode = opcode;
        inst.size = size;
        inst.result_size = result_size;
        inst.n = gpr(21);
        inst.d = inst.a = data;
        return inst;
      };
      CHECK(is_as_vixl(with(kLdr, vector(26)), [&](Assembler& as) { as.ldr(scalar(inst.d, size), at); }));
      CHECK(is_as_vixl(with(kStr, vector(26)), [&](Assembler& as) { as.str(scalar(inst.d, size), at); }));
      if (size == 1) CHECK(is_as_vixl(with(kStr, kZeroReg), [&](Assembler& as) { as.strb(vx::wzr, at); }));
      if (size == 1) CHECK(is_as_vixl(with(kLdrs, gpr(5)), [&](Assembler& as) { as.ldrsb(vx::x5, at); }));
      if (size == 2) CHECK(is_as_vixl(with(kLdrs, gpr(5), 4), [&](Assembler& as) { as.ldrsh(vx::w5, at); }));
      if (size == 4) CHECK(is_as_vixl(with(kLdrs, gpr(5)), [&](Assembler& as) { as.ldrsw(vx::x5, at); }));
      if (size == 8) CHECK(is_as_vixl(with(kLdr, gpr(5)), [&](Assembler& as) { as.ldr(vx::x5, at); }));
    }
  }
}

TEST_CASE("the operands of pairs, sums and moves reach vixl") {
  for (const uint8_t size : {4, 8, 16}) {
    const int64_t lowest = int64_t{-64} * size;
    CHECK(
        is_as_vixl({.opcode = kLdp, .size = size, .d = vector(1), .n = gpr(2), .a = vector(30), .imm = lowest},
                   [&](Assembler& as) {
                     as.ldp(scalar(vector(1), size), scalar(vector(30), size), vx::MemOperand(vx::x2, lowest));
                   }));
  }
  for (const uint8_t size : {4, 8}) {
    const Reg d = gpr(17);
    const Reg n = gpr(6);
    const Reg m = gpr(25);
    const auto r = [&](Reg reg) { return general(reg, size); };
    CHECK(is_as_vixl(
        {.opcode = kStp, .size = size, .modifier = Modifier::kPreIndex, .n = n, .m = m, .a = d, .imm = -16},
        [&](Assembler& as) { as.stp(r(d), r(m), vx::MemOperand(vx::x6, -16, vx::PreIndex)); }));
    CHECK(is_as_vixl(
        {.opcode = kLdp, .size = size, .modifier = Modifier::kPostIndex, .d = d, .n = n, .a = m, .imm = 16},
        [&](Assembler& as) { as.ldp(r(d), r(m), vx::MemOperand(vx::x6, 16, vx::PostIndex)); }));
    CHECK(is_as_vixl({.opcode = kAdd, .size = size, .d = d, .n = n, .imm = 0xabc000},
                     [&](Assembler& as) { as.add(r(d), r(n), 0xabc000); }));
    CHECK(is_as_vixl({.opcode = kSubs, .size = size, .d = kZeroReg, .n = n, .imm = 0xfff},
                     [&](Assembler& as) { as.subs(r(kZeroReg), r(n), 0xfff); }));
    CHECK(is_as_vixl(
        {.opcode = kSub, .size = size, .modifier = Modifier::kAsr, .amount = 31, .d = d, .n = n, .m = m},
        [&](Assembler& as) { as.sub(r(d), r(n), vx::Operand(r(m), vx::ASR, 31)); }));
    CHECK(is_as_vixl(
        {.opcode = kAdds, .size = size, .modifier = Modifier::kSxth, .amount = 4, .d = d, .n = n, .m = m},
        [&](Assembler& as) { as.adds(r(d), r(n), vx::Operand(vx::w25, vx::SXTH, 4)); }));
    CHECK(is_as_vixl({.opcode = kMove, .size = size, .d = d, .n = n},
                     [&](Assembler& as) { as.mov(r(d), r(n)); }));
  }
  CHECK(is_as_vixl({.opcode = kMove, .d = vector(3), .n = vector(20)},
                   [](Assembler& as) { as.mov(vx::v3.V16B(), vx::v20.V16B()); }));
}

TEST_CASE("an operand out of range is refused, not mis-encoded") {
  CHECK_THROWS(words_of({.opcode = kAdd, .d = gpr(0), .n = gpr(1), .imm = 0x12345}));
  CHECK_THROWS(words_of({.opcode = kAdd, .d = gpr(0), .n = kZeroReg, .imm = 1}));
  CHECK_THROWS(words_of({.opcode = kAnd, .d = gpr(0), .n = gpr(1), .imm = 5}));
  CHECK_THROWS(words_of({.opcode = kLdr, .d = gpr(0), .n = gpr(1), .imm = 257}));
  CHECK_THROWS(words_of({.opcode = kLdp, .d = gpr(0), .n = gpr(1), .a = gpr(2), .imm = 512}));
  CHECK_THROWS(words_of({.opcode = kUbfx, .size = 4, .amount = 30, .d = gpr(0), .n = gpr(1), .imm = 3}));
}

TEST_CASE("a conditional branch that cannot reach skips one that can") {
  constexpr int64_t kFurthest = (1 << 13) - 1;  // instructions, for tbz
  const Inst filler = {.opcode = kMove, .d = gpr(0), .n = gpr(1)};
  const auto branch_over = [&](size_t count) {
    const Inst branch = {.opcode = kTbz, .amount = 5, .n = gpr(2), .imm = 2};
    return words_of_blocks({std::vector{branch}, std::vector(count, filler), std::vector{filler}});
  };
  Assembler expected;
  expected.tbz(vx::x2, 5, kFurthest);
  expected.tbnz(vx::x2, 5, 2);
  expected.b(kFurthest + 1);
  CHECK(branch_over(kFurthest - 1)[0] == expected.recent_word(3));
  const std::vector<uint32_t> far = branch_over(kFurthest);
  CHECK(far[0] == expected.recent_word(2));
  CHECK(far[1] == expected.recent_word(1));
}

TEST_CASE("other branches stay short beside a test of a bit that cannot reach") {
  const Inst filler = {.opcode = kMove, .d = gpr(0), .n = gpr(1)};
  const auto first_word_over = [&](size_t count) {
    const std::vector<Inst> branches = {{.opcode = kCbz, .n = gpr(3), .imm = 2},
                                        {.opcode = kTbz, .amount = 5, .n = gpr(2), .imm = 2}};
    return words_of_blocks({branches, std::vector(count, filler), std::vector{filler}})[0];
  };
  Assembler expected;
  expected.cbz(vx::x3, (1 << 13) + 3);
  expected.cbnz(vx::x3, 2);
  CHECK(first_word_over(1 << 13) == expected.recent_word(2));
  CHECK(first_word_over(1 << 18) == expected.recent_word(1));
}

TEST_CASE("a number takes as few instructions as its halves allow") {
  const auto length = [](int64_t number) {
    return words_of({.opcode = kMoveImmediate, .d = gpr(0), .imm = number}).size();
  };
  CHECK(length(0) == 1);
  CHECK(length(-2) == 1);
  CHECK(length(0xffff'fff0) == 1);
  CHECK(length(0x5555'5555'5555'5555) == 1);
  CHECK(length(0x1234'0000'5678) == 2);
  CHECK(length(0x1234'5678'9abc'def0) == 4);
}

}  // namespace
}  // namespace transom::aarch64
