// Addresses and offsets that the fuzzer shares with driver.S.
#pragma once

#define TEXT_BASE 0x400000
#define DRIVER_BASE 0x400200
#define SNIPPET_BASE 0x401000
// A snippet's memory ends here, at an unmapped page.
#define ARENA_END 0x10000000
// A page that the driver maps when a case first touches it, and then lets the instruction run again.
#define LAZY_PAGE 0x10100000
// The driver's own memory. It starts with the two addresses through which snippets leave.
#define WORK_BASE 0x20000000
#define WORK_SIZE 0x200000
#define RECORDS_OFFSET 0x20000

// The driver's modes. Its argument is the character '@' plus their sum.
#define MODE_ORDERED 1    // it first maps shared memory, which selects Transom's ordered variant
#define MODE_TIMER 2      // a timer interrupts it as often as lets it get on, and the handler samples the state
#define MODE_TRACE 4      // the trap flag has it sample the state after every instruction
#define MODE_I386 8       // it maps the snippets from its second argument, and runs them in 32-bit mode
#define MODE_WRITABLE 16  // that mapping is writable, so Transom takes them for generated code

// The parts of the state, beside general registers, flags and memory, that a snippet is given.
#define PART_VECTOR 1
#define PART_X87 2
#define PART_SEGMENTS 4

// A record is a Scalars, then an Extended if a part needs it, then memory.
#define AT_RFLAGS 128
#define AT_FS_BASE 136
#define AT_GS_BASE 144
#define AT_EXIT 152
#define AT_SIGNAL 160
#define AT_SIGNAL_CODE 168
#define AT_SIGNAL_RIP 176
#define AT_SIGNAL_ADDRESS 184
#define AT_X87 192
#define AT_MXCSR 216
#define AT_YMM 352
