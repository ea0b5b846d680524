// The loader's side of abi/broker.h.
#pragma once

#include "loader/base/descriptor.h"

namespace transom::cache {

// A connection to the system service that the broker has vouched for, or an error.
Descriptor connect_to_broker();

}  // namespace transom::cache
