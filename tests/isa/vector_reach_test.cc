#include <doctest/doctest.h>

#include <map>

#include "daemon/translator/listing.h"
#include "tests/isa/program.h"

namespace transom::isa {
namespace {

TEST_CASE("programs have the vector idioms that become one instruction") {
  const Vocabulary kind = vocabularies(select_forms({"paddb"})).front();
  std::map<std::string, size_t> counts;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const Snippet snippet = random_program(kind, seed, SNIPPET_BASE, 1, {}, {}).snippet;
    frontend::GuestCode code;
    code.executable = {{snippet.address, snippet.code}};
    for (const auto& line : translator::list_function(code, snippet.address, {}, abi::Scope::kFunctions).host)
      ++counts[line.text.substr(0, line.text.find(' '))];
  }
  for (const std::string mnemonic : {"usra", "ssra", "mla", "mls", "uadalp", "umlal", "sli", "sri", "sqshrun",
                                     "uqshrn", "sshll", "ushll", "uzp2"})
    CHECK_MESSAGE(counts[mnemonic] != 0, mnemonic);
}

}  // namespace
}  // namespace transom::isa
