// What the differential tests cannot see: the processor's identity, and its units across faults and signals.
#include <doctest/doctest.h>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

Command scene(const std::string& name) { return {{runfile("tests/processor/probe"), name}}; }

std::string output_of(const std::string& name) { return check_same_as_native(scene(name)).out; }

std::string sse_output_of(const std::string& name) {
  return check_same_as_native({{runfile("tests/processor/sse"), name}}).out;
}

TEST_CASE("an unmasked SSE exception raises SIGFPE, and the instruction can be run again") {
  CHECK(sse_output_of("trap") == "signal 8 code 3 mxcsr 1d84\ninf\nsignal 8 code 7 mxcsr 1f01\n-2147483648\n");
}

TEST_CASE("flushing to zero reaches new threads and generated code, and ends") {
  const std::string kept = "0x0.8p-1022\n0x0.8p-1022\n";
  CHECK(sse_output_of("inherited") == kept + "0x0p+0\n0x0p+0\n" + kept + "0x1p-1021 0x0p+0\n");
}

TEST_CASE("a result that rounds up to a normal number is not flushed") {
  CHECK(sse_output_of("barely_normal") == "0x1p-1022\n");
}

TEST_CASE("signals that land inside unchecked arithmetic disturb nothing, under any MXCSR") {
  CHECK(sse_output_of("interrupted").ends_with("\n0 wrong\n"));
}

TEST_CASE("a gather that faults has loaded the lanes below") {
  CHECK(sse_output_of("faulting_gather") == "signal 11: loaded 10 11, mask 0 0 -1\n10 11 12 13\n");
}

// On each kind of host that has its own way. With QEMU 10 the last has AFP too.
void check_awkward(const std::string& name, const std::string& expected) {
  for (const auto& [core, with_sve] : {std::pair{Core::kCortexA53, false}, {Core::kNeoverseN2, true}}) {
    Command command = {{runfile("tests/processor/awkward"), name}};
    command.core = core;
    command.with_sve = with_sve;
    CHECK(check_same_as_native(command).out == expected);
  }
}

TEST_CASE("NaNs and tiny results are exact while flags stay set, in each mode of flushing") {
  check_awkward("floats",
                "00112fa0150ecd52\ncf46e170ac0d8976\n7447245ed3c4d89a\n7a85ba7259266322\n284ec96c2f63bf92\nba66"
                "6ec9632dd766\n");
}

TEST_CASE("a half that is tiny but exact traps if underflow is unmasked") {
  check_awkward("tiny_half", "signal 8 code 5\n");
}

TEST_CASE("a repeated comparison stops at the element that ends it, even at the end of memory") {
  check_awkward("searches", "0 wrong\n");
}

TEST_CASE("a search for a byte of a set stops at either string's end") {
  check_awkward("sets", "6ca0787625f849a7\n");
}

TEST_CASE("a gather with a full mask takes signed indices at any scale") {
  check_awkward("gathers", "a575b7b9ae6d9884\n");
}

TEST_CASE("x87 arithmetic carries, cancels and raises flags exactly") {
  check_awkward("long_doubles", "f1158fcecdf09436\n");
}

TEST_CASE("long double has 64 bits of precision and follows the rounding mode") {
  CHECK(output_of("long_double") ==
        "0xa.aaaaaaaaaaaaaabp-5 0.333333333333333333342\n"
        "0x9.3cd3a2c8198e269p-4 0xf.f95631825c8af9cp-6\n"
        "1.39561242508609 -1.09861228866811 0.321750554396642\n"
        "0xa.aaaaaaaaaaaaaaap-5 -1\n");
}

TEST_CASE("x87 ties, carries and cancellations round as on a real processor") {
  CHECK(output_of("rounding") == "a483a1e994504ca0\n");
}

