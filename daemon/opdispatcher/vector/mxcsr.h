// MXCSR as a whole, in IR.
#pragma once

#include "daemon/opdispatcher/dispatcher.h"

namespace transom::opdispatcher {

Value read_mxcsr(Dispatcher& d);
// The caller has checked that no reserved bit is set.
void write_mxcsr(Dispatcher& d, Value mxcsr);

}  // namespace transom::opdispatcher
