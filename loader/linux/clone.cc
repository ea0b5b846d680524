// The birth and end of threads and processes. Thread ids, robust lists and waiting are the kernel's own.
#include <linux/sched.h>

#include "loader/cache/access.h"
#include "loader/cache/location.h"
#include "loader/linux/calls.h"
#include "loader/linux/confinement.h"
#include "loader/linux/descriptor_tables.h"
#include "loader/linux/extensible.h"
#include "loader/linux/host_call.h"
#include "loader/linux/i386/robust_list.h"
#include "loader/linux/interception.h"
#include "loader/linux/kernel_writes.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/ptrace/tracer.h"
#include "loader/linux/seccomp/seccomp.h"
#include "loader/linux/signals.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using runtime::Thread;

struct Request {
  uint64_t flags;  // clone3's, with the exit signal in the low byte
  Address stack = 0;
  Address parent_tid = 0;
  Address child_tid = 0;
  Address tls = 0;  // the thread pointer, or for an i386 call the address of a user_desc
  std::optional<ThreadArea> thread_area = {};

  // The thread pointer and the handlers are the loader's to manage.
  [[nodiscard]] uint64_t host_flags() const {
    return (flags & ~(CLONE_SETTLS | CLONE_CLEAR_SIGHAND)) | ptrace::flag_for_child(thread_data(), flags);
  }

  void apply_to(Thread& child) const {
    if (stack != 0) child.registers.gpr[abi::kRsp] = stack;
    if (thread_area) {
      set_thread_area(child.state, *thread_area);
    } else if ((flags & CLONE_SETTLS) != 0) {
      set_segment_base(child.state, abi::kFs, tls);
    }
    thread_data(child).thread_id_word =
        (flags & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)) != 0 ? child_tid : 0;
    thread_data(child).robust_list = thread_data(child).i386_robust_list = 0;
    thread_data(child).is_i386_call = thread_data().is_i386_call;
    inherit_interceptors(thread_data(), thread_data(child));
    ptrace::inherit_tracer(thread_data(), child, flags);
  }
};

// A child with a copy of the memory goes on with its copy of this thread.
template <typename HostClone>
long fork_process(const Request& request, HostClone host_clone) {
  Thread& thread = runtime::current_thread();
  SignalState& signals = thread_data(thread).signals;
  long result = 0;
  {
    const auto actions = signals.actions->table.lock();
    const runtime::ForkLock core(true);
    result = host_clone();
  }
  if (result != 0) return ptrace::stop_after_clone(thread, request.flags, result);
  runtime::forget_other_threads();
  if (ptrace::has_tracees) ptrace::forget_tracees();
  memory::forget_withheld();
  request.apply_to(thread);
  cache::held().shared = (request.flags & CLONE_FILES) != 0;
  signals.deferred = 0;
  if ((request.flags & CLONE_CLEAR_SIGHAND) != 0) clear_handlers(*signals.actions);
  return 0;
}

void release_data(Thread& thread) {
  ThreadData& data = thread_data(thread);
  release_actions(data.signals.actions);
  release_filters(data);
  data.epoll_events.reset();
  data.exec_lists.reset();
}

[[noreturn]] void enter_child(Thread& child) {
  start_thread_signals(child);
  runtime::resume(child);
}

[[noreturn]] void start_child(Thread& child, void* /*unused*/) {
  runtime::learn_own_id(child);
  enter_child(child);
}

struct Vfork {
  bool clears_handlers;
  runtime::ForkLock locks{false};
};

// qemu-user makes every vfork a fork, whose child would inherit the locks of other threads. So the parent takes
// them all and the child drops them; the parent then drops its own only if it did not see the child do so.
[[noreturn]] void start_vfork_child(Thread& child, void* argument) {
  auto& vfork = *static_cast<Vfork*>(argument);
  vfork.locks.release();
  if (vfork.clears_handlers) clear_handlers(*thread_data(child).signals.actions);
  enter_child(child);
}

long run_vfork_child(Thread& child, const Request& request) {
  Vfork vfork = {.clears_handlers = (request.flags & CLONE_CLEAR_SIGHAND) != 0};
  thread_data(child).freed_by_parent = true;
  const long result = runtime::clone_thread(child, request.host_flags(), request.parent_tid, request.child_tid,
                                            start_vfork_child, &vfork);
  vfork.locks.release();
  memory::after_vfork();
  return result;
}

// A child that shares the memory needs a Thread of its own.
long start_thread(const Request& request) {
  Thread& parent = runtime::current_thread();
  const bool waits = (request.flags & CLONE_VFORK) != 0;
  Thread* child = waits ? runtime::create_vfork_child(parent) : runtime::create_thread(parent);
  if (child == nullptr) return -ENOMEM;
  child->registers.gpr[abi::kRax] = 0;
  request.apply_to(*child);
  inherit_filters(thread_data(parent), thread_data(*child), (request.flags & CLONE_THREAD) != 0);

  const SignalState& inherited = thread_data(parent).signals;
  SignalState& signals = thread_data(*child).signals;
  signals.mask = inherited.mask;
  signals.actions = inherit_actions(*inherited.actions, (request.flags & CLONE_SIGHAND) != 0);
  if (waits) signals.stack = inherited.stack;

  const long result = waits ? run_vfork_child(*child, request)
                            : runtime::clone_thread(*child, request.host_flags(), request.parent_tid,
                                                    request.child_tid, start_child, nullptr);
  if (waits || result < 0) {
    release_data(*child);
    runtime::destroy_thread(child);
  }
  return ptrace::stop_after_clone(parent, request.flags, result);
}

