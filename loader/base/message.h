// The loader's words to the user: one line on standard error.
#pragma once

#include <string_view>

#include "loader/base/text.h"

namespace transom {

// Exit statuses, as shells and env(1) use them.
inline constexpr int kBadUsage = 125;
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

using Message = Text<4096>;

void write_all(int fd, std::string_view text);
// Control characters become '?', so that no file name can forge a line.
void write_message(std::string_view line, int fd = 2);
[[noreturn]] void exit_process(int status);
// Describes a negated error number.
Text<48> error_text(long result);

template <typename... Parts>
[[gnu::cold, gnu::noinline]] void report(const Parts&... parts) {
  write_message(Message(parts...).view());
}

template <typename... Parts>
[[noreturn, gnu::cold]] void fatal(int status, const Parts&... parts) {
  report(parts...);
  exit_process(status);
}

}  // namespace transom
