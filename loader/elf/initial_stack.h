// The stack that the x86-64 or i386 ABI gives a new program.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

#include "loader/base/bits.h"
#include "loader/elf/load.h"

namespace transom::elf {

struct StackContents {
  std::span<const char* const> leading_arguments;  // what scripts put first
  const char* const* arguments;
  const char* const* environment;
  const char* name;  // AT_EXECFN
  const code::ElfHeaders* headers;
  Loaded program;
  uint64_t linker_base;
  Loaded vdso;
};

struct InitialStack {
  uint64_t pointer;
  Range arguments;
  Range environment;
  std::span<const uint64_t> auxv;
};

// Maps the main stack, and fills it.
InitialStack build_stack(const StackContents& contents);

}  // namespace transom::elf
