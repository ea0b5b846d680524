// What the host's signal handlers call. The handlers run on Thread::signal_stack and return normally
// afterwards. Only SIGSEGV and SIGBUS can interrupt one, and only if it is not for a reserved signal.
// SIGSEGV, SIGBUS and SIGTRAP must be handled and unblocked whenever guest code or
// a guest copy runs.
#pragma once

#include <signal.h>
#include <ucontext.h>

namespace transom::runtime {

// For a SIGSEGV, SIGBUS or SIGTRAP that an instruction raised (si_code > 0). Deals with those of the loader's
// own making; for one of the guest's, arranges that os::raise_fault is called once the handler has returned. A
// crash of the loader itself is reported, and kills the process.
void handle_fault(const siginfo_t& info, ucontext_t& context);

// For any other signal, after setting Thread::signal_pending. If the thread was in the guest, this steers it to
// the next boundary between guest instructions, and from there to os::deliver_signals. It does nothing to a
// thread in the loader, and never touches the context's signal mask.
void interrupt(ucontext_t& context);

}  // namespace transom::runtime
