#include "loader/linux/seccomp/bpf.h"

#include <doctest/doctest.h>
#include <linux/audit.h>

#include <random>
#include <vector>

namespace transom::os::bpf {
namespace {

constexpr uint32_t kRefused = SECCOMP_RET_ERRNO | 13;

// Few values, so that comparisons often hold.
std::vector<sock_filter> random_program(std::mt19937& random) {
  constexpr uint16_t kCodes[] = {kLoadField,         kLoadField,
                                 BPF_LD | BPF_IMM,   BPF_MISC | BPF_TAX,
                                 BPF_MISC | BPF_TXA, BPF_ALU | BPF_AND,
                                 BPF_ALU | BPF_ADD,  BPF_ALU | BPF_DIV | BPF_X,
                                 BPF_JMP | BPF_JA,   BPF_JMP | BPF_JEQ,
                                 BPF_JMP | BPF_JGT,  BPF_JMP | BPF_JGE,
                                 BPF_JMP | BPF_JSET, BPF_JMP | BPF_JEQ | BPF_X};
  std::vector<sock_filter> program;
  for (uint32_t following = 9; following >= 2; --following) {
    const uint16_t code = kCodes[random() % std::size(kCodes)];
    const auto jump = [&] { return static_cast<uint8_t>(random() % following); };
    const uint32_t field = random() % 2 == 0 ? kNumberOffset : argument_offset(random() % 2);
    const uint32_t k = code == kLoadField ? field : code == (BPF_JMP | BPF_JA) ? jump() : random() % 8;
    program.push_back({code, jump(), jump(), k});
  }
  program.push_back(BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
  program.push_back(BPF_STMT(BPF_RET, kRefused));
  return program;
}

TEST_CASE("an outlook covers whatever a program then does") {
  std::mt19937 random(1);
  int uncovered = 0;
  int settled = 0;
  for (int round = 0; round < 20'000; ++round) {
    const std::vector<sock_filter> program = random_program(random);
    REQUIRE(is_valid(program));
    const auto small = [&] { return static_cast<uint32_t>(random() % 8); };
    const uint32_t set_bits = small();
    const Calls calls = {small(), small() % 2, set_bits, small() & ~set_bits};
    const Outlook outlook = foresee(program, calls);
    if (outlook.may_proceed != outlook.may_refuse) ++settled;
    for (uint64_t arguments = 0; arguments < 64; ++arguments) {
      seccomp_data call = {
          static_cast<int>(calls.number), AUDIT_ARCH_X86_64, 0, {arguments % 8, arguments / 8}};
      call.args[calls.argument] = (call.args[calls.argument] | calls.set_bits) & ~calls.clear_bits;
      if (!(may_proceed(run(program, call)) ? outlook.may_proceed : outlook.may_refuse)) ++uncovered;
    }
  }
  CHECK(uncovered == 0);
  CHECK(settled > 10'000);
}

TEST_CASE("an outlook tells a forbidden flag from the others") {
  const std::vector<sock_filter> program = {BPF_STMT(kLoadField, argument_offset(2)),
                                            BPF_STMT(BPF_ALU | BPF_AND, 0x40),
                                            BPF_JUMP(BPF_JMP | BPF_JEQ, 0x40, 0, 1),
                                            BPF_STMT(BPF_RET, kRefused), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  CHECK_FALSE(foresee(program, {1, 2, 0x40}).may_proceed);
  const Outlook other = foresee(program, {1, 2, 0x80});
  CHECK(other.may_proceed);
  CHECK(other.refusal == kRefused);
  CHECK(other.arguments_read == 3);
}

}  // namespace
}  // namespace transom::os::bpf
