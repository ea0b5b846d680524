// The loader's own `brk` numbers. Assembly includes this too.
#pragma once

#define TRANSOM_TRAP_STALE 0x100    // the guest's bytes may have changed
#define TRANSOM_TRAP_STEPPED 0x101  // the end of a run of copied instructions
#define TRANSOM_TRAP_PENDING 0x102  // a signal arrived as the thread left the loader
#define TRANSOM_TRAP_RESTORE 0x103  // go back to where a signal interrupted the guest
