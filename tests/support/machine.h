// An Arm machine with Transom installed, for end-to-end tests: the AArch64 loader, the host's own build of the
// daemon beside it, and a private cache. The daemon is started by the loader and stopped at the end.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/arm_box.h"
#include "tests/support/process.h"

namespace transom::test {

class Machine {
 public:
  // Has an empty cache.
  Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  // One for the whole test program, so that its cases translate the C library once.
  static Machine& shared();

  // Runs an x86-64 program under Transom. Throws if it, or any x86-64 child, escapes translation.
  Outcome run(const Command& command) const;
  // The same in two steps, for a test that acts while the guest runs.
  [[nodiscard]] std::unique_ptr<Process> start(const Command& command) const;
  Outcome finish(Process& process) const;

  // Runs transomctl on this machine's cache.
  Outcome control(const std::vector<std::string>& arguments) const;

  // The path of "transom", "transomd" or "transomctl".
  [[nodiscard]] std::string program(const std::string& name) const { return folder_ / ("bin/" + name); }
  [[nodiscard]] std::string cache_directory() const { return folder_ / "cache"; }

  [[nodiscard]] const ArmBox& box() const { return box_; }

 private:
  ScratchFolder folder_;
  ArmBox box_;
};

}  // namespace transom::test
