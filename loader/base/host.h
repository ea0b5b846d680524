// What the kernel told the loader at start-up.
#pragma once

#include <cstdint>

namespace transom {

struct Host {
  uint64_t page_size;
  uint64_t hwcap;
  uint64_t hwcap2;
  uint64_t vdso;              // the host's ELF image, or 0
  uint64_t stack;             // an address in the kernel's initial stack, which shows how wide addresses are
  uint64_t min_signal_stack;  // AT_MINSIGSTKSZ, or 0
  uint32_t user;              // the effective one
  bool secure;                // AT_SECURE
  const uint64_t* auxv;       // pairs, up to AT_NULL
  const char* const* environment;
};

inline constinit Host host = {};

}  // namespace transom
