#pragma once

#include <cstdint>

#include "daemon/frontend/function_finder.h"

namespace transom::frontend {

// The registers through which a function reaches only its own frame, as a bit for each: rsp, perhaps rbp, or
// none. They qualify if the function never takes an address in its frame, so that no other thread can know one.
uint16_t private_frame_bases(const GuestFunction& function);

// Whether the jump that ends a block directly follows an epilogue.
bool follows_epilogue(const GuestFunction& function, const GuestBlock& block);

}  // namespace transom::frontend
