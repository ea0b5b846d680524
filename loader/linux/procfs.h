// The files of /proc that would show the loader or the host's processor. Paths are in the loader's memory, or
// have just been accepted by the kernel.
#pragma once

#include "loader/base/text.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {

// A deleted program is shown by its old name, but opened by one in /proc: see deleted_program.h.
enum class Purpose : uint8_t { kShow, kOpen };

// If this is /proc/PID/exe of a guest, by whatever name: the program that it should lead to. Otherwise null.
const char* linked_program(int directory, const char* path, Path& storage, Purpose purpose = Purpose::kOpen);

// Is this open directory /proc/self/fd or fdinfo?
bool lists_own_descriptors(int fd);

// If `fd`, just opened from this path with the host's `flags`, is one of those files, puts the guest's view of
// it in its place. Returns fd, or closes it and returns a negated error number.
long disguise_opened_file(int fd, int directory, const char* path, int flags);

// After each call, once the guest has opened /proc/self/mem for writing: there it can change even read-only
// code.
void note_memory_write(uint32_t number, const Arguments& words, long result);

}  // namespace transom::os
