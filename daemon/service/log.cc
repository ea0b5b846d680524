#include "daemon/service/log.h"

#include <cstdio>
#include <ctime>
#include <mutex>

#include "daemon/posix/files.h"

namespace transom::service {

void log(std::string_view message) {
  constexpr int kLinesPerHour = 100;
  static std::mutex mutex;
  static time_t hour = 0;
  static int lines = 0;
  const std::scoped_lock lock(mutex);
  if (const time_t now = time(nullptr) / 3600; std::exchange(hour, now) != now) lines = 0;
  if (lines > kLinesPerHour) return;
  if (++lines > kLinesPerHour) message = "too many messages; the rest of this hour's are dropped";
  std::fprintf(stderr, "transomd: %s\n", posix::printable(message).c_str());
}

}  // namespace transom::service
