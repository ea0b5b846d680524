#pragma once

#include <map>
#include <string>

#include "daemon/frontend/guest_code.h"

namespace transom::translator {

struct UnsupportedInstructions {
  std::map<std::string, unsigned> counts;  // by mnemonic
  bool uses_cpuid = false;
};

// Reads through every hinted function, or through all the code if there are no hints.
UnsupportedInstructions unsupported_instructions(const frontend::GuestCode& code);

}  // namespace transom::translator
