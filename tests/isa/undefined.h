// What the manuals leave undefined, approximate or specific to a machine, and so cannot be compared.
#pragma once

#include "tests/isa/snippet.h"

namespace transom::isa {

struct FlagEffect {
  uint64_t written;    // for certain
  uint64_t undefined;  // possibly
};

// `cl` is the count of a shift by that register, where it is known.
FlagEffect flag_effect(const Instruction& instruction, std::optional<uint8_t> cl = std::nullopt);

// Whether two real processors may give different bits for its result.
bool is_approximate(const Instruction& instruction);

// Zeroes what is undefined in the `output` of a case.
void erase_undefined(const Snippet& snippet, State input, State& output);

// Makes an approximate result in `actual` equal to the one in `expected`, if it is within the stated error.
void forgive_approximation(const Snippet& snippet, State expected, State& actual);
// Zeroes it instead, for a digest.
void erase_approximation(const Snippet& snippet, State& output);

}  // namespace transom::isa
