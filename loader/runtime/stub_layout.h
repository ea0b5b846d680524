// Where the stubs find the fields of Thread, from x28. thread.cc checks these.
#pragma once

#define THREAD_STATE 224
#define THREAD_GPRS (0 - THREAD_STATE)
#define THREAD_FLAGS (128 - THREAD_STATE)
#define THREAD_LOOKUP_SLOT (160 - THREAD_STATE)
#define THREAD_RETURN_STACK_POINTER (168 - THREAD_STATE)
#define THREAD_RETURN_PAIR (176 - THREAD_STATE)
#define THREAD_LOADER_STACK_TOP (192 - THREAD_STATE)
#define THREAD_RETURN_STACK_TOP (200 - THREAD_STATE)
#define THREAD_SECOND_WAY (208 - THREAD_STATE)
#define THREAD_SIGNAL_PENDING (216 - THREAD_STATE)
#define THREAD_DETOURS (220 - THREAD_STATE)

#define ENTRY_KIND 3
#define SECOND_WAY_BITS 11
#define NO_GUEST_ADDRESS 0x5a5a000000000000

// Which probe missed.
#define MISS_OUTER 0
#define MISS_INNER 1
#define MISS_RETURN 2
#define MISS_REDO 3

#define DETOUR_PERIOD 512

// Sets the addresses of slow-path code apart in the second way, without changing their slot.
#define REDO_TAG 0x4000000000000000
