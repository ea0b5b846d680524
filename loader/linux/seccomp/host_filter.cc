// The filter goes through the host's numbers in order, with one test for each run that shares a verdict, so
// that the kernel can cache those that allow. A refusal is an error, never a signal: the loader has uses for
// other calls, which it can do without.
#include "loader/linux/seccomp/host_filter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/sched.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "loader/base/syscall.h"
#include "loader/linux/host_numbers.h"
#include "loader/linux/i386/entry.h"
#include "loader/linux/seccomp/own_calls.h"
#include "loader/runtime/process.h"
#include "loader/space/space.h"

namespace transom::os {
namespace {

constexpr uint32_t kRefusal = SECCOMP_RET_ERRNO | EPERM;
constexpr uint32_t kNamespaces =
    CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
constexpr uint32_t kWritingFlags = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;  // alike on both architectures

// The guest's own error is kept, for AArch64 programs that it starts. A feigned success would mislead the
// loader.
uint32_t host_result(uint32_t result) {
  if (bpf::may_proceed(result)) return SECCOMP_RET_ALLOW;
  const bool is_error =
      (result & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO && (result & SECCOMP_RET_DATA) != 0;
  return is_error ? result : kRefusal;
}

// A word of scratch memory that the program leaves alone, or BPF_MEMWORDS.
uint32_t free_word(bpf::Program program) {
  uint16_t used = 0;
  for (const sock_filter& instruction : program) {
    if (instruction.code == BPF_ST || instruction.code == BPF_STX) used |= 1U << instruction.k;
  }
  return std::countr_one(used);
}

using bpf::Outlook;

class Builder {
 public:
  Builder(bpf::Program guest, bool judges_arguments, Array<sock_filter>& host)
      : guest_(guest),
        host_(host),
        number_word_(judges_arguments && !memory::is_32_bit_space() ? free_word(guest) : BPF_MEMWORDS) {
    for (uint32_t number = 0; number <= kSyscallLimit; ++number) outlooks_[number] = foresee({number});
    for (const OwnCall& call : own_calls()) {
      if (may_give(call.cause)) needed_.push_back(call);
    }
    add_guarded_calls();
  }
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() {
    needed_.reset();
    jumps_to_copy_.reset();
  }

  void build() {
    emit(bpf::kLoadField, bpf::kArchitectureOffset);
    emit(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_AARCH64, 1, 0);
    emit(BPF_RET | BPF_K, kRefusal);
    emit(bpf::kLoadField, bpf::kNumberOffset);
    size_t last_test = 0;
    for (uint32_t number = 0; number < kSyscallLimit; ++number) {
      const size_t test = emit(BPF_JMP | BPF_JGT | BPF_K, number);
      emit_verdict(number);
      host_[test].jt = host_.size() - test - 1;
      // A return is all that two numbers can have in common.
      if (last_test + 2 == test && host_[test].jt == 1 && host_[last_test + 1].k == host_.back().k) {
        host_[last_test].k = number;
        host_.resize(test);
      } else {
        last_test = test;
      }
    }
    emit(BPF_RET | BPF_K, result_by_number(kSyscallLimit));
    if (!jumps_to_copy_.empty()) emit_copy();
  }

 private:
  size_t emit(uint16_t code, uint32_t k, uint8_t if_true = 0, uint8_t if_false = 0) {
    host_.push_back({code, if_true, if_false, k});
    return host_.size() - 1;
  }

  // The host's filter mirrors the guest's for the calls of the process's own width. In an i386 process, an
  // x86-64 call may be made if any call that needs it may.
  [[nodiscard]] Outlook foresee(const bpf::Calls& calls) const {
    if (!memory::is_32_bit_space()) return bpf::foresee(guest_, calls);
    Outlook joined = {.may_refuse = true, .refusal = kRefusal};
    for (uint32_t number = 0; number <= kSyscallLimit; ++number) {
      if (number == kSyscallLimit ? calls.number != kSyscallLimit : !i386::may_make(number, calls.number))
        continue;
      const Outlook outlook =
          bpf::foresee(guest_, {number, calls.argument, calls.set_bits, calls.clear_bits, AUDIT_ARCH_I386});
      joined.may_proceed |= outlook.may_proceed;
      if (outlook.may_refuse) joined.refusal = outlook.refusal;
    }
    return joined;
  }

  [[nodiscard]] bool may_make(uint32_t number) const { return outlooks_[number].may_proceed; }

  [[nodiscard]] bool may_give(uint16_t cause) const {
    if (cause < kSyscallLimit) return may_make(cause);
    for (uint32_t number = 0; number < kSyscallLimit; ++number) {
      if (may_make(number) && gives_cause(number, cause)) return true;
    }
    return cause == kAlways;
  }

  // Those of the `flags` that the guest may have in this argument.
  [[nodiscard]] uint32_t possible_flags(uint32_t number, unsigned argument, uint32_t flags) const {
    uint32_t possible = 0;
    for (uint32_t flag = 1; flag != 0; flag <<= 1) {
      if ((flags & flag) != 0 && foresee({number, argument, flag}).may_proceed) possible |= flag;
    }
    return possible;
  }

  [[nodiscard]] bool may_make_processes() const {
    return may_make(number_of("fork")) || may_make(number_of("vfork")) || may_make(number_of("clone3")) ||
           foresee({.number = number_of("clone"), .clear_bits = CLONE_THREAD}).may_proceed;
  }

  // Those whose conditions depend on the guest's filter.
  void add_guarded_calls() {
    const bool opens_freely = may_make(number_of("creat")) || may_make(number_of("openat2"));
    const uint32_t writing = possible_flags(number_of("open"), 1, kWritingFlags) |
                             possible_flags(number_of("openat"), 2, kWritingFlags);
    if (writing != 0 || opens_freely)
      needed_.push_back({kOpening, SYS_openat, {2, opens_freely ? 0 : kWritingFlags & ~writing, 0}});

    const bool makes_processes = may_make_processes();
    const uint32_t required = makes_processes ? 0 : CLONE_THREAD;
    const uint32_t namespaces =
        may_make(number_of("clone3")) ? kNamespaces : possible_flags(number_of("clone"), 0, kNamespaces);
    // The loader makes threads of its own in any case.
    needed_.push_back({kAlways, SYS_clone, {0, (kNamespaces & ~namespaces) | required, required}});

    // A filter cannot know the ids of later processes.
    const Condition own_process = makes_processes ? Condition{} : is(0, sys(SYS_getpid));
    needed_.push_back({kAlways, SYS_tgkill, own_process});
    needed_.push_back({kAlways, SYS_rt_tgsigqueueinfo, own_process});
  }

  [[nodiscard]] uint32_t result_by_number(uint32_t number) const {
    return may_make(number) ? SECCOMP_RET_ALLOW : host_result(outlooks_[number].refusal);
  }

  [[nodiscard]] bool can_judge_arguments(uint32_t number) const {
    const std::string_view letters = kSyscalls[number].letters;
    const bool redirected =
        runtime::process.options.rootfs != nullptr && letters.find_first_of("pl") != std::string_view::npos;
    return number_word_ != BPF_MEMWORDS && keeps_arguments(number) && !redirected &&
           (kSyscalls[number].kind == SyscallKind::kPassed ||
            outlooks_[number].arguments_read <= letters.size());
  }

  // Falls through unless the call has its conditions.
  void emit_exception(const OwnCall& call) {
    constexpr uint8_t kConditionSize = 3;
    const auto emit_condition = [&](const Condition& condition, uint8_t following) {
      emit(bpf::kLoadField, bpf::argument_offset(condition.argument));
      emit(BPF_ALU | BPF_AND | BPF_K, condition.mask);
      emit(BPF_JMP | BPF_JEQ | BPF_K, condition.value, 0, following);
    };
    if (call.second.mask != 0) emit_condition(call.second, kConditionSize + 1);
    emit_condition(call.first, 1);
    emit(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  void emit_verdict(uint32_t host_number) {
    const uint32_t number = kGuestNumbers[host_number];
    const Outlook& outlook = outlooks_[number];
    // What the guest may do with these two is among the needed calls.
    const bool is_guarded = host_number == SYS_openat || host_number == SYS_clone;
    const bool by_arguments =
        outlook.may_proceed && outlook.may_refuse && number != kSyscallLimit && can_judge_arguments(number);
    const auto is_unconditional = [&](const OwnCall& call) {
      return call.host_number == host_number && call.first.mask == 0;
    };
    if ((outlook.may_proceed && !by_arguments && !is_guarded) ||
        std::ranges::any_of(needed_, is_unconditional)) {
      emit(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
      return;
    }
    for (const OwnCall& call : needed_) {
      if (call.host_number == host_number) emit_exception(call);
    }
    if (by_arguments) {
      emit(BPF_LD | BPF_IMM, number);
      jumps_to_copy_.push_back(emit(BPF_JMP | BPF_JA, 0));
    } else {
      emit(BPF_RET | BPF_K, host_result(outlook.refusal));
    }
  }

  // It starts with the guest's number in the accumulator. One instruction stands for each, so the jumps hold.
  void emit_copy() {
    for (const size_t jump : jumps_to_copy_) host_[jump].k = host_.size() - jump - 1;
    emit(BPF_ST, number_word_);
    emit(BPF_LD | BPF_IMM, 0);
    const size_t end = host_.size() + guest_.size();
    for (const sock_filter& instruction : guest_) {
      const bool loads = instruction.code == bpf::kLoadField;
      if (loads && instruction.k == bpf::kNumberOffset) {
        emit(BPF_LD | BPF_MEM, number_word_);
      } else if (loads && instruction.k == bpf::kArchitectureOffset) {
        emit(BPF_LD | BPF_IMM, AUDIT_ARCH_X86_64);
      } else if ((loads && instruction.k < bpf::argument_offset(0)) || instruction.code == (BPF_RET | BPF_A)) {
        // The host does not know the guest's instruction pointer, and a computed result could be a signal.
        emit(BPF_JMP | BPF_JA, end - host_.size() - 1);
      } else if (instruction.code == (BPF_RET | BPF_K)) {
        emit(instruction.code, host_result(instruction.k));
      } else {
        host_.push_back(instruction);
      }
    }
    emit(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  bpf::Program guest_;
  Array<sock_filter>& host_;
  uint32_t number_word_;                 // where the copy keeps the guest's number
  Outlook outlooks_[kSyscallLimit + 1];  // the last stands for every call that the loader does not know
  Array<OwnCall> needed_;
  Array<size_t> jumps_to_copy_;
};

}  // namespace

void build_host_filter(bpf::Program guest, bool judges_arguments, Array<sock_filter>& host) {
  host.resize(0);
  Builder(guest, judges_arguments, host).build();
}

}  // namespace transom::os
