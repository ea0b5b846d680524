// The classic BPF that seccomp accepts.
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstdint>
#include <span>

namespace transom::os::bpf {

using Program = std::span<const sock_filter>;

inline constexpr uint32_t kNumberOffset = offsetof(seccomp_data, nr);
inline constexpr uint32_t kArchitectureOffset = offsetof(seccomp_data, arch);
// Of its low half.
constexpr uint32_t argument_offset(unsigned index) { return offsetof(seccomp_data, args) + (8 * index); }

inline constexpr uint16_t kLoadField = BPF_LD | BPF_W | BPF_ABS;

// Whether the kernel would take it. The functions below need that.
bool is_valid(Program program);

// Gives an action with its data.
uint32_t run(Program program, const seccomp_data& call);

// Of two results, the kernel obeys the one with the lower rank.
constexpr int32_t rank(uint32_t result) { return static_cast<int32_t>(result & SECCOMP_RET_ACTION_FULL); }

// The call is made, or a tracer may let it be.
constexpr bool may_proceed(uint32_t result) {
  const uint32_t action = result & SECCOMP_RET_ACTION_FULL;
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_TRACE;
}

// All calls with a number, or those of them that have some bits set and others clear in the low half of
// an argument.
struct Calls {
  uint32_t number;
  unsigned argument = 0;
  uint32_t set_bits = 0;
  uint32_t clear_bits = 0;
  uint32_t architecture = AUDIT_ARCH_X86_64;
};

// What a program may do to such calls. It errs towards "may".
struct Outlook {
  bool may_proceed = false;
  bool may_refuse = false;
  uint32_t refusal = 0;         // one of the results that refuse
  unsigned arguments_read = 0;  // how many it takes to cover all that are looked at
};

Outlook foresee(Program program, const Calls& calls);

}  // namespace transom::os::bpf
