#include "loader/linux/seccomp/seccomp.h"

#include <linux/audit.h>
#include <linux/prctl.h>

#include <algorithm>

#include "loader/cache/access.h"
#include "loader/linux/arguments.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/interception.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/seccomp/host_filter.h"
#include "loader/linux/siblings.h"
#include "loader/linux/signals.h"
#include "loader/linux/vsyscall.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::os {

// Tasks share it, and it never changes once it is in use.
struct Filter {
  Filter* older = nullptr;
  std::atomic<uint32_t> users = 1;
  bool is_strict_mode = false;
  Array<sock_filter> instructions = {};
  Array<char> option = {};  // made early, since a vfork child could not free it

  [[nodiscard]] bpf::Program program() const { return {instructions.begin(), instructions.size()}; }
  [[nodiscard]] std::span<uint8_t> bytes() const {
    return {reinterpret_cast<uint8_t*>(instructions.begin()), program().size_bytes()};
  }
};

namespace {

using runtime::Thread;

constexpr uint16_t kLargestError = 4095;
constexpr int kSeccompCode = 1;   // SYS_SECCOMP
constexpr char kZeroDigit = '@';  // in an option, each half of a byte is a character from @ to O
constexpr unsigned kKnownFlags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
                                 SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW;

constexpr sock_filter kStrictMode[] = {
    BPF_STMT(bpf::kLoadField, bpf::kArchitectureOffset),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_I386, 0, 5),
    BPF_STMT(bpf::kLoadField, bpf::kNumberOffset),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, i386::number_of("read"), 9, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, i386::number_of("write"), 8, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, i386::number_of("exit"), 7, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, i386::number_of("sigreturn"), 6, 5),
    BPF_STMT(bpf::kLoadField, bpf::kNumberOffset),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of("read"), 4, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of("write"), 3, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of("exit"), 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of("rt_sigreturn"), 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

constinit std::atomic<uint32_t> last_process = SeccompState::kFirstProcess;

Filter* share(Filter* filter) {
  if (filter != nullptr) ++filter->users;
  return filter;
}

void drop(Filter* filter) {
  while (filter != nullptr && --filter->users == 0) {
    filter->instructions.reset();
    filter->option.reset();
    destroy(std::exchange(filter, filter->older));
  }
}

void write_option(Filter& filter) {
  for (const char character : kFilterOption) filter.option.push_back(character);
  for (const uint8_t byte : filter.bytes()) {
    filter.option.push_back(static_cast<char>(kZeroDigit + (byte & 15)));
    filter.option.push_back(static_cast<char>(kZeroDigit + (byte >> 4)));
  }
  filter.option.push_back('\0');
}

// The thread's own filters are all among the new one's older ones, so none is freed while it may be running.
void put_under(ThreadData& data, Filter* filter) {
  drop(data.seccomp.newest.exchange(share(filter)));
  if (filter != nullptr) data.interceptors |= kSeccomp;
}

// Under the host's filter, the loader may be unable to open anything.
void prepare_for_sandbox() {
  cache::secure_access();
  cache::hold_connection();
  runtime::executable_path();
}

long install_on_host(bpf::Program guest, unsigned flags) {
  Array<sock_filter> instructions;
  long result = -ENOMEM;
  for (const bool judges_arguments : {true, false}) {
    build_host_filter(guest, judges_arguments, instructions);
    const sock_fprog program = {static_cast<uint16_t>(instructions.size()), instructions.begin()};
    if (instructions.size() <= BPF_MAXINSNS)
      result = sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (result != -ENOMEM) break;
  }
  instructions.reset();
  return result;
}

// The host's filters mirror the guest's, so its kernel is also the one to say which thread is in the way of
// TSYNC.
long install(Filter& filter, unsigned flags) {
  write_option(filter);
  prepare_for_sandbox();
  // No thread is born, and no process forked, with one kind of filter and not the other.
  const code::LockedMemory memory(code::process_memory);
  if (const long result = install_on_host(filter.program(), flags)) return result;
  filter.older = share(thread_data().seccomp.newest);
  put_under(thread_data(), &filter);
  if ((flags & SECCOMP_FILTER_FLAG_TSYNC) != 0)
    for_each_sibling(memory->readers, [&](Thread& sibling) { put_under(thread_data(sibling), &filter); });
  return 0;
}

long set_strict_mode() {
  const long mode = sys(SYS_prctl, PR_GET_SECCOMP);
  if (mode != SECCOMP_MODE_DISABLED) return -EINVAL;
  // The host's filter needs this, and it makes no difference to a thread that can start no program.
  sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  auto* filter = create<Filter>();
  filter->is_strict_mode = true;
  for (const sock_filter& instruction : kStrictMode) filter->instructions.push_back(instruction);
  const long result = install(*filter, 0);
  drop(filter);
  return result;
}

long add_filter(unsigned flags, Address address) {
  if ((flags & ~kKnownFlags) != 0) return -EINVAL;
  const auto header = read_guest<sock_fprog>(address);
  // Libraries learn in this way whether the kernel has the flags.
  if (!header) return sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, nullptr);
  // With no instructions to read, the host stops after its checks of the length and the caller's rights.
  const sock_fprog hollow = {header->len, nullptr};
  const long verdict = sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &hollow);
  if (verdict != -EINVAL || header->filter == nullptr || header->len == 0 || header->len > BPF_MAXINSNS)
    return verdict;

  auto* filter = create<Filter>();
  filter->instructions.resize(header->len);
  const long result =
      !copy_from_guest(filter->bytes().data(), to_address(header->filter), filter->bytes().size()) ? -EFAULT
      : bpf::is_valid(filter->program()) ? install(*filter, flags)
                                         : -EINVAL;
  drop(filter);
  return result;
}

