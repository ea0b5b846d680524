// The name that kernel.core_pattern gives a core.
#pragma once

#include <cstdint>

#include "loader/base/text.h"

namespace transom::os::coredump {

class CoreName {
 public:
  // For the calling thread. It opens files.
  void read_settings(int signal, uint64_t size_limit, const char* program);

  // Otherwise the kernel hands its dump to a program, or makes none.
  [[nodiscard]] bool is_file() const;
  // Whether the kernel would choose the same name for its own dump of the loader.
  [[nodiscard]] bool is_kernels_too() const;

  [[nodiscard]] Path at_time(int64_t seconds) const;

  // The thread that dumps, since the settings may be read on another.
  int thread_id = 0;
  char thread_name[16] = {};

 private:
  void expand(char specifier, int64_t seconds, Path& name) const;

  Text<256> pattern_;
  bool is_known_ = false;
  bool adds_pid_ = false;
  bool has_global_ids_ = false;
  int signal_ = 0;
  int process_id_ = 0;
  uint64_t size_limit_ = 0;
  const char* program_ = nullptr;
};

}  // namespace transom::os::coredump
