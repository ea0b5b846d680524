#include <doctest/doctest.h>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

Outcome inspect(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "inspect");
  return Machine::shared().control(arguments);
}

TEST_CASE("a snippet's first IR is constants, the context, one Syscall and an exit") {
  const Outcome outcome =
      inspect({"--bytes", "b801000000 bf01000000 be20000000 ba01000000 0f05 f4", "--before", "dead-flags"});
  CHECK(outcome.status == 0);
  CHECK(has(outcome.out, R"(
    1000  StoreContext rax, 1
    1005  StoreContext rdi, 1
    100a  StoreContext rsi, 0x20
    100f  StoreContext rdx, 1
    1014  v0 = LoadContext rax
    1014  Syscall {OCZSPA}, v0, 0x1016 -> b1
b1: inner entry
    1016  Trap {OCZSPA} imm=0x5
)"));
}

TEST_CASE("bytes may be written as a debugger or C shows them") {
  const Outcome plain = inspect({"--bytes", "4801f8c3"});
  CHECK(has(plain.out, "add rax, rdi"));
  for (const char* spelling : {"48 01 F8 C3\r\n", "0x48, 0x01, 0xf8, 0xc3", R"(\x48\x01\xf8\xc3)"}) {
    CHECK(inspect({"--bytes", spelling}).out == plain.out);
  }
}

TEST_CASE("a function is found by its name") {
  const Outcome outcome = inspect({runfile("tests/listings/solo.so"), "neighbours_pair"});
  CHECK(has(outcome.out, "ldp x0, x2, [x6]"));
}

TEST_CASE("the graph of a loop has its back edge") {
  CHECK(has(inspect({"--bytes", "ebfe", "--dot"}).out, "b0 -> b0;"));
}

TEST_CASE("what cannot be inspected is named") {
  CHECK(has(inspect({"--bytes", "48 0g"}).err, "'0g' is not two hexadecimal digits"));
  CHECK(has(inspect({runfile("tests/listings/solo.so"), "absent"}).err, "no function is named 'absent'"));
  CHECK(inspect({}).status == 2);
}

Outcome check_guest(const std::string& name) { return inspect({"--check", runfile("tests/listings/" + name)}); }

TEST_CASE("a check passes over instructions that a test of the processor guards, or that nothing calls") {
  for (const char* name : {"static_libc", "asks_first", "asks_first_static"}) {
    const Outcome outcome = check_guest(name);
    CHECK(outcome.status == 0);
    CHECK_MESSAGE(outcome.out.ends_with("nothing in them should stop the program.\n"), outcome.out);
  }
}

TEST_CASE("a check names just the instructions that would run") {
  for (const char* name : {"does_not_ask", "does_not_ask_static"}) {
    const Outcome outcome = check_guest(name);
    CHECK(outcome.status == 1);
    CHECK_MESSAGE(outcome.out.ends_with("before them: vpxord (1)\n"), outcome.out);
  }
}

TEST_CASE("a check names what the dynamic linker would refuse") {
  CHECK(has(check_guest("marked_level_4").out, "is marked as needing x86-64-v4"));
  const ScratchFolder folder;
  std::string program = read_file(runfile("tests/listings/asks_first"));
  write_file(folder / "program", program.replace(program.find("GLIBC_2.34"), 10, "GLIBC_9.99"));
  const Outcome outcome = inspect({"--check", folder / "program"});
  CHECK(outcome.status == 1);
  CHECK(has(outcome.out, "needs version GLIBC_9.99 of libc.so.6"));
}

TEST_CASE("a check of a script is of its interpreter") {
  const ScratchFolder folder;
  const auto check = [&](const std::string& line) {
    write_file(folder / "script", line);
    return inspect({"--check", folder / "script"});
  };
  CHECK(has(check("#! " + runfile("tests/listings/does_not_ask") + " -x\n").out, " vpxord ("));
  CHECK(has(check("#!/no/such\n").err, "interpreter /no/such: no such file"));
  CHECK(has(check("#!/bin/sh\r\n").err, "carriage return"));
}

}  // namespace
}  // namespace transom::test
