#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

#define GUEST_CASE(name) \
  TEST_CASE(name) { check_same_as_native({{runfile("tests/linux/cases_i386"), name}}); }
#include "tests/linux/case_list_i386.inc"

Command role(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), runfile("tests/linux/differences_i386"));
  return {arguments};
}

void check_says(const Command& command, const std::string& part) {
  const std::string text = Machine::shared().run(command).err;
  CHECK_MESSAGE(text.find(part) != std::string::npos, text);
}

TEST_CASE("the cases for a real kernel hold on this one") {
  const Command command = {{runfile("tests/linux/real_kernel_i386")}};
  const Outcome outcome = kHostIsX86 ? run_natively(command) : Machine::shared().run(command);
  CHECK_MESSAGE(outcome.status == 0, outcome.out);
}

TEST_CASE("a static program has segments, threads and signals") {
  for (const char* name : {"a_thread_has_three_segments", "sigreturn_honours_every_edit",
                           "a_sleeping_thread_is_signalled_and_cancelled"}) {
    check_same_as_native({{runfile("tests/linux/static_i386"), name}});
  }
}

TEST_CASE("a program that says nothing of its stack may run its data") {
  const Command command = {{runfile("tests/linux/old_i386")}};
  if (kHostIsX86) CHECK(run_natively(command).status == 7);
  CHECK(Machine::shared().run(command).status == 7);
}

TEST_CASE("a guest that fails after a call or an ioctl that is not converted gets a line") {
  check_says(role({"give_up_after_refusal", "exit"}),
             "the system call ustat from 32-bit code, which is unsupported\n");
  check_says(role({"give_up_after_ioctl"}), "the ioctl 0xc0047a01 from 32-bit code, which is unsupported\n");
}

TEST_CASE("--strace gives i386's names") {
  Command command = role({"open_odd_name"});
  command.loader_options = {"--strace"};
  check_says(command, R"(] open("no\x0a\x22such\x22", 0, 0) = -2 ()");
  check_says(command, "] mmap2(0, ");
  check_says(command, "] set_thread_area(0x");
}

}  // namespace
}  // namespace transom::test
