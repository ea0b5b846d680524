#pragma once

#include "daemon/frontend/function_finder.h"
#include "daemon/opdispatcher/flag_lookahead.h"
#include "ir/function.h"
#include "loader/abi/variant.h"

namespace transom::opdispatcher {

// Builds the first IR of a guest function: its control flow here, and all else by the handlers.
void lift(const frontend::GuestFunction& guest, FlagLookahead& flags, abi::Variant variant, ir::Function& out);

}  // namespace transom::opdispatcher
