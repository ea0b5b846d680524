// MXCSR as a whole, in IR.
#pragma once

#include "daemon/opdispatcher/dispatcher.h"

namespace transom::opdispatcher {

Value read_mxcsr(Dispatcher& d);
// The caller has checked that no reserved bit is set.
// No value survives this.
void write_mxcsr(Dispatcher& d, Value mxcsr);
// Must end an instruction that writes MXCSR.
void redo_if_emulated(Dispatcher& d);

}  // namespace transom::opdispatcher
