// Random values that favour the edges, where instructions go wrong.
#pragma once

#include "tests/isa/random.h"
#include "tests/isa/state.h"

namespace transom::isa {

// Which kinds of trouble the cases look for, beside wrong results.
struct Hazards {
  bool page_faults = true;
  bool unaligned = true;
  bool unmasked_x87 = true;
  bool unmasked_sse = true;
};

uint64_t edge_integer(Random& random, unsigned bits);
void fill_integers(Random& random, Bytes bytes, size_t lane_size);
// Lanes of 2, 4, 8 or 10 bytes.
void fill_floats(Random& random, Bytes bytes, size_t lane_size);
// Lanes of some one type.
void fill_anyhow(Random& random, Bytes bytes);

uint64_t random_rflags(Random& random);
uint32_t random_mxcsr(Random& random, const Hazards& hazards);
uint16_t random_x87_control(Random& random, const Hazards& hazards);
State random_state(Random& random, const Hazards& hazards);

}  // namespace transom::isa
