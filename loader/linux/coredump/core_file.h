// The ELF file, laid out as x86-64 Linux does.
#pragma once

#include <signal.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "loader/linux/user_registers.h"

namespace transom::os::coredump {

struct ThreadImage {
  int id;
  uint64_t mask;
  GeneralRegisters registers;
  bool has_vectors;
  abi::XsaveArea vectors;
};

struct Crash {
  siginfo_t info;
  std::span<ThreadImage* const> threads;  // the one that crashed comes first
  std::string_view name;
  std::string_view arguments;
  uint64_t size_limit;  // the file is cut short where it would hold more
};

// It opens files, and takes no fault.
void write_core(int fd, const Crash& crash);

}  // namespace transom::os::coredump
