// Keeps private units true to the guest's bytes. Hold space.mutex.
//
// A writable page that holds live units is WATCHED: the host denies writes to it. The first write suspends its
// units and lifts the watch. A thread that then enters one has the bytes compared: if they are the same, the
// unit lives again and the page is watched again.
//
// Where that cannot work, code is CHECKED instead: it is translated a block at a time, and each block compares
// its bytes on entry. That is so for shared memory (but see aliases.h), for stacks, and for a while for a page
// that is written too often, or that the kernel may be about to write.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "loader/code/arena.h"

namespace transom::code {

inline constinit std::atomic<uint32_t> watched_pages = 0;

// The entry's host address, with abi::Entry::kInner; or 0.
uint64_t find_private(uint64_t guest_address, abi::Scope scope);

struct Window {
  Range range;  // empty if the address is not executable
  abi::Scope scope;
};

// The bytes to send for this address, and what to ask for.
Window choose_window(uint64_t guest_address, abi::Scope scope);

// The daemon's answer for `window`, which held `bytes`. It is dropped at its first use if they have changed
// since.
void add_generated_unit(std::span<const uint8_t> unit, uint64_t guest_address, const Window& window,
                        const uint8_t* bytes);
void add_module_unit(std::span<const uint8_t> unit, abi::Scope scope);

// For a unit that is not live: says whether it is now.
bool revalidate(PrivateUnit& unit);

// Lifts the watch from the range, and says whether there was any.
bool allow_writes(Range range);
// The same, and no watch starts there until the range is mapped anew.
void keep_unwatched(Range range);
void allow_watching(Range range);
// Whether the kernel may be about to write there. loader/linux defines it. It is asked once
// watched_pages has risen, so a call that it does not see yet will see that, and lift the watch.
bool kernel_may_write(Range range);

// The range's protection is about to change.
void suspend_units(Range range);
// Its bytes are about to go.
void discard_units(Range range);

}  // namespace transom::code
