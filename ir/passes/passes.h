// The optimiser. Every pass works in place, in time linear in the function's size.
#pragma once

#include <string_view>

#include "ir/function.h"

namespace transom::ir {

// Finds which flags are live everywhere, and narrows or removes each StoreFlags accordingly. It must come
// first: a guest instruction that restarts after a signal needs the flags that it reads, whatever
// later folds away.
void eliminate_dead_flags(Function& function);

// Drops a branch round a block that no longer does anything, such as the one that sets a shift's flags unless
// its count is zero, and makes one block of the three. It must come before any pass that moves instructions.
void merge_skips(Function& function);

// In ordered code, marks the LANE ACCESSES: vector loads that only feed computations on lanes, vector stores of
// the results, and the moves of a loop that only copies or fills. docs/architecture.md has the rule. It must
// see the guest's own instructions, before any pass fuses them.
void find_lane_accesses(Function& function);

// Checks floating-point arithmetic once for a run of guest instructions, and adds the ways out for where the
// host's results are not x86's.
void speculate_floats(Function& function);

// In vector code, puts off the stores to the context until after later loads, where that lets some of them die.
void cluster_loads(Function& function);

// Replaces each LoadContext by the value last stored, or by a Phi.
void promote_context(Function& function);

// Gives a vector Phi a size, above which its bytes are zero. Drops the clearing of upper halves that are clear.
void find_zero_lanes(Function& function);

// Folds constants, applies identities, drops stores of what a slot already holds, and finds each value's width.
void fold_constants(Function& function);

// Drops each Aligned whose address is known to be aligned, and moves one past an aligned index.
void drop_alignment_probes(Function& function);

// Shares equal computations that lie near each other on a path through a tree.
void number_values(Function& function);

// Drops stores to a slot that is stored again before anything can see it. If only a fault of the very next load
// could, the store goes too, and that load is marked for replay.
void eliminate_dead_stores(Function& function);

// Drops unused instructions, and counts the uses of the rest.
void eliminate_dead_code(Function& function);

// The analysis of eliminate_dead_flags: adds to each block's live_flags until they are complete.
void find_live_flags(Function& function);
// What eliminate_dead_flags does to one block, once the live flags of its successors are known.
void mark_live_flags(Function& function, BlockId id);
// The part of fold_constants that knows the vector ops.
void fold_vector(Function& function, Value value);
// Has a scalar op, or a merge of a low lane, look past the merges from `first` on that make no difference to
// it.
void bypass_merges(const Function& function, Instruction& instruction, Value first = kNoValue);

struct Pass {
  std::string_view name;
  void (*run)(Function&);
  bool only_polishes = false;  // it gains too little for code that is soon to be replaced
};

inline constexpr Pass kPasses[] = {
    {"dead-flags", eliminate_dead_flags},
    {"merge-skips", merge_skips},
    {"lanes", find_lane_accesses},
    {"speculate", speculate_floats},
    {"cluster", cluster_loads},
    {"promote", promote_context},
    {"zero-lanes", find_zero_lanes},
    {"fold", fold_constants},
    {"alignment", drop_alignment_probes, true},
    {"number", number_values, true},
    {"dead-stores", eliminate_dead_stores},
    {"dead-code", eliminate_dead_code},
};

}  // namespace transom::ir
