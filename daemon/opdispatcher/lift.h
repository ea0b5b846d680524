#pragma once

#include "daemon/frontend/function_finder.h"
#include "daemon/opdispatcher/flag_lookahead.h"
#include "ir/function.h"
#include "loader/abi/variant.h"

namespace transom::opdispatcher {

class Callees;

// What the lifter may know of the code round a function.
struct Surroundings {
  FlagLookahead& flags;
  // If set, short leaves are inlined, and jumps through the GOT go directly where they can.
  Callees* callees = nullptr;
  // Whether speed is worth more code: longer leaves, direct calls in place of the PLT, and copies of the tails
  // that jumps lead to.
  bool may_grow = false;
};

// Builds the first IR of a guest function: its control flow here, and all else by the handlers.
void lift(const frontend::GuestFunction& guest, const Surroundings& surroundings, abi::Variant variant,
          ir::Function& out);

}  // namespace transom::opdispatcher
