#include "loader/memory/shedding.h"

#include <sys/resource.h>

#include "loader/base/syscall.h"
#include "loader/code/process_memory.h"
#include "loader/memory/program_areas.h"

namespace transom::memory {

bool shed_spare_room(uint64_t stack_pointer) {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  sys(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &limit);
  if (limit.rlim_cur == RLIM_INFINITY)
    return is_32_bit_space() && code::process_memory.lock()->images.trim_all();
  const code::LockedMemory memory(code::process_memory);
  // Another thread could be about to use any part of the stack.
  const bool stack_shrank = !memory->readers.are_several() && shrink_stack(memory->space, stack_pointer);
  return memory->images.trim_all() || stack_shrank;
}

}  // namespace transom::memory
