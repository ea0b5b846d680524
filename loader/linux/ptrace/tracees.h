// The threads that the processes in this memory trace.
#pragma once

#include "loader/base/array.h"
#include "loader/base/lock.h"
#include "loader/linux/ptrace/traced_thread.h"

namespace transom::os::ptrace {

// Each function is about the calling process's. A tracee may share the loader's locks, as a leak checker's
// does, and a host stop may find it holding one. So nothing here allocates for a thread that has been attached.
class Tracees {
 public:
  [[nodiscard]] TracedThread* find(int id) const;
  // Any that is in that process, and a stopped one if there is one.
  [[nodiscard]] TracedThread* find_in_process(int process) const;
  TracedThread& find_or_add(int id);
  // By PTRACE_ATTACH or PTRACE_SEIZE.
  long attach(int id, long request, uint32_t options);
  void remove(int id);

  // Passes a host stop to its thread. Gives the status to show, 0 if the thread runs again, or nothing if
  // another thread of the tracer must see to it.
  std::optional<int> handle_host_stop(int id, int status);
  // The same for each running thread that has stopped. Says whether any had.
  bool collect();
  // The tracing thread that must see to a stop which the caller could not, or 0.
  int take_others_stop() { return std::exchange(thread_with_stop_, 0); }

  [[nodiscard]] bool any_runs_beside(int id) const;
  // Of all if `id` is 0.
  [[nodiscard]] bool is_overdue(int id) const;

 private:
  bool follow_exec(int id);
  [[nodiscard]] TracedThread** position_of(int id) const;
  template <typename Predicate>
  [[nodiscard]] TracedThread* find_if(Predicate predicate) const;

  Array<TracedThread*> threads_;  // by id: a thread has only one tracer
  int thread_with_stop_ = 0;
};

// It comes before the other locks.
inline constinit Guarded<Tracees> tracees;

// Sleeps for a little longer each time.
class Backoff {
 public:
  void sleep();
  [[nodiscard]] uint64_t slept_ms() const { return slept_ns_ / 1'000'000; }

 private:
  uint64_t slept_ns_ = 0;
};

// Returns once the thread is no longer overdue, or after about two seconds.
void await_tracee(Locked<Tracees>& all, int id);

// Has the thread that traces this one deal with its stop.
void call_tracer_of(int id);

}  // namespace transom::os::ptrace