long check_tls(Request& request) {
  if ((request.flags & CLONE_SETTLS) == 0) return 0;
  if (thread_data().is_i386_call) return read_thread_area(request.tls, request.thread_area.emplace());
  return request.tls >= kGuestAddressLimit ? -EPERM : 0;
}

long admit(Request& request) {
  if (const long error = check_tls(request)) return error;
  prepare_for_namespaces(request.flags);
  if ((request.flags & CLONE_THREAD) == 0) {
    cache::prepare_for_child();
    // The guest needs __WALL for this child.
    if ((request.flags & CSIGNAL) != SIGCHLD) cache::location().hides_child = false;
  }
  // First, as images are cheaper to open while the descriptors are not shared.
  if ((request.flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) memory::end_solitude();
  if ((request.flags & CLONE_FILES) != 0) cache::held().shared = true;
  return 0;
}

long clone(Request request) {
  if (const long error = admit(request)) return error;
  if ((request.flags & CLONE_VM) != 0) return start_thread(request);
  return fork_process(request, [&] {
    return host_call(SYS_clone, request.host_flags(), 0, request.parent_tid, 0, request.child_tid);
  });
}

bool is_valid(const clone_args& arguments) {
  constexpr uint64_t kKnown =
      (UINT32_MAX & ~(CSIGNAL | CLONE_DETACHED)) | CLONE_NEWTIME | CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP;
  const auto has = [&](uint64_t flags) { return (arguments.flags & flags) != 0; };
  return !has(~kKnown) && arguments.exit_signal <= kSignalCount &&
         !(has(CLONE_SIGHAND) && has(CLONE_CLEAR_SIGHAND)) &&
         !(has(CLONE_THREAD | CLONE_PARENT) && arguments.exit_signal != 0) &&
         (arguments.stack == 0) == (arguments.stack_size == 0) &&
         (arguments.set_tid == 0) == (arguments.set_tid_size == 0);
}

// Old kernels, Docker's default profile and qemu-user all refuse clone3, so it is used only where it must be.
bool needs_clone3(const clone_args& arguments) {
  const auto has = [&](uint64_t flags) { return (arguments.flags & flags) != 0; };
  return has(CLONE_NEWTIME | CLONE_INTO_CGROUP) || arguments.set_tid != 0 ||
         (has(CLONE_PIDFD) && has(CLONE_PARENT_SETTID)) ||
         (has(CLONE_CLEAR_SIGHAND) && has(CLONE_VM) && !has(CLONE_VFORK));
}

}  // namespace

ThreadData* create_thread_data(ThreadDataRoom& room) {
  static_assert(sizeof(ThreadData) <= sizeof room && alignof(ThreadData) <= alignof(ThreadDataRoom));
  return new (room.bytes) ThreadData{};
}

long sys_fork() { return clone({.flags = SIGCHLD}); }

long sys_vfork() { return clone({.flags = CLONE_VM | CLONE_VFORK | SIGCHLD}); }

long sys_clone(uint32_t flags, Address stack, Address parent_tid, Address child_tid, Address tls) {
  return clone({flags, stack, parent_tid, child_tid, tls});
}

long sys_clone3(Address arguments, uint64_t size) {
  clone_args guest;
  if (const long error = read_extensible(guest, arguments, size, CLONE_ARGS_SIZE_VER0)) return error;
  if (!is_valid(guest)) return -EINVAL;
  Request request = {guest.flags | guest.exit_signal, guest.stack + guest.stack_size,
                     (guest.flags & CLONE_PIDFD) != 0 ? guest.pidfd : guest.parent_tid, guest.child_tid,
                     guest.tls};
  if (!needs_clone3(guest)) return clone(request);
  if ((guest.flags & CLONE_VM) != 0) return -ENOSYS;
  if (const long error = admit(request)) return error;
  clone_args host = guest;
  host.flags &= ~(CLONE_SETTLS | CLONE_CLEAR_SIGHAND);
  host.flags |= ptrace::flag_for_child(thread_data(), request.flags);
  host.stack = host.stack_size = 0;
  return fork_process(request, [&] { return host_call(SYS_clone3, &host, sizeof host); });
}

long sys_exit(int status) {
  // A signal that this thread has taken for the whole process must not end with it.
  const SignalSet all = kAllSignals;
  if (host_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all) == kRestart) return kRestart;
  Thread& thread = runtime::current_thread();
  if (thread_data(thread).i386_robust_list != 0) i386::release_robust_futexes();
  if (thread_data(thread).freed_by_parent) return sys(SYS_exit, status);
  ptrace::prepare_for_exit(thread);
  prepare_for_exit_writes();
  release_data(thread);
  runtime::exit_thread(status);
}

long sys_exit_group(int status) {
  if (thread_data().i386_robust_list != 0) i386::release_all_robust_futexes();
  runtime::before_exit();
  return sys(SYS_exit_group, status);
}

}  // namespace transom::os
