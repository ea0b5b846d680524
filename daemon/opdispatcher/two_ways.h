// Instructions that have a quick way and a general one.
#pragma once

#include "daemon/opdispatcher/dispatcher.h"
#include "loader/abi/thread_state.h"

namespace transom::opdispatcher {

// Emits the rest of the current instruction in both ways. The quick one falls through to the next instruction.
template <typename General, typename Quick>
void finish_either_way(Dispatcher& d, Value needs_general, General general, Quick quick) {
  const std::array blocks = {d.new_block(), d.new_block(), d.new_block()};
  d.branch(needs_general, blocks[0], blocks[1]);
  d.begin_block(blocks[0]);
  general();
  d.jump(blocks[2]);
  d.begin_block(blocks[1]);
  quick();
  d.jump(blocks[2]);
  d.begin_join(blocks[2]);
}

// Hosts of one level differ in SVE2.
template <typename With, typename Without>
void with_sve2_or_without(Dispatcher& d, With with, Without without) {
  if (!includes(d.variant().level, abi::FeatureLevel::kV85)) return without();
  const Value has_sve2 = d.load_state(1, offsetof(abi::ThreadState, has_sve2));
  finish_either_way(d, d.compare(Condition::kEqual, 4, has_sve2, d.constant(0)), without, with);
}

}  // namespace transom::opdispatcher
