// Makes an x86-64 host behave as an Arm machine does: AArch64 programs run, under qemu-user, and x86-64
// programs are refused. The binfmt_misc rules live in a private user namespace, so the machine itself is not
// changed.
//
// Before Linux 6.7, or with TRANSOM_TEST_NO_BINFMT set, there are no such rules. Then the first program is
// started through QEMU, and Landlock refuses all programs outside its folder. On an AArch64 host the box does
// nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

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

  // Call it in a child that has one thread and is about to run an AArch64 program as `command` says.
  void enter(Command& command) const;
  // Throws if an x86-64 program has reached the kernel since the last call.
  void check_nothing_escaped() const;

  // Whether one AArch64 program can start another.
  [[nodiscard]] bool runs_aarch64_children() const { return has_binfmt_ || !kHostIsX86; }

 private:
  void register_rules() const;
  void confine(std::vector<std::string>& arguments) const;

  ScratchFolder folder_;
  std::string qemu_;
  bool models_n2_ = false;
  bool has_binfmt_ = false;
};

}  // namespace transom::test
