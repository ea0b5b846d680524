// Checks of the loader's own rules. The tests' builds define TRANSOM_ASSERTIONS; in the shipped one they are
// compiled, and never run.
#pragma once

namespace transom {

#ifdef TRANSOM_ASSERTIONS
inline constexpr bool kAssertions = true;
#else
inline constexpr bool kAssertions = false;
#endif

// Ends the process with a message.
[[noreturn, gnu::cold]] void assertion_failed(const char* file, int line, const char* condition);

}  // namespace transom

#define TRANSOM_ASSERT(condition)                                                    \
  do {                                                                               \
    if constexpr (::transom::kAssertions) {                                          \
      if (!(condition)) ::transom::assertion_failed(__FILE__, __LINE__, #condition); \
    }                                                                                \
  } while (false)
