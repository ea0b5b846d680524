// The man pages have an entry for each command, option and setting that the programs have, and for no other.
#include <doctest/doctest.h>

#include <regex>
#include <set>
#include <sstream>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

using Words = std::set<std::string>;

std::string page(const std::string& name) { return read_file(runfile("tools/packaging/man/" + name + ".scd")); }

// The first group of each match of `word`, in the part of each line that `line_start` matches.
Words find_words(const std::string& text, const char* line_start, const char* word) {
  const std::regex start_pattern(line_start);
  const std::regex word_pattern(word);
  Words words;
  std::istringstream lines(text);
  std::smatch start;
  for (std::string line; std::getline(lines, line);) {
    if (!std::regex_search(line, start, start_pattern, std::regex_constants::match_continuous)) continue;
    words.insert(std::sregex_token_iterator(start[0].first, start[0].second, word_pattern, 1), {});
  }
  return words;
}

std::string joined(const Words& words) {
  std::string text;
  for (const std::string& word : words) text += word + " ";
  return text;
}

// From a heading to the next.
std::string section(const std::string& text, const std::string& heading) {
  const size_t begin = text.find("\n" + heading);
  REQUIRE_MESSAGE(begin != std::string::npos, heading);
  return text.substr(begin, text.find("\n#", begin + 1) - begin);
}

Words options_in_help(const std::string& help) {
  return find_words(help, R"(  -\S+( -\S+)*)", "(--[a-z0-9-]+)");
}
Words options_in_page(const std::string& text) {
  return find_words(text, R"(\*--.*)", R"(\*(--[a-z0-9-]+)\*)");
}

void check_options(const std::string& help, const std::string& name) {
  REQUIRE(options_in_help(help).contains("--help"));
  CHECK(joined(options_in_page(section(page(name), "# OPTIONS"))) == joined(options_in_help(help)));
}

TEST_CASE("transom(1)") {
  const std::string help = Machine::shared().run({{"--help"}}).out;
  check_options(help, "transom.1");
  const char* variable = "(TRANSOM_[A-Z_]+)";
  CHECK(joined(find_words(section(page("transom.1"), "# ENVIRONMENT"), R"(\*.*)", variable)) ==
        joined(find_words(help, ".*", variable)));
}

TEST_CASE("transomd(8)") {
  check_options(run_natively({{Machine::shared().program("transomd"), "--help"}}).out, "transomd.8");
}

TEST_CASE("transom-broker(8)") {
  check_options(run_natively({{runfile("daemon/broker/transom-broker"), "--help"}}).out, "transom-broker.8");
}

TEST_CASE("transomctl(1)") {
  const std::string help = Machine::shared().control({"--help"}).out;
  check_options(help, "transomctl.1");
  const Words commands = find_words(help, "  [a-z]+  ", "([a-z]+)");
  REQUIRE(commands.contains("status"));
  REQUIRE(joined(find_words(page("transomctl.1"), "## [a-z]+", "([a-z]+)")) == joined(commands));
  for (const std::string& command : commands) {
    CAPTURE(command);
    const std::string entry = section(page("transomctl.1"), "## " + command);
    const std::string command_help = Machine::shared().control({command, "--help"}).out;
    Words options = options_in_help(command_help);
    options.erase("--help");
    CHECK(joined(options_in_page(entry)) == joined(options));
    for (const std::string& choice : find_words(command_help, "  --(level|only) .*", "[{,]([^,}]+)"))
      CHECK_MESSAGE(entry.find("*" + choice + "*") != std::string::npos, choice);
  }
}

TEST_CASE("transom.conf(5)") {
  const Words keys = find_words(read_file(runfile("daemon/systemd/transom.conf")), "#[a-z_]+ =", "([a-z_]+)");
  REQUIRE(keys.contains("cache_size"));
  CHECK(joined(find_words(page("transom.conf.5"), R"(\*[a-z_]+\*( \(.*\))?$)", R"(\*([a-z_]+)\*)")) ==
        joined(keys));
}

}  // namespace
}  // namespace transom::test
