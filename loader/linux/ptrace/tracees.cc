#include "loader/linux/ptrace/tracees.h"

#include <linux/ptrace.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <ctime>

#include "loader/base/descriptor.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/line_reader.h"
#include "loader/linux/maps_line.h"
#include "loader/linux/ptrace/tracer.h"
#include "loader/linux/signals.h"
#include "loader/runtime/pause.h"

namespace transom::os::ptrace {
namespace {

int own_process() { return static_cast<int>(sys(SYS_getpid)); }

bool is_birth(int status) {
  const int event = status >> 8;
  return event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE;
}

// All of them, if `id` is 0.
void call_thread(int id) {
  const code::LockedMemory memory(code::process_memory);
  runtime::for_each_other_thread(memory->readers, [&](runtime::Thread& thread) {
    if (id != 0 && runtime::id_of(thread) != id) return;
    send_on_errand(thread, kServeTracees);
    runtime::wake(thread);
  });
}

// The loader trusts no bytes that the host lets the guest write.
bool may_hold_translated_code(int id, Range range) {
  return cache::with_own_descriptors(-1, [&]() -> long {
           const Descriptor maps = Descriptor::open(Text<32>("/proc/", id, "/maps").c_str());
           LineReader lines(maps.get());
           while (const std::optional<std::string_view> text = lines.next()) {
             const std::optional<MapsLine> line = parse_maps_line(*text);
             if (line && line->range.overlaps(range) && (line->protection & PROT_WRITE) == 0) return 1;
           }
           return 0;
         }) == 1;
}

}  // namespace

TracedThread** Tracees::position_of(int id) const {
  return std::ranges::lower_bound(threads_, id, {}, &TracedThread::id);
}

template <typename Predicate>
TracedThread* Tracees::find_if(Predicate predicate) const {
  const int process = own_process();
  TracedThread** found = std::ranges::find_if(
      threads_, [&](TracedThread* thread) { return thread->tracer_process == process && predicate(*thread); });
  return found != threads_.end() ? *found : nullptr;
}

TracedThread* Tracees::find(int id) const {
  TracedThread** found = position_of(id);
  return found != threads_.end() && (*found)->id() == id && (*found)->tracer_process == own_process() ? *found
                                                                                                      : nullptr;
}

TracedThread* Tracees::find_in_process(int process) const {
  const auto is_inside = [&](const TracedThread& thread) {
    return thread.id() == process || sys(SYS_tgkill, process, thread.id(), 0) == 0;
  };
  TracedThread* stopped =
      find_if([&](const TracedThread& thread) { return thread.is_stopped() && is_inside(thread); });
  return stopped != nullptr
             ? stopped
             : find_if([&](const TracedThread& thread) { return thread.is_running() && is_inside(thread); });
}

TracedThread& Tracees::find_or_add(int id) {
  if (TracedThread* known = find(id)) return *known;
  remove(id);
  TracedThread& thread = **threads_.insert(position_of(id), create<TracedThread>(id));
  thread.tracer_process = own_process();
  has_tracees = true;
  catch_child_signal(*thread_data().signals.actions, true);
  return thread;
}

long Tracees::attach(int id, long request, uint32_t options) {
  const bool is_known = find(id) != nullptr;
  TracedThread& thread = find_or_add(id);
  if (const long error = thread.host().request(request)) {
    if (!is_known) remove(id);
    return error;
  }
  thread = TracedThread(id);
  thread.tracer_process = own_process();
  thread.tracer_thread = static_cast<int>(sys(SYS_gettid));
  thread.start({options, Resumption::kContinue, request == PTRACE_SEIZE, 0});
  return 0;
}

void Tracees::remove(int id) {
  TracedThread** found = position_of(id);
  if (found == threads_.end() || (*found)->id() != id) return;
  destroy(*found);
  threads_.erase(found);
  has_tracees = !threads_.empty();
}

// A thread that executes a program takes its leader's id, and then the kernel refuses all requests until the
// stop has been waited for. Says whether that has been done here.
bool Tracees::follow_exec(int id) {
  const HostThread host(id);
  siginfo_t unused;
  const bool is_taken =
      !host.is_at_hand() && sys(SYS_waitid, P_PID, id, &unused, WSTOPPED | WNOHANG | __WALL) == 0;
  const auto former = static_cast<int>(host.event_message());
  if (const TracedThread* thread = former != id ? find(former) : nullptr) {
    (find_or_add(id) = *thread).rename(id);
    remove(former);
  }
  return is_taken;
}

std::optional<int> Tracees::handle_host_stop(int id, int status) {
  if (TracedThread* known = find(id); known != nullptr && known->is_in_host_stop(status))
    return known->mailbox().status;
  const bool is_taken = status == status_of_event(PTRACE_EVENT_EXEC) && follow_exec(id);
  TracedThread& thread = find_or_add(id);
  if (!thread.handle_host_stop(status)) {
    if (is_taken) thread.taken_status = status;
    thread_with_stop_ = thread.tracer_thread;
    return std::nullopt;
  }
  // That was an AArch64 program's start, of which the guest's `wait` can no longer hear.
  if (is_taken && thread.is_stopped()) thread.resume(Resumption::kContinue, 0);
  if (thread.has_left()) {
    remove(id);
    return 0;
  }
  if (thread.tracer_thread == 0) thread.tracer_thread = static_cast<int>(sys(SYS_gettid));
  if (!thread.is_stopped()) return 0;
  // A guest's child knows its orders, but an AArch64 program's does not.
  if (is_birth(status)) {
    siginfo_t unused;
    const auto child = static_cast<int>(thread.mailbox().message);
    if (sys(SYS_waitid, P_PID, child, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
      find_or_add(child).inherit(thread);
  }
  return thread.mailbox().status;
}

bool Tracees::collect() {
  bool found = false;
  const int process = own_process();
  // By id, since the list may change on the way.
  for (int id = 0; position_of(id + 1) != threads_.end();) {
    TracedThread& thread = **position_of(id + 1);
    id = thread.id();
    if (thread.tracer_process != process || !thread.is_running()) continue;
    if (thread.taken_status != 0) {
      const int status = std::exchange(thread.taken_status, 0);
      if (!handle_host_stop(id, status)) thread.taken_status = status;
      continue;
    }
    siginfo_t stop = {};
    const long result = sys(SYS_waitid, P_PID, id, &stop, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
    if (result == -ECHILD || (stop.si_pid != 0 && stop.si_code != CLD_TRAPPED)) {
      thread.note_end();
    } else if (stop.si_pid != 0) {
      found = handle_host_stop(id, stop.si_status).has_value() || found;
    }
  }
  return found;
}

bool Tracees::any_runs_beside(int id) const {
  return find_if([&](const TracedThread& thread) { return thread.id() != id && thread.is_running(); }) !=
         nullptr;
}

bool Tracees::is_overdue(int id) const {
  return find_if([&](const TracedThread& thread) {
           return (id == 0 || thread.id() == id) && thread.is_overdue();
         }) != nullptr;
}

void Backoff::sleep() {
  const timespec moment = {0, static_cast<long>(std::clamp<uint64_t>(slept_ns_ / 4, 20'000, 4'000'000))};
  sys(SYS_nanosleep, &moment);
  slept_ns_ += moment.tv_nsec;
}

void await_tracee(Locked<Tracees>& all, int id) {
  constexpr uint64_t kPatienceMs = 2000;
  for (Backoff backoff; all->is_overdue(id) && backoff.slept_ms() < kPatienceMs;) {
    if (!all->collect()) all.while_unlocked([&] { backoff.sleep(); });
  }
}

void call_tracer_of(int id) {
  const int tracer = [&] {
    const auto all = tracees.lock();
    const TracedThread* thread = all->find(id);
    return thread != nullptr ? thread->tracer_thread : 0;
  }();
  call_thread(tracer);
}

void serve_tracees() {
  auto all = tracees.lock();
  // Like the kernel's own default, this discards a SIGCHLD that is pending.
  if (!has_tracees) catch_child_signal(*thread_data().signals.actions, false);
  all->collect();
  const int stranger = all->take_others_stop();
  if (stranger != 0 && stranger != sys(SYS_gettid)) all.while_unlocked([&] { call_thread(stranger); });
}

void note_remote_write(int id, Range range) {
  auto all = tracees.lock();
  all->collect();
  TracedThread* thread = all->find_in_process(id);
  if (thread == nullptr) {
    // Whoever may write there may also attach, for a moment.
    if (!may_hold_translated_code(id, range) || all->attach(id, PTRACE_SEIZE, 0) != 0) return;
    thread = all->find(id);
    thread->leave_after_visit();
  }
  id = thread->id();
  thread->note_write(range);
  await_tracee(all, id);
}

// Another thread may have held the lock, and been changing the list.
void forget_tracees() {
  new (&tracees) Guarded<Tracees>();
  has_tracees = false;
}

}  // namespace transom::os::ptrace
