// Makes an x86-64 host behave as an Arm machine does: AArch64 programs run, under qemu-user, and x86-64
// programs are refused. The binfmt_misc rules live in a private user namespace, so the machine itself is not
// changed. On an AArch64 host the box does nothing.
#pragma once

#include <string>
#include <string_view>

#include "tests/support/process.h"

namespace transom::test {

// "cortex-a53", "neoverse-n1" or "neoverse-n2".
std::string_view name_of(Core core);

// Copies one of the host's own programs, and marks the copy so that it runs inside the box.
void copy_exempt(const std::string& from, const std::string& to);

class ArmBox {
 public:
  // Uses the QEMU that TRANSOM_TEST_QEMU names, or else Debian's.
  ArmBox();

  // Call it in a child that has one thread and is about to run an AArch64 program.
  void enter(Core core) const;
  // Throws if an x86-64 program has reached the kernel since the last call.
  void check_nothing_escaped() const;

 private:
  ScratchFolder folder_;
  std::string qemu_;
  bool models_n2_ = false;
};

}  // namespace transom::test
