#include "daemon/translator/translator.h"

#include <doctest/doctest.h>

#include "loader/abi/unit.h"

namespace transom::translator {
namespace {

constexpr uint64_t kCold = 0x1000;
constexpr uint64_t kHot = 0x2000;

// A module of two hinted functions, the cold part first as linkers place it.
class Module {
 public:
  void add(uint64_t& at, std::initializer_list<uint8_t> instruction) {
    for (const uint8_t byte : instruction) bytes_.at(at++ - kCold) = byte;
    ++instructions;
  }
  void increment(uint64_t& at) { add(at, {0xff, 0xc0}); }
  void jump(uint64_t& at, uint64_t target) { transfer(at, {0xe9}, target); }
  void branch(uint64_t& at, uint64_t target) { transfer(at, {0x0f, 0x84}, target); }

  [[nodiscard]] Unit translate(Request request) const {
    const frontend::GuestCode code = {.executable = {{kCold, bytes_}},
                                      .data = {},
                                      .functions = {{kCold, cold}, {kHot, hot}},
                                      .code_pointers = {}};
    return translator::translate(code, request);
  }

  [[nodiscard]] std::span<const uint8_t> bytes() const { return bytes_; }

  uint64_t cold = kCold;
  uint64_t hot = kHot;
  uint32_t instructions = 0;

 private:
  void transfer(uint64_t& at, std::initializer_list<uint8_t> opcode, uint64_t target) {
    add(at, opcode);
    const uint64_t distance = target - (at + 4);
    for (unsigned i = 0; i < 4; ++i) bytes_.at(at++ - kCold) = distance >> (8 * i);
  }

  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(0x2000, 0xcc);
};

bool has_entry(const Unit& unit, uint64_t address) {
  return abi::UnitView(unit.bytes.data()).find_entry(address) != nullptr;
}

TEST_CASE("a cold part is translated once, with its function, and not at all by a demand") {
  Module module;
  module.branch(module.hot, kCold);
  module.increment(module.cold);
  module.jump(module.cold, module.hot);
  const uint64_t landing_pad = module.cold;
  module.add(module.cold, {0x0f, 0x0b});
  for (int i = 0; i < 20; ++i) module.increment(module.hot);
  module.add(module.hot, {0xc3});

  const Unit whole = module.translate({.variant = {}, .whole_module = true});
  CHECK(whole.guest_instructions == module.instructions);
  CHECK(has_entry(whole, landing_pad));
  const Unit demanded =
      module.translate({.variant = {}, .wanted = {&kHot, 1}, .callee_budget = 100, .with_cold_parts = false});
  CHECK(demanded.guest_instructions == 22);
}

TEST_CASE("stubs with no unwind data, each ending in a call that does not return, are translated once each") {
  constexpr uint32_t kStubs = 100;
  std::vector<uint8_t> bytes;
  frontend::GuestCode code;
  for (uint32_t stub = 0; stub < kStubs; ++stub) {
    code.code_pointers.push_back(kHot + bytes.size());
    bytes.insert(bytes.end(), {0xff, 0xd0, 0x90});  // call rax; nop
  }
  code.executable = {{kHot, bytes}};
  CHECK(translate(code, {.variant = {}, .whole_module = true}).guest_instructions == 2 * kStubs);
}

TEST_CASE("a state point at a join does not name an instruction that only one way there runs") {
  Module module;
  const uint64_t join = kHot + 13;
  module.branch(module.hot, join);
  module.add(module.hot, {0x0f, 0x05});  // syscall, after which comes an entry
  const uint64_t only_one_way = module.hot;
  module.jump(module.hot, join);
  module.add(module.hot, {0x48, 0x8d, 0x40, 0x01});  // lea rax, [rax + 1]
  module.add(module.hot, {0xc3});

  const Unit unit = module.translate({.variant = {}, .wanted = {&kHot, 1}});
  const abi::UnitView view(unit.bytes.data());
  const auto point = view.find_state_point(view.find_entry(only_one_way)->host_and_kind & ~3U);
  CHECK(view.header().guest_base + point.value().guest_offset == join);
}

TEST_CASE("the bytes of an AVX-512 instruction are not taken for further code") {
  Module module;
  module.add(module.cold, {0xc3});
  module.branch(module.hot, kHot + 12);
  const uint64_t foreign = module.hot;
  module.add(module.hot, {0x62, 0xf1, 0x7c, 0x48, 0x58, 0xc0});  // vaddps zmm0, zmm0, zmm0
  module.add(module.hot, {0xc3});
  const uint64_t landing_pad = module.hot;
  module.add(module.hot, {0xc3});

  const Unit unit = module.translate({.variant = {}, .whole_module = true});
  CHECK_FALSE(has_entry(unit, foreign + 1));
  CHECK(has_entry(unit, landing_pad));
  CHECK(unit.guest_instructions == module.instructions);
}

TEST_CASE("a ladder of clean-ups is not repeated for each landing pad that leads into it") {
  Module module;
  module.add(module.hot, {0xc3});
  for (int step = 0; step < 100; ++step) {
    module.jump(module.hot, module.cold);
    module.increment(module.cold);
  }
  SUBCASE("that never returns") { module.add(module.cold, {0x0f, 0x0b}); }
  SUBCASE("that returns") { module.add(module.cold, {0xc3}); }
  CHECK(module.translate({.variant = {}, .whole_module = true}).guest_instructions < 2 * module.instructions);
}

TEST_CASE("a load bias gives the unit that the module would give at those addresses") {
  Module module;
  module.branch(module.hot, kCold);
  module.add(module.cold, {0x48, 0x89, 0x04, 0x24});  // mov [rsp], rax
  module.jump(module.cold, module.hot);
  module.add(module.hot, {0x48, 0x8d, 0x05, 0, 0, 0, 0});  // lea rax, [rip]
  const uint64_t label = module.hot + 2;
  for (int i = 0; i < 3; ++i) module.increment(module.hot);
  module.add(module.hot, {0xc3});

  constexpr uint64_t kBias = 0x5500'0000'0000;
  const auto at = [&](uint64_t bias) {
    return frontend::GuestCode{
        .executable = {{bias + kCold, module.bytes()}},
        .position_independent = bias == 0,
        .data = {},
        .functions = {{bias + kCold, bias + module.cold, true}, {bias + kHot, bias + module.hot}},
        .code_pointers = {bias + label}};
  };
  for (const uint64_t wanted : {kBias + kCold, kBias + kHot}) {
    Request request = {.variant = {abi::FeatureLevel::kBase, abi::Ordering::kOrdered}, .wanted = {&wanted, 1}};
    const Unit expected = translate(at(kBias), request);
    request.load_bias = kBias;
    CHECK(translate(at(0), request).bytes == expected.bytes);
    if (wanted == kBias + kHot) CHECK(has_entry(expected, kBias + label));
  }
}

TEST_CASE("what only seems a cold part is still translated") {
  Module module;
  module.add(module.cold, {0x0f, 0x0b});
  module.add(module.hot, {0xc3});
  CHECK(has_entry(module.translate({.variant = {}, .whole_module = true}), kCold));
}

}  // namespace
}  // namespace transom::translator
