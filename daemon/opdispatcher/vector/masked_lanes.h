// What masked moves and gathers share.
#pragma once

#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {

// Lanes are numbered through both halves.
inline Value lane_of(Vectors& v, unsigned size, Pair halves, unsigned lane) {
  const unsigned count = kVectorBytes / size;
  return v.emit(kExtractLane, size, {halves[lane / count]}, lane % count);
}

// A lane that is masked off must not fault, so its access goes to scratch memory.
inline Value masked_address(Vectors& v, Pair mask, unsigned lane, Value address) {
  return v.emit(kSelect, 8,
                {lane_of(v, v.size, mask, lane), address,
                 v.emit(kStateAddress, 8, {v.d.constant(Dispatcher::helper_word(0))})});
}

}  // namespace transom::opdispatcher::vector
