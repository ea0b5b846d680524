#pragma once

#include <map>
#include <span>
#include <string>

#include "daemon/frontend/guest_code.h"

namespace transom::translator {

struct Identity {
  std::string_view mnemonic;  // empty if no processor has such an instruction
  unsigned length = 0;
};

// Names the instruction that the bytes begin with, whether or not the guest processor has it.
Identity identify(std::span<const uint8_t> bytes, abi::Mode mode);

struct UnsupportedInstructions {
  std::map<std::string, unsigned> unguarded;  // counts, by mnemonic
  unsigned others = 0;
  bool uses_cpuid = false;
};

// An instruction is unguarded if calls lead to it from one of the `entries`, and no function on the way has
// asked about the processor and then branched. That is a good guess, and no proof.
UnsupportedInstructions unsupported_instructions(const frontend::GuestCode& code,
                                                 std::span<const uint64_t> entries, bool is_program);

}  // namespace transom::translator
