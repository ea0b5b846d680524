#pragma once

#include <doctest/doctest.h>

#include "tests/support/machine.h"

namespace transom::test {

// Checks that a command ends with `status` under Transom and, where the host can run it by itself, that it
// prints the same there. Returns the outcome under Transom.
inline Outcome check_same_as_native(const Command& command, int status = 0,
                                    const Machine& machine = Machine::shared()) {
  const Outcome translated = machine.run(command);
  INFO(command.arguments.front(), " printed:\n", translated.out.substr(0, 4000), translated.err);
  CHECK(translated.status == status);
  if (kHostIsX86) {
    const Outcome native = run_natively(command);
    CHECK(native.status == status);
    CHECK(translated.out == native.out);
    CHECK(translated.err == native.err);
  }
  return translated;
}

}  // namespace transom::test
