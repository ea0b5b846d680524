// The ptrace system call.
#include <elf.h>
#include <linux/audit.h>
#include <linux/ptrace.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>

#include "loader/base/guest_copy.h"
#include "loader/linux/calls.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/ptrace/tracees.h"

namespace transom::os::ptrace {
namespace {

// Those that AArch64 lacks.
enum X86Request : uint8_t {
  kGetRegisters = 12,
  kSetRegisters,
  kGetFloatRegisters,
  kSetFloatRegisters,
  kOldSetOptions = 21,
  kArchPrctl = 30,
};

// Of struct user.
constexpr uint64_t kDebugRegistersOffset = 848;
constexpr uint64_t kUserSize = 912;
constexpr uint64_t kDebugStatusRegister = 6;

using UserWords = std::array<uint64_t, sizeof(UserRegisters) / sizeof(uint64_t)>;

long give(Address to, const void* from, size_t size) { return copy_to_guest(to, from, size) ? 0 : -EFAULT; }

long give_word(Address to, uint64_t word) { return give(to, &word, sizeof word); }

// No filter of a guest's can be suspended.
long check_options(uint64_t options) {
  return (options & ~uint64_t{PTRACE_O_MASK}) != 0 || (options & PTRACE_O_SUSPEND_SECCOMP) != 0 ? -EINVAL : 0;
}

long attach(long request, int id, uint64_t address, uint64_t options) {
  const bool seizes = request == PTRACE_SEIZE;
  if (seizes && (address != 0 || (options & ~uint64_t{PTRACE_O_MASK}) != 0)) return -EIO;
  if (const long error = seizes ? check_options(options) : 0) return error;
  auto all = tracees.lock();
  const long result = all->attach(id, request, seizes ? options : 0);
  if (result == 0) await_tracee(all, id);
  return result;
}

UserWords user_words(TracedThread& thread) {
  return std::bit_cast<UserWords>(to_user_registers(thread.mailbox().registers));
}

long set_user_words(TracedThread& thread, const UserWords& words) {
  if (words == user_words(thread)) return 0;
  if (!thread.is_at_trap() ||
      !from_user_registers(std::bit_cast<UserRegisters>(words), thread.mailbox().registers)) {
    return -EIO;
  }
  thread.store_mailbox();
  return 0;
}

long transfer_general(TracedThread& thread, bool sets, Address buffer, size_t size) {
  UserWords words = user_words(thread);
  if (!sets) return give(buffer, &words, size);
  return copy_from_guest(&words, buffer, size) ? set_user_words(thread, words) : -EFAULT;
}

// `size` is at most that of the fxsave image, unless `extended`.
long transfer_vectors(TracedThread& thread, bool sets, bool extended, Address buffer, size_t size) {
  abi::XsaveArea area;
  if (!thread.read_vectors(area)) return -EIO;
  if (!sets) {
    if (extended) name_components(area);
    return give(buffer, &area, size);
  }
  if (size != (extended ? sizeof area : sizeof area.legacy)) return extended ? -EFAULT : -EINVAL;
  if (!copy_from_guest(&area, buffer, size)) return -EFAULT;
  if (!extended) area.components |= abi::kX87Component | abi::kSseComponent;
  if ((area.legacy.x87.mxcsr & ~abi::kMxcsrMask) != 0 || (area.components & ~abi::kAllComponents) != 0 ||
      area.compacted_components != 0 || std::ranges::count(area.reserved, 0) != std::ssize(area.reserved)) {
    return -EINVAL;
  }
  return thread.write_vectors(area) ? 0 : -EIO;
}

long transfer_set(TracedThread& thread, bool sets, uint32_t set, Address vector) {
  const auto buffer = read_guest<iovec>(vector);
  if (!buffer) return -EFAULT;
  const size_t whole = set == NT_PRSTATUS     ? sizeof(UserRegisters)
                       : set == NT_PRFPREG    ? sizeof(abi::FxsaveArea)
                       : set == NT_X86_XSTATE ? sizeof(abi::XsaveArea)
                                              : 0;
  if (whole == 0 || buffer->iov_len % sizeof(uint64_t) != 0) return -EINVAL;
  const size_t size = std::min(buffer->iov_len, whole);
  const Address base = to_address(buffer->iov_base);
  const long error = set == NT_PRSTATUS ? transfer_general(thread, sets, base, size)
                                        : transfer_vectors(thread, sets, set == NT_X86_XSTATE, base, size);
  return error != 0 ? error : give_word(vector + offsetof(iovec, iov_len), size);
}

long peek_user(TracedThread& thread, uint64_t offset, Address to) {
  if (offset % sizeof(uint64_t) != 0 || offset >= kUserSize) return -EIO;
  if (offset < sizeof(UserWords)) return give_word(to, user_words(thread)[offset / sizeof(uint64_t)]);
  const bool is_status = offset == kDebugRegistersOffset + (kDebugStatusRegister * sizeof(uint64_t));
  return give_word(to, is_status ? thread.debug_status : 0);
}

long poke_user(TracedThread& thread, uint64_t offset, uint64_t value) {
  if (offset % sizeof(uint64_t) != 0 || offset >= kUserSize) return -EIO;
  if (offset < sizeof(UserWords)) {
    UserWords words = user_words(thread);
    words[offset / sizeof(uint64_t)] = value;
    return set_user_words(thread, words);
  }
  const uint64_t number = (offset - kDebugRegistersOffset) / sizeof(uint64_t);
  if (offset < kDebugRegistersOffset || number == 4 || number == 5) return -EIO;
  if (number == kDebugStatusRegister) thread.debug_status = value;
  // What the kernel says when all the hardware's breakpoints are taken.
  return number == kDebugStatusRegister || value == 0 ? 0 : -ENOSPC;
}

long arch_prctl(TracedThread& thread, uint64_t operation, uint64_t argument) {
  enum : uint16_t { kSetGs = 0x1001, kSetFs, kGetFs, kGetGs };
  if (operation < kSetGs || operation > kGetGs) return -EINVAL;
  const uint64_t offset = operation == kSetFs || operation == kGetFs ? offsetof(UserRegisters, fs_base)
                                                                     : offsetof(UserRegisters, gs_base);
  if (operation >= kGetFs) return peek_user(thread, offset, argument);
  return argument >= kGuestAddressLimit ? -EPERM : poke_user(thread, offset, argument);
}

long get_call_info(const Mailbox& mailbox, uint64_t capacity, Address to) {
  using enum abi::Gpr;
  const GeneralRegisters& registers = mailbox.registers;
  const bool is_marked = mailbox.status == (SIGTRAP | 0x80);
  const bool is_seccomp = mailbox.status == status_of_event(PTRACE_EVENT_SECCOMP);
  ptrace_syscall_info info = {};
  info.arch = AUDIT_ARCH_X86_64;
  info.instruction_pointer = registers.rip;
  info.stack_pointer = registers.gpr[kRsp];
  size_t size = offsetof(ptrace_syscall_info, entry);
  if (is_marked && mailbox.reason == Reason::kCallExit) {
    info.op = PTRACE_SYSCALL_INFO_EXIT;
    info.exit.rval = static_cast<int64_t>(registers.gpr[kRax]);
    info.exit.is_error = failed(info.exit.rval) ? 1 : 0;
    size = offsetof(ptrace_syscall_info, exit.is_error) + sizeof info.exit.is_error;
  } else if (is_marked || is_seccomp) {
    info.op = is_seccomp ? PTRACE_SYSCALL_INFO_SECCOMP : PTRACE_SYSCALL_INFO_ENTRY;
    info.seccomp.nr = static_cast<int>(registers.call);
    std::ranges::transform(std::array{kRdi, kRsi, kRdx, kR10, kR8, kR9}, info.seccomp.args,
                           [&](abi::Gpr number) { return registers.gpr[number]; });
    info.seccomp.ret_data = mailbox.message;
    size = offsetof(ptrace_syscall_info, seccomp.ret_data) + (is_seccomp ? sizeof info.seccomp.ret_data : 0);
  }
  return copy_to_guest(to, &info, std::min(size, capacity)) ? static_cast<long>(size) : -EFAULT;
}

long transfer_info(Mailbox& mailbox, bool sets, Address buffer) {
  if (mailbox.reason == Reason::kGroupStop) return -EINVAL;
  if (!sets) return write_guest(buffer, unpack(mailbox.info)) ? 0 : -EFAULT;
  const auto info = read_guest<SignalInfo>(buffer);
  if (info) mailbox.info = *info;
  return info ? 0 : -EFAULT;
}

long transfer_mask(Mailbox& mailbox, bool sets, uint64_t size, Address buffer) {
  if (size != sizeof(SignalSet)) return -EINVAL;
  if (!sets) return give_word(buffer, mailbox.mask);
  const auto mask = read_guest<SignalSet>(buffer);
  if (mask) mailbox.mask = *mask & ~kUnblockable;
  return mask ? 0 : -EFAULT;
}

long poke(TracedThread& thread, uint64_t address, uint64_t word) {
  const long result = thread.host().request(PTRACE_POKEDATA, address, word);
  if (result == 0) thread.note_write({address, address + sizeof word});
  return result;
}

long serve_stopped(Tracees& all, TracedThread& thread, long request, uint64_t address, uint64_t data) {
  Mailbox& mailbox = thread.mailbox();
  const auto resume = [&](Resumption how) {
    return data <= kSignalCount ? thread.resume(how, static_cast<int>(data)) : -EIO;
  };
  switch (request) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA: {
      const std::optional<uint64_t> word = thread.host().peek(address);
      return word ? give_word(data, *word) : -EIO;
    }
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA: return poke(thread, address, data);
    case PTRACE_PEEKUSR: return peek_user(thread, address, data);
    case PTRACE_POKEUSR: return poke_user(thread, address, data);
    case kGetRegisters:
    case kSetRegisters: return transfer_general(thread, request == kSetRegisters, data, sizeof(UserRegisters));
    case kGetFloatRegisters:
    case kSetFloatRegisters:
      return transfer_vectors(thread, request == kSetFloatRegisters, false, data, sizeof(abi::FxsaveArea));
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET: return transfer_set(thread, request == PTRACE_SETREGSET, address, data);
    case kArchPrctl: return arch_prctl(thread, data, address);
    case PTRACE_GETSIGINFO:
    case PTRACE_SETSIGINFO: return transfer_info(mailbox, request == PTRACE_SETSIGINFO, data);
    case PTRACE_PEEKSIGINFO: return thread.host().request(request, address, data);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK: return transfer_mask(mailbox, request == PTRACE_SETSIGMASK, address, data);
    case PTRACE_GETEVENTMSG: return give_word(data, mailbox.message);
    case PTRACE_GET_SYSCALL_INFO: return get_call_info(mailbox, address, data);
    case kOldSetOptions:
    case PTRACE_SETOPTIONS:
      if (const long error = check_options(data)) return error;
      thread.set_options(data);
      return 0;
    case PTRACE_CONT: return resume(Resumption::kContinue);
    case PTRACE_SYSCALL: return resume(Resumption::kSystemCall);
    case PTRACE_SINGLESTEP: return resume(Resumption::kStep);
    case PTRACE_SYSEMU: return resume(Resumption::kEmulate);
    case PTRACE_SYSEMU_SINGLESTEP: return resume(Resumption::kEmulateAndStep);
    case PTRACE_LISTEN: return thread.listen();
    case PTRACE_DETACH: {
      if (data > kSignalCount) return -EIO;
      const long result = thread.detach(static_cast<int>(data));
      all.remove(thread.id());
      return result;
    }
    default: return -EIO;
  }
}

long serve(long request, int id, uint64_t address, uint64_t data) {
  auto all = tracees.lock();
  TracedThread* thread = all->find(id);
  if (request == PTRACE_KILL || (request == PTRACE_INTERRUPT && thread == nullptr))
    return HostThread(id).request(request);
  if (request == PTRACE_INTERRUPT) return thread->interrupt();
  // The guest need not have waited for the stop.
  if ((thread == nullptr || !thread->is_stopped()) && HostThread(id).is_at_hand()) {
    all->find_or_add(id);
    all->collect();
  }
  await_tracee(all, id);
  thread = all->find(id);
  if (thread == nullptr || !thread->is_stopped() || !thread->host().is_at_hand()) return -ESRCH;
  return serve_stopped(*all, *thread, request, address, data);
}

}  // namespace
}  // namespace transom::os::ptrace

namespace transom::os {

long sys_ptrace(long request, int id, uint64_t address, uint64_t data) {
  if (request == PTRACE_TRACEME) return ptrace::trace_me(runtime::current_thread());
  if (id <= 0) return -ESRCH;
  if (request == PTRACE_ATTACH || request == PTRACE_SEIZE) return ptrace::attach(request, id, address, data);
  return ptrace::serve(request, id, address, data);
}

}  // namespace transom::os
