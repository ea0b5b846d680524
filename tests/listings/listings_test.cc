// `bazel run` of this test writes the expected files instead of comparing with them.
#include <doctest/doctest.h>

#include <cstdlib>
#include <regex>
#include <set>
#include <sstream>
#include <utility>

#include "daemon/elf/guest_code.h"
#include "daemon/translator/listing.h"
#include "daemon/translator/reference.h"
#include "loader/abi/unit.h"
#include "tests/support/process.h"

namespace transom::test {
namespace {

using abi::FeatureLevel;
using abi::Ordering;

struct Module {
  explicit Module(const std::string& path)
      : contents(read_file(path)),
        file({reinterpret_cast<const uint8_t*>(contents.data()), contents.size()}),
        code(elf::guest_code(file)) {}

  std::string contents;
  elf::ElfFile file;
  frontend::GuestCode code;
};

void check_text(const std::string& path, const std::string& text) {
  if (const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY"))
    return write_file(workspace + ("/" + path), text);
  CHECK_MESSAGE(text == read_file(runfile(path)), path,
                " differs: see how with `bazel run //tests/listings:listings_test; git diff`");
}

void check_listings(const std::string& name, abi::Variant variant, const std::string& expected) {
  const Module module(runfile("tests/listings/" + name + ".so"));
  std::string text;
  for (const elf::Symbol& function : module.file.function_symbols()) {
    text += std::string(function.name) + ":\n" +
            translator::list_function(module.code, function.address, variant).host_text() + "\n";
  }
  check_text("tests/listings/" + expected, text);
}

TEST_CASE("typical sequences") { check_listings("solo", {FeatureLevel::kV85, Ordering::kSolo}, "solo.txt"); }

TEST_CASE("litmus tests, with RCpc and LSE") {
  check_listings("ordered", {FeatureLevel::kV85, Ordering::kOrdered}, "ordered.txt");
}

TEST_CASE("litmus tests with ldapur") {
  check_listings("ordered", {FeatureLevel::kV85Ldapur, Ordering::kOrdered}, "ordered_ldapur.txt");
}

TEST_CASE("litmus tests on ARMv8.0") {
  check_listings("ordered", {FeatureLevel::kBase, Ordering::kOrdered}, "ordered_base.txt");
}

TEST_CASE("litmus tests with hardware TSO") {
  check_listings("ordered", {FeatureLevel::kV85, Ordering::kHardwareTso}, "ordered_tso.txt");
}

TEST_CASE("the op reference is current") { check_text("docs/ops.md", translator::reference_text()); }

std::string first_word(const std::string& text) { return text.substr(0, text.find(' ')); }

// The guest instructions that make an access which is neither ordered by its kind nor given a reason in the IR.
std::set<uint64_t> shared_accesses(const std::string& ir) {
  std::set<uint64_t> addresses;
  std::istringstream lines(ir);
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
    const bool accesses =
        has(" Load.") || has(" LoadSigned.") || has(" Store.") || has(" LoadVector.") || has(" StoreVector.");
    if (accesses && !has(" stack") && !has(" frame") && !has(" string") && !has(" return-address") &&
        !has("aux=") && !has("(lanes)")) {
      addresses.insert(std::stoull(line, nullptr, 16));
    }
  }
  return addresses;
}

// Whether the value that a line loads reaches the address of the next shared load, with no branch between.
bool feeds_next_load(std::span<const translator::Listing::Line> lines, const std::set<uint64_t>& shared) {
  static const std::regex kRegister(R"(\b[wx](\d+)\b)");
  const auto registers_in = [](const std::string& text) {
    std::vector<std::string> numbers;
    for (std::sregex_iterator match(text.begin(), text.end(), kRegister); match != std::sregex_iterator();
         ++match)
      numbers.push_back((*match)[1]);
    return numbers;
  };
  const auto loaded = registers_in(lines[0].text.substr(0, lines[0].text.find('[')));
  std::set<std::string> dependent(loaded.begin(), loaded.end());
  const auto is_dependent = [&](const std::string& number) { return dependent.contains(number); };
  for (const auto& line : lines.subspan(1)) {
    const std::string op = first_word(line.text);
    if (op == "b" || op == "bl" || op == "ret" || op.starts_with("b.") || op.starts_with("cb") ||
        op.starts_with("tb"))
      return false;
    if (op.starts_with("ld") && shared.contains(line.guest) && line.text.find("[x28") == std::string::npos)
      return std::ranges::any_of(registers_in(line.text.substr(line.text.find('['))), is_dependent);
    const auto operands = registers_in(line.text);
    if (operands.empty() || op.starts_with("st") || op == "cmp" || op == "cmn" || op == "tst") continue;
    if (!op.starts_with("ld") && std::any_of(operands.begin() + 1, operands.end(), is_dependent)) {
      dependent.insert(operands[0]);
    } else {
      dependent.erase(operands[0]);
    }
  }
  return false;
}

TEST_CASE("in ordered code, each access of the C library is ordered or says why not") {
  const Module libc(runfile("tests/listings/static_libc"));
  size_t checked = 0;
  for (size_t i = 0; i < libc.code.functions.size(); i += 3) {
    const auto listing = translator::list_function(libc.code, libc.code.functions[i].begin,
                                                   {FeatureLevel::kV85, Ordering::kOrdered});
    std::set<uint64_t> unordered = shared_accesses(listing.stages.back().ir);
    const std::set<uint64_t> shared = unordered;
    checked += unordered.size();
    // A vector load needs a barrier or an acquire that depends on it before the next access, and a vector store
    // a barrier after the last one.
    std::vector<uint64_t> unfenced_loads;
    bool fenced = false;
    uint64_t fenced_store = 0;
    for (const auto& line : listing.host) {
      const std::string op = first_word(line.text);
      if (op == "dmb" || line.text == "ldaprb w17, [x17]") {
        for (const uint64_t load : std::exchange(unfenced_loads, {})) unordered.erase(load);
        fenced |= line.text == "dmb ish";
        continue;
      }
      const bool loads = op.starts_with("ld");
      if ((!loads && !op.starts_with("st")) || line.text.find("[x28") != std::string::npos ||
          line.text.find("[sp") != std::string::npos)
        continue;
      std::erase_if(unfenced_loads, [&](uint64_t load) { return load != line.guest; });
      if (fenced && !loads) fenced_store = line.guest;
      if (op.starts_with("ldapr") || op.starts_with("stl") || (!loads && fenced_store == line.guest))
        unordered.erase(line.guest);
      if (op.starts_with("ldr") || op.starts_with("ldur") || op == "ldp") {
        const auto rest = std::span(listing.host).subspan(&line - listing.host.data());
        if (unordered.contains(line.guest) && feeds_next_load(rest, shared)) unordered.erase(line.guest);
      }
      if (loads) unfenced_loads.push_back(line.guest);
      fenced = false;
    }
    CHECK_MESSAGE(unordered.empty(), listing.host_text());
  }
  CHECK(checked > 2000);
}

TEST_CASE("a function of 100,000 instructions has branches that reach and a state point at its last load") {
  const std::vector<uint8_t> step = {0x48, 0x11, 0x07,  // adc [rdi], rax
                                     0xd1, 0xd1};       // rcl ecx, 1
  constexpr uint32_t kSteps = 50'000;
  const uint32_t body = kSteps * step.size();
  std::vector<uint8_t> bytes = {0x0f, 0x88, uint8_t(body), uint8_t(body >> 8), uint8_t(body >> 16),
                                0};  // js over it
  for (uint32_t i = 0; i < kSteps; ++i) bytes.insert(bytes.end(), step.begin(), step.end());
  bytes.push_back(0xc3);
  frontend::GuestCode code;
  code.executable = {{0x1000, bytes}};
  code.functions = {{0x1000, 0x1000 + bytes.size()}};
  const translator::Unit unit = translator::translate(code, {.variant = {}, .whole_module = true});
  CHECK(unit.guest_instructions == 2 * kSteps + 2);
  const abi::UnitView view(unit.bytes.data());
  REQUIRE(view.find_entry(0x1000) != nullptr);
  CHECK(view.header().size > 1 << 20);
  bool found = false;
  for (uint32_t offset = view.header().size - 200; offset < view.header().size; offset += 4) {
    const auto point = view.find_state_point(offset);
    found |= point && point->guest_offset == bytes.size() - 1;
  }
  CHECK(found);
}

}  // namespace
}  // namespace transom::test