long check_action(Address address) {
  const auto action = read_guest<uint32_t>(address);
  if (action == SECCOMP_RET_USER_NOTIF) return -EOPNOTSUPP;
  return action ? sys(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &*action) : -EFAULT;
}

// Among equals, the newest filter's result stands.
uint32_t judge(Thread& thread, uint64_t instruction_pointer) {
  const ThreadData& data = thread_data(thread);
  seccomp_data call = {static_cast<int>(data.call_number), call_architecture(thread), instruction_pointer, {}};
  std::ranges::copy(guest_arguments(thread), call.args);
  uint32_t verdict = SECCOMP_RET_ALLOW;
  for (const Filter* filter = data.seccomp.newest; filter != nullptr; filter = filter->older) {
    const uint32_t result = bpf::run(filter->program(), call);
    if (bpf::rank(result) < bpf::rank(verdict)) verdict = result;
  }
  return verdict;
}

// Returns only for the last thread, which takes the process with it.
void kill_thread(Thread& thread) {
  SeccompState& state = thread_data(thread).seccomp;
  bool is_last = true;
  {
    const code::LockedMemory memory(code::process_memory);
    for_each_sibling(memory->readers, [&](Thread&) { is_last = false; });
    state.process = SeccompState::kNoProcess;
  }
  if (is_last && state.newest.load()->is_strict_mode) die_of(SIGKILL);
  // A signal that it has taken for the whole process is left to the others.
  while (!is_last && sys_exit(0) == kRestart) {
    SignalState& signals = thread_data(thread).signals;
    thread.signal_pending = 0;
    if (signals.holding.exchange(false)) sys(SYS_kill, sys(SYS_getpid), signals.held.si_signo);
  }
}

// Gives the SIGSYS that follows. A tracer sees the call's exit first, unless it has seen no entry.
siginfo_t end_with_signal(Thread& thread, uint16_t detail, uint64_t instruction_pointer) {
  const siginfo_t info = roll_back_call(thread, kSeccompCode, detail, instruction_pointer);
  if (!kVsyscallPage.contains(instruction_pointer)) ptrace::stop_at_call_exit(thread);
  return info;
}

}  // namespace

Ruling apply_filters(Thread& thread, uint64_t instruction_pointer) {
  uint32_t verdict = judge(thread, instruction_pointer);
  if ((verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE &&
      ptrace::stop_for_seccomp(thread, verdict & SECCOMP_RET_DATA)) {
    // The tracer may have skipped or changed the call.
    if (static_cast<int>(thread_data(thread).call_number) < 0) return Ruling::kAnswered;
    verdict = judge(thread, instruction_pointer);
    if ((verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE) return Ruling::kGoesAhead;
  }
  const uint16_t detail = verdict & SECCOMP_RET_DATA;
  uint64_t& rax = thread.registers.gpr[abi::kRax];
  switch (verdict & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG: return Ruling::kGoesAhead;
    case SECCOMP_RET_ERRNO: rax = -uint64_t{std::min(detail, kLargestError)}; return Ruling::kAnswered;
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_USER_NOTIF: rax = -ENOSYS; return Ruling::kAnswered;
    case SECCOMP_RET_TRAP:
      force_signal(thread, end_with_signal(thread, detail, instruction_pointer));
      return Ruling::kTrapped;
    case SECCOMP_RET_KILL_THREAD: kill_thread(thread); [[fallthrough]];
    default: die_of(end_with_signal(thread, detail, instruction_pointer));
  }
}

long sys_seccomp(unsigned operation, unsigned flags, Address argument) {
  switch (operation) {
    case SECCOMP_SET_MODE_STRICT: return flags != 0 || argument != 0 ? -EINVAL : set_strict_mode();
    case SECCOMP_SET_MODE_FILTER: return add_filter(flags, argument);
    case SECCOMP_GET_ACTION_AVAIL: return flags != 0 ? -EINVAL : check_action(argument);
    default: return -EINVAL;
  }
}

long set_seccomp_by_prctl(uint64_t mode, uint64_t program) {
  const long result = mode == SECCOMP_MODE_STRICT   ? set_strict_mode()
                      : mode == SECCOMP_MODE_FILTER ? add_filter(0, program)
                                                    : -EINVAL;
  return result == -ENOSYS ? -EINVAL : result;
}

void inherit_filters(const ThreadData& parent, ThreadData& child, bool same_process) {
  const code::LockedMemory memory(code::process_memory);
  child.seccomp.process = same_process ? parent.seccomp.process : ++last_process;
  put_under(child, parent.seccomp.newest);
}

void release_filters(ThreadData& data) {
  const code::LockedMemory memory(code::process_memory);
  data.seccomp.process = SeccompState::kNoProcess;
  drop(data.seccomp.newest.exchange(nullptr));
}

void for_each_filter_option(FunctionRef<void(const char*)> visit) {
  for (const Filter* filter = thread_data().seccomp.newest; filter != nullptr; filter = filter->older)
    visit(filter->option.begin());
}

bool adopt_filter(std::string_view text) {
  auto* filter = create<Filter>();
  filter->instructions.resize(text.size() / (2 * sizeof(sock_filter)));
  const char* next = text.data();
  for (uint8_t& byte : filter->bytes()) {
    byte = (next[0] & 15) | (next[1] & 15) << 4;
    next += 2;
  }
  if (!bpf::is_valid(filter->program())) return false;
  write_option(*filter);
  ThreadData& data = thread_data();
  Filter* oldest = data.seccomp.newest;
  while (oldest != nullptr && oldest->older != nullptr) oldest = oldest->older;
  if (oldest != nullptr) oldest->older = filter;
  if (oldest == nullptr) data.seccomp.newest = filter;
  data.interceptors |= kSeccomp;
  return true;
}

}  // namespace transom::os
