#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

#define GUEST_CASE(name) \
  TEST_CASE(name) { check_same_as_native({{runfile("tests/linux/cases"), name}}); }
#include "tests/linux/case_list.inc"

Command role(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), runfile("tests/linux/differences"));
  return {arguments};
}

bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST_CASE("the cases for a real kernel hold on this one") {
  const Command command = {{runfile("tests/linux/real_kernel")}};
  const Outcome outcome = kHostIsX86 ? run_natively(command) : Machine::shared().run(command);
  CHECK_MESSAGE(outcome.status == 0, outcome.out);
}

TEST_CASE("protection that cannot be given is refused") {
  const Outcome outcome = Machine::shared().run(role({"refusals"}));
  CHECK_MESSAGE(outcome.status == 0, outcome.out);
}

TEST_CASE("an unsupported instruction is reported with its mnemonic, module and offset") {
  const Command command = role({"avx512"});
  const Outcome outcome = Machine::shared().run(command);
  CHECK(outcome.signal == SIGILL);
  const std::string before = "/differences at file offset 0x";
  INFO(outcome.err);
  REQUIRE(contains(outcome.err, before));
  const size_t offset = std::stoul(outcome.err.substr(outcome.err.find(before) + before.size()), nullptr, 16);
  CHECK(read_file(command.arguments[0]).substr(offset, 6) == "\x62\xf1\x7d\x48\xef\xc0");
  CHECK(contains(outcome.err, "unsupported instruction vpxord in /"));
  CHECK(contains(outcome.err, ": 62 f1 7d 48 ef c0"));
}

TEST_CASE("a guest that fails soon after something unsupported gets one line") {
  const auto line_of = [](std::vector<std::string> arguments) {
    const std::string text = Machine::shared().run(role(std::move(arguments))).err;
    CHECK(text.find("transom: ") == text.rfind("transom: "));
    return contains(text, "transom: ") ? text : "";
  };
  for (const char* way : {"exit", "abort"})
    CHECK(contains(line_of({"give_up_after_refusal", way}), "the system call ustat, which is unsupported\n"));
  for (const char* way : {"succeed", "later"}) CHECK(line_of({"give_up_after_refusal", way}).empty());
  CHECK(contains(line_of({"avx512_with_crash_handler"}), "unsupported instruction vpxord"));
}

TEST_CASE("a deliberate trap is not reported") {
  const Outcome outcome = Machine::shared().run(role({"trap"}));
  CHECK(outcome.signal == SIGILL);
  CHECK_FALSE(contains(outcome.err, "transom"));
}

TEST_CASE("the loader refuses a program that is open for writing") {
  const ScratchFolder folder;
  write_file(folder / "program", read_file(runfile("tests/linux/differences")), 0755);
  const int writer = checked(open((folder / "program").c_str(), O_WRONLY | O_CLOEXEC), "open");
  const Outcome outcome = Machine::shared().run({{folder / "program", "open_odd_name"}});
  close(writer);
  CHECK(outcome.status == 126);
  CHECK_MESSAGE(contains(outcome.err, "open for writing"), outcome.err);
}

TEST_CASE("--strace names each call, and keeps a string on its line") {
  Command command = role({"open_odd_name"});
  command.loader_options = {"--strace"};
  const Outcome outcome = Machine::shared().run(command);
  INFO(outcome.err);
  CHECK(contains(outcome.err, R"(] open("no\x0a\x22such\x22", 0, 0) = -2 ()"));
  CHECK(contains(outcome.err, "] arch_prctl(0x1002, "));
  CHECK(outcome.err.ends_with("] exit_group(0) ...\n"));
}

TEST_CASE("--stats prints to the standard error that the guest has closed") {
  Command command = role({"close_standard_error"});
  command.loader_options = {"--stats"};
  const Outcome outcome = Machine::shared().run(command);
  CHECK(contains(outcome.err, " modules="));
  CHECK(outcome.out.empty());
}

TEST_CASE("--rootfs is looked in first, with links kept inside it") {
  const ScratchFolder root;
  const ScratchFolder outside;
  for (const char* folder : {"etc", "tmp"}) checked(mkdir((root / folder).c_str(), 0755), folder);
  write_file(root / "etc/passwd", "inside,");
  write_file(outside / "file", "outside,");
  checked(mkdir((root.path() + outside.path()).c_str(), 0755), "mkdir");
  write_file(root.path() + (outside / "file"), "hidden,");
  checked(symlink("/etc/passwd", (root / "absolute").c_str()), "symlink");
  checked(symlink("../../../etc", (root / "etc/up").c_str()), "symlink");
  checked(symlink("loop", (root / "loop").c_str()), "symlink");
  const std::string program = runfile("tests/linux/differences");
  Command command = role({"become", program, "print_files", "/etc/passwd", "/absolute", "/etc/up/./passwd",
                          "/loop", "/etc/passwd/", outside / "file", "/etc/group"});
  command.loader_options = {"--rootfs", root.path()};
  CHECK(Machine::shared().run(command).out == "inside,inside,inside,--outside," + read_file("/etc/group"));
}

TEST_CASE("a guest runs an AArch64 program, which runs a guest") {
  const Machine& machine = Machine::shared();
  const std::string native = runfile("tests/support/exec");
  const Outcome outcome = machine.run(role(
      {"become", native, machine.program("transom"), runfile("tests/linux/differences"), "become", native}));
  CHECK_MESSAGE(outcome.out == "end of the chain\n", outcome.err);
}

}  // namespace
}  // namespace transom::test
