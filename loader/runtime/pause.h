// Keeps the process's other threads from the guest's memory, for as long as this one holds space.mutex.
//
// Each is given a pending signal, so one that is in the loader takes that mutex before it runs the guest again.
// One that is in the guest is also SUMMONED, by a SIGTRAP that the guest never sees, and is PARKED once its
// handler waits for the mutex. No system call is interrupted.
#pragma once

#include <signal.h>

#include "loader/base/function_ref.h"
#include "loader/runtime/thread.h"

namespace transom::runtime {

// Hold space.mutex.
void for_each_other_thread(FunctionRef<void(Thread&)> visit);

// Hold space.mutex. Returns once no other thread can run the guest.
void pause_other_threads();

bool is_summons(const siginfo_t& info);

// How a host signal handler holds space.mutex.
class ParkingLock {
 public:
  ParkingLock();
  ParkingLock(const ParkingLock&) = delete;
  ParkingLock& operator=(const ParkingLock&) = delete;
  ~ParkingLock();
};

}  // namespace transom::runtime
