// Properties of the loader's file, as it is built for users.
#include <doctest/doctest.h>

#include <set>
#include <sstream>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

std::string shipped_loader() { return runfile("loader/transom_without_assertions"); }

std::string run_tool(const std::string& tool, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "/usr/bin/aarch64-linux-gnu-" + tool);
  arguments.push_back(shipped_loader());
  const Outcome outcome = run_natively({arguments});
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

// Whether a line of disassembly has an operand such as v0.8b, q7 or d15.
bool names_guest_vector(const std::string& line) {
  const size_t operands = line.find('\t', line.find('\t') + 1);
  if (operands == std::string::npos) return false;
  std::istringstream words(line.substr(operands));
  for (std::string word; words >> word && word != "//";) {
    std::istringstream operand(word.substr(word.starts_with('{') ? 1 : 0));
    char kind = 0;
    unsigned number = 0;
    const bool is_register = operand >> kind >> number && (operand.eof() || std::ispunct(operand.peek()) != 0);
    if (is_register && number < 16 && std::string_view("vqdshb").find(kind) != std::string_view::npos)
      return true;
  }
  return false;
}

TEST_CASE("the loader is at most 480 KiB stripped, and needs nothing run before it") {
  const ScratchFolder folder;
  run_tool("strip", {"-o", folder / "stripped"});
  CHECK(read_file(folder / "stripped").size() <= 480 * 1024);
  const std::string headers = run_tool("readelf", {"--wide", "--segments", "--dynamic", "--relocs"});
  CHECK(headers.find("R_AARCH64_RELATIVE") != std::string::npos);
  for (const char* unwanted : {"INTERP", "NEEDED", "INIT_ARRAY", "TLS", "IRELATIVE"}) {
    CHECK_MESSAGE(headers.find(unwanted) == std::string::npos, unwanted);
  }
}

TEST_CASE("the tests' loader has assertions, and the shipped one has none") {
  CHECK(read_file(Machine::shared().program("transom")).find("assertion failed") != std::string::npos);
  CHECK(read_file(shipped_loader()).find("assertion failed") == std::string::npos);
}

TEST_CASE("only the functions that are meant to touch the guest's vector registers do") {
  std::istringstream listing(run_tool("objdump", {"--disassemble", "--no-show-raw-insn", "--no-addresses"}));
  std::set<std::string> users;
  std::string function;
  for (std::string line; std::getline(listing, line);) {
    if (line.starts_with('<')) function = line;
    if (names_guest_vector(line)) users.insert(function);
  }
  CHECK(users == std::set<std::string>{
                     "<transom_read_vectors>:", "<transom_restore_interrupted>:", "<transom_write_vectors>:"});
}

}  // namespace
}  // namespace transom::test
