// Any bytes at all may reach the translator. This runs under ASan and UBSan; TRANSOM_FUZZ_ROUNDS lengthens it.
#include <doctest/doctest.h>

#include <cstdlib>

#include "loader/abi/unit.h"
#include "tests/isa/program.h"
#include "tests/isa/verified.h"

namespace transom::isa {
namespace {

using Code = std::vector<uint8_t>;

uint64_t rounds() {
  const char* setting = std::getenv("TRANSOM_FUZZ_ROUNDS");
  return setting ? std::stoull(setting) : 225;
}

std::vector<Form> advertised_forms(Mode mode) { return select_forms({}, mode); }
std::vector<Vocabulary> all_vocabularies(Mode mode) { return vocabularies(advertised_forms(mode)); }

// With random options, entries and hints.
void check_translates(const Code& bytes, Mode mode, Random& random) {
  frontend::GuestCode code;
  code.mode = mode == Mode::k32 && random.one_in(4) ? Mode::k32Segmented : mode;
  code.position_independent = random.one_in(2);
  const uint64_t top = mode == Mode::k64 ? 0x7fff'ffff'0000 : 0xfff0'0000;
  const uint64_t base = code.position_independent ? 0x1000 : random.pick<uint64_t>({SNIPPET_BASE, top});
  code.executable = code.data = {{base, bytes}};
  const auto somewhere = [&] { return base + random.below(bytes.size()); };
  const std::vector<uint64_t> wanted = {base, somewhere(), somewhere()};
  if (random.one_in(2)) code.functions = {{base, somewhere() + 1}};
  if (random.one_in(2)) code.code_pointers = {somewhere()};

  translator::Request request = {.variant = {}, .wanted = wanted};
  request.variant.level =
      static_cast<abi::FeatureLevel>(random.below(static_cast<unsigned>(abi::kLastLevel) + 1));
  request.variant.ordering =
      random.pick({abi::Ordering::kSolo, abi::Ordering::kOrdered, abi::Ordering::kHardwareTso});
  if (random.one_in(2))
    request.scope =
        random.pick({abi::Scope::kFloatSlowPath, abi::Scope::kPreciseBlock, abi::Scope::kInstruction});
  request.whole_module = request.scope == abi::Scope::kFunctions && random.one_in(2);
  request.callee_budget = random.pick({0, 1000});

  const translator::Unit unit = translate_verified(code, request);
  const abi::UnitView view(unit.bytes.data());
  REQUIRE(view.header().size == unit.bytes.size());
  for (const uint64_t address : wanted) {
    const abi::Entry* entry = view.find_entry(address);
    REQUIRE(entry != nullptr);
    CHECK(entry->host_offset() >= view.header().code_offset);
    CHECK(entry->host_offset() < view.header().size);
  }
}

void check_all(const auto& generate) {
  for (uint64_t seed = 0; seed < rounds(); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Mode mode = seed % 3 == 2 ? Mode::k32 : Mode::k64;
    const Code bytes = generate(random, mode);
    CHECK_NOTHROW(check_translates(bytes, mode, random));
  }
}

TEST_CASE("random bytes translate") {
  check_all([](Random& random, Mode /*mode*/) {
    Code bytes(random.between(1, 400));
    for (uint8_t& byte : bytes) byte = random.bits();
    return bytes;
  });
}

TEST_CASE("random instructions translate") {
  check_all([](Random& random, Mode mode) {
    const std::vector<Form>& forms = once_for_each_mode<advertised_forms>(mode);
    Code bytes;
    for (int64_t count = random.between(1, 40); count > 0; --count) {
      const Instruction instruction = random.pick_from(forms).sample(random);
      std::ranges::copy(instruction.code(), std::back_inserter(bytes));
    }
    return bytes;
  });
}

TEST_CASE("damaged programs translate") {
  check_all([](Random& random, Mode mode) {
    const std::vector<Vocabulary>& kinds = once_for_each_mode<all_vocabularies>(mode);
    const Vocabulary& kind = random.pick_from(kinds);
    const Snippet program = random_program(kind, random.bits(), SNIPPET_BASE, 0, {}).snippet;
    Code bytes = program.code;
    std::ranges::copy(program.data, std::back_inserter(bytes));
    for (int64_t count = random.between(0, 8); count > 0; --count) {
      const size_t at = random.below(bytes.size());
      bytes[at] = random.bits();
    }
    return bytes;
  });
}

}  // namespace
}  // namespace transom::isa
