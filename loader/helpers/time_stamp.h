// The guest's time stamp counter. Arm's counters run as slowly as 19 MHz, and programs expect a clock rate, so
// it is the host's counter scaled to between 2.1 and 4.3 GHz.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::helpers {

inline uint32_t host_counter_hertz() {
  uint64_t frequency = 0;
  asm("mrs %0, cntfrq_el0" : "=r"(frequency));
  return static_cast<uint32_t>(frequency);
}

inline int time_stamp_shift() { return std::countl_zero(host_counter_hertz()); }

inline uint64_t time_stamp_hertz() { return uint64_t{host_counter_hertz()} << time_stamp_shift(); }

}  // namespace transom::helpers
