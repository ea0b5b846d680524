// Starting a daemon, unseen by the guest. Each start returns 0 once it serves, or an error: ECHILD if it has
// said why on standard error.
#pragma once

namespace transom::cache {

long start_private_daemon();
// `listener` is a socket with a name, or negative.
long start_in_memory_daemon(int connection, int listener);

// Whether a daemon's file is at hand. In a container it is not, and nothing may be written to the home there.
bool has_daemon_file();

// A daemon inherits the hard limits. False if they would hinder its work for other processes.
bool has_room_for_daemon();

// As the first process of a PID namespace does, or a subreaper.
bool adopts_orphans();

}  // namespace transom::cache
