// --strace: a line on standard error for each system call of the guest.
#pragma once

#include "loader/base/text.h"
#include "loader/linux/syscall_table.h"
#include "loader/runtime/thread.h"

namespace transom::os {

class Trace {
 public:
  // Strings are read now, since the call may change them. A call that may never return is written at once.
  void begin(runtime::Thread& thread);
  void end(long result);

 private:
  void put_argument(char letter, uint64_t word);
  void put_string(uint64_t address);

  Text<4096> line_;
};

}  // namespace transom::os
