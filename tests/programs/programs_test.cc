// Debian's own x86-64 programs print the same under Transom as by themselves.
#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

TEST_CASE("C++ exceptions cross libraries and threads") {
  const std::string once = "unwound 0\nunwound 1\nunwound 2\ncaught from the library\n";
  CHECK(check_same_as_native({{runfile("tests/programs/catcher")}}).out == once + once);
}

// Each script starts in an empty folder, and ends by printing "done".
void check_script(std::vector<std::string> interpreter, const std::string& name, int status = 0) {
  const ScratchFolder folder;
  interpreter.push_back(runfile("tests/programs/quick/" + name));
  const Outcome outcome = check_same_as_native({.arguments = interpreter, .directory = folder.path()}, status);
  CHECK(outcome.out.ends_with("done\n"));
}

TEST_SUITE("Debian" * doctest::skip(!kHostIsX86)) {
  TEST_CASE("ls -l") { check_same_as_native({{"/bin/ls", "-l", "/usr/share/common-licenses"}}); }
  TEST_CASE("ls fails") { check_same_as_native({{"/bin/ls", "/no/such/file"}}, 2); }
  TEST_CASE("bash") { check_script({"/bin/bash"}, "shell.sh", 3); }
  TEST_CASE("coreutils and gzip") { check_script({"/bin/sh"}, "tools.sh"); }
  TEST_CASE("static busybox") { check_script({"/bin/busybox", "sh"}, "tools.sh"); }
  TEST_CASE("lua") { check_script({"/usr/bin/lua5.4"}, "script.lua"); }
  TEST_CASE("perl") { check_script({"/usr/bin/perl"}, "script.pl"); }
  TEST_CASE("python") { check_script({"/usr/bin/python3", "-S"}, "script.py"); }
  TEST_CASE("sqlite") {
    const Outcome outcome = check_same_as_native(
        {.arguments = {"/usr/bin/sqlite3"}, .input = read_file(runfile("tests/programs/quick/script.sql"))});
    CHECK(outcome.out.ends_with("done\n"));
  }
}

}  // namespace
}  // namespace transom::test
