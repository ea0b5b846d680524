// Raw host system calls. They return the kernel's result: a negated error number on failure.
#pragma once

#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace transom {

template <typename T>
[[gnu::always_inline]] inline uint64_t to_word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

#ifdef TRANSOM_MOCK_KERNEL
// A unit test's stand-in for the kernel.
long mock_system_call(long number, const uint64_t (&words)[6]);
#endif

// sys(SYS_write, 2, text, size). Arguments left out are zero.
template <typename... Arguments>
[[gnu::always_inline]] inline long sys(long number, Arguments... arguments) {
  const uint64_t words[6] = {to_word(arguments)...};
#ifdef TRANSOM_MOCK_KERNEL
  return mock_system_call(number, words);
#else
  register uint64_t x0 asm("x0") = words[0];
  register uint64_t x1 asm("x1") = words[1];
  register uint64_t x2 asm("x2") = words[2];
  register uint64_t x3 asm("x3") = words[3];
  register uint64_t x4 asm("x4") = words[4];
  register uint64_t x5 asm("x5") = words[5];
  register long x8 asm("x8") = number;
  asm volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
  return static_cast<long>(x0);
#endif
}

// For the loader's own calls, which a guest's signal must not cut short.
template <typename... Arguments>
long sys_retry(long number, Arguments... arguments) {
  long result = 0;
  do {
    result = sys(number, arguments...);
  } while (result == -EINTR);
  return result;
}

constexpr bool failed(long result) { return static_cast<unsigned long>(result) > -4096UL; }

}  // namespace transom
