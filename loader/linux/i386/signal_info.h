// i386's siginfo.
#pragma once

#include <signal.h>

#include <cstdint>

namespace transom::os::i386 {

struct SignalInfo {
  int32_t signal;
  int32_t error;
  int32_t code;
  uint32_t details[29];
};
static_assert(sizeof(SignalInfo) == 128);

SignalInfo narrow_info(const siginfo_t& wide);
siginfo_t widen_info(const SignalInfo& given);

}  // namespace transom::os::i386
