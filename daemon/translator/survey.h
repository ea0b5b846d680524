#pragma once

#include <map>
#include <string>

#include "daemon/frontend/guest_code.h"

namespace transom::translator {

struct Identity {
  std::string_view mnemonic;  // empty if no processor has such an instruction
  unsigned length = 0;
};

// Names the instruction that the bytes begin with, whether or not the guest processor has it.
Identity identify(std::span<const uint8_t> bytes);

struct UnsupportedInstructions {
  std::map<std::string, unsigned> counts;  // by mnemonic
  bool uses_cpuid = false;
};

// Reads through every hinted function, or through all the code if there are no hints.
UnsupportedInstructions unsupported_instructions(const frontend::GuestCode& code);

}  // namespace transom::translator
