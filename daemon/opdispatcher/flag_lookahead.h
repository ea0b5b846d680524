// Which flags are live at a guest address that the function's own IR does not reach, such as a callee's.
#pragma once

#include <cstdint>

#include "daemon/frontend/code_reader.h"
#include "ir/function.h"

namespace transom::opdispatcher {

// It has no knowledge of its own of what an instruction does to the flags: it runs the instruction's handler,
// and the optimiser's liveness analysis over the result.
class FlagLookahead {
 public:
  // Unless it `looks`, every flag is live everywhere.
  explicit FlagLookahead(frontend::CodeReader& reader, bool looks = true) : reader_(reader), looks_(looks) {}

  // The flags that the code at an address may read before it sets them.
  ir::FlagMask live_at(uint64_t address);

 private:
  struct Use {
    ir::FlagMask read = 0;
    ir::FlagMask undecided = ir::kAllFlags;  // neither read, nor set on every path
  };

  ir::FlagMask scan(uint64_t address, ir::FlagMask undecided, unsigned& budget);
  Use use_by(const frontend::Instruction& instruction);

  frontend::CodeReader& reader_;
  bool looks_;
  ir::Function lifted_;
  frontend::Findings<ir::FlagMask> known_;
};

}  // namespace transom::opdispatcher
