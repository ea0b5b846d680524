#include "loader/linux/unsupported.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include <bit>

#include "loader/base/guest_copy.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/base/watches.h"
#include "loader/cache/client.h"
#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/published.h"
#include "loader/linux/signals.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr size_t kLongestInstruction = 15;
constexpr size_t kBytesShown = 8;

bool is_deliberate(uint64_t address) {
  constexpr uint8_t kAddressSizePrefix = 0x67;  // Clang's sanitizer traps have it
  if (read_guest<uint8_t>(address) == kAddressSizePrefix) ++address;
  const uint16_t opcode = read_guest<uint16_t>(address).value_or(0);
  return opcode == 0x0b0f || opcode == 0xb90f || opcode == 0xff0f;  // ud2, ud1, ud0
}

void report_instruction(uint64_t address) {
  uint8_t bytes[kLongestInstruction];
  size_t size = 0;
  while (size < sizeof bytes && copy_from_guest(bytes + size, address + size, 1)) ++size;
  const auto mnemonic = cache::name_instruction({bytes, size}, runtime::current_thread().state.segments.mode);
  Message message("unsupported instruction", mnemonic.empty() ? "" : " ", mnemonic);
  Path module;
  if (const auto mapping = find_mapped_file(AT_FDCWD, "/proc/self/", address, module)) {
    message.append(" in ", module, " at file offset 0x", Hex{mapping->offset});
  } else {
    message.append(" at address 0x", Hex{address});
  }
  message.append(':');
  for (const uint8_t byte : std::span(bytes, std::min(size, kBytesShown))) message.append(' ', Hex{byte, 2});
  write_message(message.append(" (the guest processor is x86-64-v3)").view());
}

enum class Lack : uint8_t { kInstruction, kFeature, kCall, kI386Call, kIoctl };

// The latest refusal, in one word since threads may overwrite each other's. Below its kind is an address, a
// text's address or a number.
constexpr unsigned kLackShift = 56;
constinit std::atomic<uint64_t> refusal = 0;
constinit std::atomic<int> calls_left = 0;
constexpr uint32_t kBeyondAnyKernel = 1024;

void remember(Lack lack, uint64_t subject) {
  constexpr int kFewCalls = 16;
  refusal = uint64_t{static_cast<uint8_t>(lack)} << kLackShift | subject;
  calls_left = kFewCalls;
  set_watch(kRefusal, true);
}

// Null unless these arguments show that the loader or its host caused the error.
const char* missing_feature(uint32_t number, const Arguments& words, long result) {
  const auto has = [&](size_t index, uint64_t flags) { return (words[index] & flags) != 0; };
  switch (number) {
    case number_of("mmap"): {
      const bool is_fixed = has(3, MAP_FIXED | MAP_FIXED_NOREPLACE);
      const uint64_t end = words[0] + words[1];
      if (result == -ENOMEM && is_fixed && end > std::bit_ceil(host.stack) && end <= kGuestAddressLimit)
        return "a mapping beyond this host's addresses";
      const bool splits_page =
          ((words[0] | words[5]) % kGuestPageSize) == 0 && (words[0] | end | words[5]) % host.page_size != 0;
      return result == -EINVAL && is_fixed && has(3, MAP_SHARED) && host.page_size != kGuestPageSize &&
                     splits_page
                 ? "a shared mapping of part of a host page"
                 : nullptr;
    }
    case number_of("seccomp"):
      if (result == -ENOSYS) return "seccomp on a host that has none";
      // With no filter, it is libseccomp's probe.
      return words[0] == SECCOMP_SET_MODE_FILTER && words[2] != 0 && has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)
                 ? "seccomp's user notification"
                 : nullptr;
    case number_of("prctl"):
      return words[0] == PR_SET_TSC && words[1] == PR_TSC_SIGSEGV ? "PR_TSC_SIGSEGV" : nullptr;
    case number_of("io_uring_enter"):
      return result == -EOPNOTSUPP ? "an io_uring that another program made" : nullptr;
    default: return nullptr;
  }
}

// A dying program makes many of these, for its message or its backtrace.
bool is_last_rite(uint32_t number) {
  switch (number) {
    case number_of("write"):
    case number_of("writev"):
    case number_of("rt_sigaction"):
    case number_of("rt_sigprocmask"):
    case number_of("getpid"):
    case number_of("gettid"):
    case number_of("futex"):
    case number_of("munmap"):
    case number_of("nanosleep"):
    case number_of("sched_yield"): return true;
    default: return false;
  }
}

bool is_failure(uint32_t number, const Arguments& words) {
  const bool raises = number == number_of("tgkill") || number == number_of("tkill") ||
                      (number == number_of("kill") && static_cast<int>(words[0]) == sys(SYS_getpid));
  if (!raises) return number == number_of("exit_group") && static_cast<uint8_t>(words[0]) != 0;
  const auto signal = static_cast<int>(words[number == number_of("tgkill") ? 2 : 1]);
  return (signal == SIGABRT || signal == SIGILL || signal == SIGSEGV) &&
         action_of(*thread_data().signals.actions, signal).handler == SignalAction::kDefault;
}

}  // namespace

void note_failed_call(uint32_t number, const Arguments& words, long result) {
  // Every program that glibc starts tries rseq, and none needs it.
  const bool is_missing = number < kSyscallLimit
                              ? kSyscalls[number].kind == SyscallKind::kRefused && number != number_of("rseq")
                              : number < kBeyondAnyKernel;
  if (is_missing) remember(Lack::kCall, number);
  if (const char* feature = missing_feature(number, words, result)) note_missing_feature(feature);
}

void note_missing_i386_call(uint32_t number) {
  if (number < kBeyondAnyKernel && number != i386::number_of("rseq")) remember(Lack::kI386Call, number);
}

void note_missing_ioctl(uint32_t request) { remember(Lack::kIoctl, request); }

void note_missing_feature(const char* feature) { remember(Lack::kFeature, to_address(feature)); }

void note_fault(const runtime::GuestFault& fault, uint64_t address) {
  if (fault.signal == SIGILL && !is_deliberate(address)) remember(Lack::kInstruction, address);
}

void follow_refusal(uint32_t number, const Arguments& words) {
  if (is_failure(number, words)) explain_death();
  if (!is_last_rite(number) && --calls_left <= 0) set_watch(kRefusal, false);
}

void explain_death() {
  if ((watches.fetch_and(~kRefusal) & kRefusal) == 0) return;
  const uint64_t latest = refusal;
  const uint64_t subject = latest % (uint64_t{1} << kLackShift);
  Message message(runtime::process.program, " failed after it asked for ");
  const auto add_call = [&](const char* name) {
    name[0] != '\0' ? message.append("the system call ", name) : message.append("system call ", subject);
  };
  switch (static_cast<Lack>(latest >> kLackShift)) {
    case Lack::kInstruction: return report_instruction(subject);
    case Lack::kFeature: message.append(to_pointer<const char>(subject)); break;
    case Lack::kIoctl: message.append("the ioctl 0x", Hex{subject}, " from 32-bit code"); break;
    case Lack::kCall: add_call(subject < kSyscallLimit ? kSyscalls[subject].name : ""); break;
    case Lack::kI386Call:
      add_call(subject < kSyscallLimit ? i386::kNames[subject].text : "");
      message.append(" from 32-bit code");
  }
  write_message(message.append(", which is unsupported").view());
}

}  // namespace transom::os
