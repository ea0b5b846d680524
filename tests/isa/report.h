// A mismatch in words.
#pragma once

#include <string>

#include "tests/isa/runner.h"

namespace transom::isa {

// One line for each register or word of memory in which `actual` is not `expected`.
std::string differences(const State& input, const State& expected, const State& actual);
// The values that are not zero, among those that the snippet is given.
std::string describe_input(const Snippet& snippet, const State& input);
std::string disassemble(const Snippet& snippet);
// The translator's IR and AArch64 code.
std::string translation(const Snippet& snippet, const Target& target);
// What the IR verifier finds wrong after any pass, in any scope; empty if nothing.
std::string verifier_complaint(const Snippet& snippet, const Target& target);

}  // namespace transom::isa
