// The host calls that the loader must be able to make in a guest's sandbox, beside the namesake of each call
// that the guest may make. docs/security.md repeats these lists. Any other call of the loader's may fail there.
#pragma once

#include <cstdint>
#include <span>

namespace transom::os {

// The low half of an argument, under a mask, has this value. With no mask it says nothing.
struct Condition {
  uint8_t argument = 0;
  uint32_t mask = 0;
  uint32_t value = 0;
};

constexpr Condition is(uint8_t argument, uint32_t value) { return {argument, UINT32_MAX, value}; }

// Why the loader makes a call: whatever the guest does, or for one of its calls, or for any of a kind.
enum Cause : uint16_t { kAlways = 1000, kOpening, kExamining, kExecuting };

struct OwnCall {
  uint16_t cause;  // a Cause, or the guest's number for a call
  uint16_t host_number;
  Condition first = {};
  Condition second = {};
};

std::span<const OwnCall> own_calls();

// Whether the guest's call with this number gives that cause.
bool gives_cause(uint32_t number, uint16_t cause);

// Whether the namesake of the guest's call gets the very arguments that the guest gave, as far as syscalls.def
// lists them.
bool keeps_arguments(uint32_t number);

}  // namespace transom::os
