#include "loader/linux/vsyscall.h"

#include "loader/linux/host_call.h"
#include "loader/linux/interception.h"
#include "loader/linux/seccomp/seccomp.h"
#include "loader/linux/signals.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {
namespace {

constexpr uint64_t kEntrySize = 1024;
constexpr uint32_t kCalls[] = {number_of("gettimeofday"), number_of("time"), number_of("getcpu")};

}  // namespace

bool emulate_vsyscall(runtime::Thread& thread) {
  runtime::Registers& registers = thread.registers;
  const runtime::Registers before = registers;
  const uint64_t offset = before.rip - kVsyscallPage.begin;
  if (offset % kEntrySize != 0 || offset / kEntrySize >= std::size(kCalls)) return false;
  long result = -EFAULT;
  if (const auto caller = read_guest<uint64_t>(before.gpr[abi::kRsp])) {
    // A filter's SIGSYS finds the call returned from.
    registers.rip = *caller;
    registers.gpr[abi::kRsp] += sizeof *caller;
    ThreadData& data = thread_data(thread);
    data.is_i386_call = false;
    data.call_number = kCalls[offset / kEntrySize];
    if (is_intercepted(data, kSeccomp) && apply_filters(thread, before.rip) != Ruling::kGoesAhead) return true;
    registers.gpr[abi::kRax] = data.call_number;
    result = perform_call(thread);
    registers.gpr[abi::kRax] = result;
  }
  if (result == -EFAULT || result == kRestart) registers = before;
  if (result == -EFAULT) {
    siginfo_t info = {};
    info.si_signo = SIGSEGV;
    info.si_code = SI_KERNEL;
    force_signal(thread, info);
  }
  return true;
}

}  // namespace transom::os
