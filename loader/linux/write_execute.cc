#include "loader/linux/write_execute.h"

#include <sys/mman.h>

#include <algorithm>

#include "loader/base/syscall.h"
#include "loader/code/code_memory.h"
#include "loader/code/process_memory.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_numbers.h"

namespace transom::os {
namespace {

// Saves a JIT the question. The opposite is not kept, since a forked child may be rid of the setting.
constinit std::atomic<bool> known_to_be_allowed = false;

bool is_denied() {
  if (known_to_be_allowed.load(std::memory_order_relaxed)) return false;
  const code::LockedMemory memory(code::process_memory);
  known_to_be_allowed = sys(SYS_prctl, kGetMdwe) <= 0;
  return !known_to_be_allowed;
}

bool gains_execution(Range range, int protection) {
  const code::LockedMemory memory(code::process_memory);
  return range.begin < range.end && std::ranges::any_of(
                                        memory->space.regions.overlapping(range),
                                        [&](const memory::Region& region) {
                                          return region.role != memory::Role::kImage &&
                                                 ((protection & PROT_WRITE) != 0 || !region.allows(PROT_EXEC));
                                        });
}

}  // namespace

long deny_write_execute(uint64_t flags, uint64_t third, uint64_t fourth, uint64_t fifth) {
  const code::LockedMemory memory(code::process_memory);
  const long result = sys(SYS_prctl, kSetMdwe, flags, third, fourth, fifth);
  if (result == 0 && flags != 0) {
    code::write_execute_denied = true;
    known_to_be_allowed = false;
  }
  return result;
}

// The host would let some of these pass, since its pages may be executable where the guest's are not.
long sys_mprotect(Address address, uint64_t size, int protection) {
  const bool refused = (protection & PROT_EXEC) != 0 && address % kGuestPageSize == 0 && is_denied() &&
                       gains_execution({address, address + size}, protection);
  return refused ? -EACCES : memory::mprotect(address, size, protection);
}

}  // namespace transom::os