// Newer Intel processors keep the opcode and the operand only for an exception.
TEST_CASE("the x87 unit remembers the last of several instructions, and the last operand") {
  CHECK(Machine::shared().run(scene("last_pointers")).out == "at adding+0, opcode 0c0, operand+0\n");
}

TEST_CASE("an x87 store that faults leaves the unit as it was") {
  CHECK(output_of("faulting_store") == "signal 11 at +0: status 3800 tags 80\n0x1.921fb6p+1 status 0220\n");
}

TEST_CASE("an unmasked x87 exception is raised by the next instruction that waits") {
  CHECK(output_of("pending_exception") ==
        "signal 8 code 3 at waiting+0, caused at dividing+0\nstatus b084 top 1\n");
}

TEST_CASE("xsave and xrstor move only the components that are asked for") {
  CHECK(output_of("components") ==
        "0: -1 0 0\n1: 1 0 0\n2: -1 1 0\n3: 1 1 0\n4: -1 0 4\n5: 1 0 4\n6: -1 1 4\n7: 1 1 4\n");
}

TEST_CASE("misaligned or malformed save areas and an unknown control register fault") {
  std::string five_faults;
  for (int i = 0; i < 5; ++i) five_faults += "signal 11 code 128\n";
  CHECK(output_of("bad_areas") == five_faults);
}

TEST_CASE("signals that land inside x87 and xsave instructions disturb nothing") {
  CHECK(output_of("interrupted") == "0 wrong\n");
}

TEST_CASE("the time stamp advances and random numbers differ") {
  CHECK(output_of("clock_and_chance") == "advances 1\ndiffers 1\n");
}

std::string amd_output_of(const std::string& name) {
  return Machine::shared().run({{runfile("tests/processor/amd"), name}}).out;
}

TEST_CASE("a far pointer has 32 bits of offset even with REX.W") {
  CHECK(amd_output_of("far_pointers") == "pushed 16, loaded 80001234\n");
}

TEST_CASE("SSE4A and CLZERO") {
  CHECK(amd_output_of("bit_fields") == "0 wrong, bcd 123456789a687ef\n");
  CHECK(amd_output_of("streaming_stores") == "64 128, 1.5 0 2.5 0\n");
}

std::string modes_output_of(const std::string& name) {
  return check_same_as_native({{runfile("tests/processor/modes"), name}}).out;
}

TEST_CASE("one thread runs the same bytes in either mode by turns") {
  CHECK(modes_output_of("same_bytes") == "1000 0\n");
}

TEST_CASE("32-bit addresses, the stack and branches wrap at 4 GiB") {
  CHECK(modes_output_of("wrapping") == "77 77 66 5 5 42\n");
}

TEST_CASE("a 64-bit handler sees faults of 32-bit code, and returns to it") {
  CHECK(modes_output_of("faults") ==
        "signal 11 trap 14 cs 23 address 0x8\nsignal 11 trap 5 cs 23 address (nil)\n"
        "signal 11 trap 4 cs 23 address (nil)\n10\n");
}

TEST_CASE("inexact x87 arithmetic at 53 bits leaves MXCSR alone, and SSE still sets it") {
  CHECK(modes_output_of("separate_flags") == "1f80 1f80 1f80 1f80 1fa0 1fa0\n");
}

TEST_CASE("GCC takes the processor for a Zen" * doctest::skip(!kHostIsX86)) {
  // It prints the compiler's command, and runs nothing.
  const Outcome outcome =
      Machine::shared().run({{"/usr/bin/x86_64-linux-gnu-gcc", "-###", "-march=native", "-E", "-"}});
  CHECK_MESSAGE(outcome.err.find("-march=znver1") != std::string::npos, outcome.err);
}

TEST_CASE("GCC's and glibc's detection find x86-64-v3 and its caches") {
  CHECK(Machine::shared().run(scene("identity")).out ==
        "AuthenticAMD, v3 1, v4 0, xcr0 7\ncaches 32768 524288 8388608, line 64\n");
}

}  // namespace
}  // namespace transom::test
