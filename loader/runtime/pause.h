// Keeps the process's other threads from the guest's memory, for as long as this one holds
// code::process_memory.
//
// Each is given a pending signal, so one that is in the loader takes that lock before it runs the guest again.
// One that is in the guest is also SUMMONED, by a SIGTRAP that the guest never sees, and is PARKED once its
// handler waits for the lock. No system call is interrupted.
#pragma once

#include <signal.h>

#include "loader/base/function_ref.h"
#include "loader/code/process_memory.h"
#include "loader/runtime/thread.h"

namespace transom::runtime {

void for_each_other_thread(const code::Readers& readers, FunctionRef<void(Thread&)> visit);

// Sends each through the loader soon.
void summon_other_threads(const code::Readers& readers);
// The same, and returns once none can run the guest.
void pause_other_threads(const code::Readers& readers);

// After that: returns once each other thread's system call has ended or sleeps, or after about two seconds.
void await_calls_under_way(const code::Readers& readers);

// Summons a thread of this process even out of a system call, which it then makes again.
void wake(const Thread& thread);
int id_of(const Thread& thread);

// The letter in a /proc/PID/stat file, or 0.
char scheduling_state(const char* path);

// Signals that a loader sends, and that no tracer shows to its guest.
enum class Sender : uint8_t { kOwnProcess, kTracer };
siginfo_t loaders_own_signal(int signal, Sender sender);
bool is_from(const siginfo_t& info, Sender sender);
inline bool is_loaders_own(const siginfo_t& info) {
  return is_from(info, Sender::kOwnProcess) || is_from(info, Sender::kTracer);
}
bool is_summons(const siginfo_t& info);

// How a thread that counts as in the guest, such as one in a host signal handler, takes the lock.
class ParkingLock : public code::LockedMemory {
 public:
  ParkingLock();
};

}  // namespace transom::runtime
