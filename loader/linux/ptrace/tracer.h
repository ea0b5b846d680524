// The tracing thread's part, as the rest of the loader needs it: see protocol.h.
#pragma once

#include <signal.h>

#include <atomic>
#include <cstdint>

#include "loader/base/bits.h"

namespace transom::os::ptrace {

// Whether any process in this memory knows of a tracee. Until one does, `wait` goes straight to the host.
inline constinit std::atomic<bool> has_tracees = false;

// wait4 and waitid, for such a process.
long wait4(int process, uint64_t status, int options, uint64_t usage);
long waitid(int kind, int id, uint64_t info, int options, uint64_t usage);

// The host's wait4 has reported a stop with this status. Says whether it is a tracee's.
bool is_tracee_stop(int id, int status, int options);
// Takes in a tracee's stop that the host has reported. Gives the status to show, or 0 if the guest must not see
// this stop.
int adopt_stop(int id, int status);

// Deals with any host stops of the calling thread's tracees.
void serve_tracees();

// The guest has written to the memory of another process or thread, through /proc.
void note_remote_write(int id, Range range);

// In the child of a fork.
void forget_tracees();

}  // namespace transom::os::ptrace
