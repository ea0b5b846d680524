// select and futex.
#include <linux/futex.h>

#include <algorithm>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"

namespace transom::os::i386 {
namespace {

long select(WideName call, int count, const Address (&sets)[3], Address timeout, Address mask_and_size) {
  const uint64_t bits = std::max(count, 0);
  const Bitmap copies[] = {{sets[0], bits}, {sets[1], bits}, {sets[2], bits}};
  long result =
      wide(call, count, copies[0].address(), copies[1].address(), copies[2].address(), timeout, mask_and_size);
  for (const Bitmap& copy : copies) result = copy.finish(result);
  return result;
}

// For the others, that argument is a number.
bool takes_timeout(int operation) {
  const int command = operation & FUTEX_CMD_MASK;
  return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
         command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

long futex(Layout layout, Address word, int operation, uint32_t value, Address timeout, Address other,
           uint32_t third) {
  const bool has_timeout = takes_timeout(operation);
  const Structure time(in(layout), has_timeout ? timeout : 0);
  return wide("futex", word, operation, value, has_timeout ? time.address() : timeout, other, third);
}

}  // namespace

long sys_select(Address arguments) { return perform_from_memory(number_of("_newselect"), arguments, 5); }

// NOLINTNEXTLINE(bugprone-reserved-identifier): see calls.h
long sys__newselect(int count, Address readable, Address writable, Address exceptional, Address timeout) {
  return select("select", count, {readable, writable, exceptional}, timeout, 0);
}

long sys_pselect6(int count, Address readable, Address writable, Address exceptional, Address timeout,
                  Address mask_and_size) {
  const Structure mask(in(kPointerAndSize), mask_and_size);
  return select("pselect6", count, {readable, writable, exceptional}, timeout, mask.address());
}

long sys_futex(Address word, int operation, uint32_t value, Address timeout, Address other, uint32_t third) {
  return futex(kTime, word, operation, value, timeout, other, third);
}

long sys_futex_time64(Address word, int operation, uint32_t value, Address timeout, Address other,
                      uint32_t third) {
  return futex(kTime64, word, operation, value, timeout, other, third);
}

}  // namespace transom::os::i386
