// The quick, seeded share of the fuzzer's work.
#include <doctest/doctest.h>

#include <csignal>
#include <set>
#include <sstream>

#include "tests/isa/campaign.h"
#include "tests/isa/report.h"
#include "tests/isa/single.h"

namespace transom::isa {
namespace {

using abi::Ordering;
using test::Core;

constexpr std::array kModes = {Mode::k64, Mode::k32};

void check_against_processor(uint64_t seed, const Target& target, Mode mode = Mode::k64) {
  const Findings findings = compare_with_processor({.forms = select_forms({}, mode),
                                                    .seed = seed,
                                                    .programs = 60,
                                                    .cases_per_snippet = 12,
                                                    .targets = {target}},
                                                   stdout);
  INFO(findings.summary());
  CHECK(findings.total().mismatches == 0);
}

void check_interrupted(uint64_t seed, Target target, Mode mode = Mode::k64) {
  target.interrupted = true;
  const Findings findings = compare_with_processor({.forms = select_forms({}, mode),
                                                    .seed = seed,
                                                    .singles = false,
                                                    .programs = 25,
                                                    .cases_per_snippet = 16,
                                                    .targets = {target},
                                                    .reports = 0},
                                                   stdout);
  INFO(findings.summary());
  CHECK(findings.total().mismatches == 0);
}

// The mnemonics that the decoder finds anywhere in the opcode maps, which checks the encoder's tables.
std::set<std::string> advertised_mnemonics(Mode mode) {
  std::vector<std::vector<uint8_t>> heads;
  for (const std::vector<uint8_t>& map : {std::vector<uint8_t>{}, {0x0f}, {0x0f, 0x38}, {0x0f, 0x3a}}) {
    for (const uint8_t prefix : {0x2e, 0x66, 0x67, 0xf2, 0xf3}) {
      for (const uint8_t rex : {0x40, 0x48}) {
        std::vector<uint8_t>& head = heads.emplace_back(1, prefix);
        if (mode == Mode::k64) head.push_back(rex);
        std::ranges::copy(map, std::back_inserter(head));
      }
    }
  }
  for (const uint8_t map : {0xe1, 0xe2, 0xe3}) {
    for (int bits = 0; bits < 16; ++bits)
      heads.push_back({0xc4, map, static_cast<uint8_t>((bits & 8) << 4 | 0x78 | (bits & 7))});
  }
  std::set<std::string> names;
  for (std::vector<uint8_t> code : heads) {
    const size_t at = code.size();
    code.resize(ZYDIS_MAX_INSTRUCTION_LENGTH, 0x10);
    for (int opcode = 0; opcode < 0x100; ++opcode) {
      for (int modrm = 4; modrm < 0x100; modrm = modrm == 0x3c ? 0xc0 : modrm + (modrm < 0xc0 ? 8 : 1)) {
        put(Bytes(code).subspan(at, 2), modrm << 8 | opcode);
        const std::optional<Instruction> found = Instruction::decode(code, 0, mode);
        if (found && is_advertised(found->meta.isa_set, found->mnemonic, mode))
          names.insert(ZydisMnemonicGetString(found->mnemonic));
      }
    }
  }
  return names;
}

// The signal that one case of each form raises under Transom.
std::vector<std::pair<Snippet, uint64_t>> signals_of(const std::vector<Form>& forms) {
  std::vector<Snippet> snippets;
  for (const Form& form : forms) {
    const uint64_t address = snippets.empty() ? SNIPPET_BASE : address_after(snippets.back());
    snippets.push_back(single_instruction(form, snippets.size(), address, 1, {}));
  }
  const std::vector<Result> results = Batch(snippets).run_translated(test::Machine::shared(), {});
  std::vector<std::pair<Snippet, uint64_t>> signals;
  for (size_t i = 0; i < snippets.size(); ++i) {
    REQUIRE_MESSAGE(results[i].failure == "", disassemble(snippets[i]));
    signals.emplace_back(snippets[i], results[i].output(snippets[i], 0).signal);
  }
  return signals;
}

}  // namespace

TEST_SUITE("against the real processor" * doctest::skip(!test::kHostIsX86)) {
  TEST_CASE("cortex-a53, solo") { check_against_processor(2, {Core::kCortexA53, Ordering::kSolo}); }
  TEST_CASE("cortex-a53, ordered") { check_against_processor(3, {Core::kCortexA53, Ordering::kOrdered}); }
  TEST_CASE("neoverse-n1, ordered") { check_against_processor(4, {Core::kNeoverseN1, Ordering::kOrdered}); }
  TEST_CASE("neoverse-n2, ordered") { check_against_processor(5, {Core::kNeoverseN2, Ordering::kOrdered}); }
  TEST_CASE("neoverse-n1, solo, from a module's image") {
    check_against_processor(6, {Core::kNeoverseN1, Ordering::kSolo, true});
  }
  TEST_CASE("neoverse-n2, ordered, from a module's image") {
    check_against_processor(10, {Core::kNeoverseN2, Ordering::kOrdered, true});
  }
  TEST_CASE("neoverse-n2, solo, from a module's image, interrupted") {
    check_interrupted(11, {Core::kNeoverseN2, Ordering::kSolo, true});
  }
  TEST_CASE("cortex-a53, ordered, interrupted") {
    check_interrupted(7, {Core::kCortexA53, Ordering::kOrdered});
  }
  TEST_CASE("neoverse-n1, solo, interrupted") { check_interrupted(8, {Core::kNeoverseN1, Ordering::kSolo}); }
  TEST_CASE("with SVE, solo, interrupted") { check_interrupted(9, {.with_sve = true}); }
  TEST_CASE("i386, cortex-a53, ordered") {
    check_against_processor(12, {Core::kCortexA53, Ordering::kOrdered}, Mode::k32);
  }
  TEST_CASE("i386, neoverse-n1, solo, from a module's image") {
    check_against_processor(13, {Core::kNeoverseN1, Ordering::kSolo, true}, Mode::k32);
  }
  TEST_CASE("i386, neoverse-n2, ordered, interrupted") {
    check_interrupted(14, {Core::kNeoverseN2, Ordering::kOrdered}, Mode::k32);
  }
}

TEST_CASE("results have the digests that were recorded from a real processor") {
  for (const Mode mode : kModes) {
    const char* path = mode == Mode::k64 ? "tests/isa/digests.txt" : "tests/isa/digests_i386.txt";
    std::istringstream recorded(test::read_file(test::runfile(path)));
    std::istringstream actual(to_text(digests_of_transom(recorded_campaign(mode))));
    for (std::string expected, found;
         !std::getline(recorded, expected).fail() | !std::getline(actual, found).fail();) {
      CHECK_MESSAGE(found == expected, std::string(path));
    }
  }
}

TEST_CASE("every advertised mnemonic has differential cases") {
  for (const Mode mode : kModes) {
    std::set<std::string> fuzzed;
    for (const Form& form : recorded_campaign(mode).forms) fuzzed.insert(form.name());
    const std::set<std::string> advertised = advertised_mnemonics(mode);
    CHECK(advertised.size() == fuzzed.size());
    for (const std::string& name : advertised) CHECK_MESSAGE(fuzzed.contains(name), name);
  }
}

TEST_CASE("every advertised form has a translation") {
  for (const Mode mode : kModes) {
    for (const auto& [snippet, signal] : signals_of(select_forms({}, mode))) {
      const bool is_meant_to =
          snippet.instruction->is({MNEMONIC(UD0), MNEMONIC(UD1), MNEMONIC(UD2), MNEMONIC(RSM)});
      CHECK_MESSAGE((signal == SIGILL) == is_meant_to, disassemble(snippet));
    }
  }
}

TEST_CASE("every other form raises SIGILL") {
  for (const Mode mode : kModes) {
    std::vector<Form> others = all_forms(mode);
    std::erase_if(others, [](const Form& form) {
      if (form.mnemonic == MNEMONIC(SYSRET)) return true;  // privileged in either mode
      // Intel's processors lack these two, so tests/processor has them instead.
      return form.is_advertised() || form.extension == ZYDIS_ISA_SET_SSE4A ||
             form.extension == ZYDIS_ISA_SET_CLZERO;
    });
    for (const auto& [snippet, signal] : signals_of(others))
      CHECK_MESSAGE(signal == SIGILL, disassemble(snippet));
  }
}

}  // namespace transom::isa
