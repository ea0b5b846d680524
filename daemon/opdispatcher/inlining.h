// Lifts a leaf in place of a call of it.
#pragma once

#include "daemon/opdispatcher/callees.h"
#include "daemon/opdispatcher/dispatcher.h"

namespace transom::opdispatcher {

// Ends the current block of `out`, which `d` is building. Each way through the leaf leads to `site`.
void inline_call(Dispatcher& d, ir::Function& out, const frontend::Instruction& call, const Leaf& leaf,
                 ir::BlockId site);

// What the current instruction, a `ret`, does to rsp.
void drop_return_address(Dispatcher& d);

}  // namespace transom::opdispatcher
