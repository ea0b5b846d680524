// What is known of a program or library from the outside.
#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "loader/abi/cache_layout.h"

namespace transom::code {

struct ModuleFile {
  abi::FileIdentity identity = {};
  uint32_t owner = 0;
  uint32_t mode = 0;  // 0 until the rest is known

  [[nodiscard]] bool is_known() const { return mode != 0; }

  // Returns a negated error number, or 0.
  long read(int fd);
  // Not known, if the status says too little.
  static ModuleFile from(const struct stat& file);
};

}  // namespace transom::code
