#pragma once

#include <cstdint>

// The host's clone. The child calls entry(first, second) on `stack`, and must not return from it.
extern "C" long transom_clone(uint64_t flags, uint64_t stack, uint64_t parent_tid, void* thread_pointer,
                              uint64_t child_tid, uint64_t entry, void* first, void* second);
