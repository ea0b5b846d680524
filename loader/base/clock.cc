#include "loader/base/clock.h"

#include <algorithm>

namespace transom {

uint64_t milliseconds() {
  uint64_t ticks = 0;
  uint64_t frequency = 0;
  asm volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(frequency));
  return ticks / std::max<uint64_t>(frequency / 1000, 1);
}

}  // namespace transom
