#include "tests/isa/values.h"

#include <algorithm>
#include <vector>

namespace transom::isa {
namespace {

constexpr uint64_t ones(unsigned bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; }

uint64_t edge_fraction(Random& random, unsigned bits) {
  const uint64_t noise = random.bits();
  const unsigned place = random.below(bits);
  switch (random.below(10)) {
    case 0:
    case 1: return 0;
    case 2: return ones(bits);
    case 3: return 1ULL << place;
    case 4: return ones(bits) & ~ones(place);
    case 5: return noise & ones(bits) & ~ones(bits - 4);
    case 6: return ((noise & ~ones(place)) | 1ULL << place) & ones(bits);  // a tie at some precision
    default: return noise & ones(bits);
  }
}

uint64_t edge_exponent(Random& random, unsigned bits) {
  const auto top = static_cast<int64_t>(ones(bits));
  const int64_t bias = top / 2;
  const int64_t nearby = random.between(-2, 2);
  int64_t exponent = 0;
  switch (random.below(16)) {
    case 0:
    case 1: return 0;
    case 2:
    case 3: return top;
    case 4: exponent = random.pick<int64_t>({2, top - 2, bias / 2, bias + bias / 2}) + nearby; break;
    // The limits of the integer types and of the narrower floating-point types.
    case 5: exponent = bias + random.pick({15, 23, 31, 52, 63}) + nearby / 2; break;
    case 6: exponent = bias + random.pick({-14, -24, 15, -126, -149, 127, -1022, -1074, 1023}) + nearby; break;
    case 7: return random.below(top);
    case 8:
    case 9: exponent = bias + random.between(-66, 66); break;
    default: exponent = bias + random.between(-3, 5);
  }
  return std::clamp<int64_t>(exponent, 0, top);
}

void fill_float(Random& random, Bytes lane) {
  const unsigned exponent_bits = lane.size() == 2 ? 5 : lane.size() == 4 ? 8 : lane.size() == 8 ? 11 : 15;
  const unsigned fraction_bits = lane.size() == 10 ? 63 : 8 * lane.size() - 1 - exponent_bits;
  const uint64_t exponent = edge_exponent(random, exponent_bits);
  const bool is_extreme = exponent == 0 || exponent == ones(exponent_bits);
  const uint64_t fraction = is_extreme && random.one_in(3) ? 0 : edge_fraction(random, fraction_bits);
  const uint64_t high = uint64_t{random.below(2)} << exponent_bits | exponent;
  if (lane.size() < 10) return put(lane, high << fraction_bits | fraction);
  const bool integer_bit = (exponent != 0) != random.one_in(40);  // now and then, an unsupported encoding
  put(lane, uint64_t{integer_bit} << 63 | fraction);
  put(lane.subspan(8), high);
}

void randomise_x87_words(Random& random, const Hazards& hazards, State& state) {
  state.x87_control = random_x87_control(random, hazards);
  state.x87_status = random.bits() & 0x7f00;
  if (random.one_in(4)) state.x87_status |= random.bits() & state.x87_control & 0x3f;
  const unsigned depth = random.pick({0, 1, 2, 3, 4, 5, 6, 7, 7, 7, 7, 7, 7, 7, 8, 8});
  const unsigned from_top = ones(depth) << state.x87_top();
  state.x87_in_use = random.one_in(32) ? random.bits() : from_top | from_top >> 8;
}

// Most of a state is only there to stay unchanged, so it comes from a stock.
const std::vector<State>& stock() {
  static const std::vector<State> states = [] {
    Random random(0);
    std::vector<State> all(256, State{});
    for (State& state : all) {
      for (auto& ymm : state.ymm) fill_anyhow(random, ymm);
      for (auto& st : state.st) fill_float(random, Bytes(st).first(10));
      for (size_t at = 0; at < kMaxMemory; at += 32) fill_anyhow(random, Bytes(state.memory).subspan(at, 32));
    }
    return all;
  }();
  return states;
}

}  // namespace

uint64_t edge_integer(Random& random, unsigned bits) {
  const uint64_t noise = random.bits();
  const int64_t nearby = random.between(-1, 1);
  uint64_t value = noise;
  switch (random.below(12)) {
    case 0: value = 0; break;
    case 1: value = nearby; break;
    case 2: value = (1ULL << (bits - 1)) + nearby; break;
    case 3: value = (1ULL << random.below(bits)) + nearby; break;
    case 4: value = (1ULL << random.pick({7, 8, 15, 16, 31, 32})) + nearby; break;
    case 5: value = -(1ULL << random.pick({7, 15, 31})) + nearby; break;
    case 6: value = random.below(bits + 3); break;
    case 7: value = random.between(-130, 260); break;
    case 8: value = static_cast<int64_t>(noise) >> random.between(64 - bits, 63); break;
    default: break;
  }
  return value & ones(bits);
}

void fill_integers(Random& random, Bytes bytes, size_t lane_size) {
  for (size_t at = 0; at < bytes.size(); at += lane_size) {
    put(bytes.subspan(at, std::min(lane_size, bytes.size() - at)), edge_integer(random, 8 * lane_size));
  }
}

void fill_floats(Random& random, Bytes bytes, size_t lane_size) {
  for (size_t at = 0; at + lane_size <= bytes.size(); at += lane_size) {
    fill_float(random, bytes.subspan(at, lane_size));
  }
}

void fill_anyhow(Random& random, Bytes bytes) {
  if (random.one_in(2)) return fill_floats(random, bytes, random.pick({4, 8}));
  fill_integers(random, bytes, random.pick({1, 2, 4, 8, 8}));
}

uint64_t random_rflags(Random& random) {
  return (random.bits() & (kArithmeticFlags | abi::kDirectionFlag)) | abi::kAlwaysSetFlags;
}

uint32_t random_mxcsr(Random& random, const Hazards& hazards) {
  uint32_t mxcsr = 0x1f80;
  if (random.one_in(2)) mxcsr |= random.bits() & 0x6000;  // rounding
  if (random.one_in(4)) mxcsr |= random.bits() & 0x8040;  // FTZ and DAZ
  if (random.one_in(8)) mxcsr |= random.bits() & 0x3f;    // sticky flags
  if (hazards.unmasked_sse && random.one_in(8)) mxcsr &= ~(random.bits() & 0x1f80);
  return mxcsr;
}

uint16_t random_x87_control(Random& random, const Hazards& hazards) {
  uint16_t control = 0x7f | random.pick({0x300, 0x300, 0x300, 0x200, 0});
  if (random.one_in(2)) control |= random.bits() & 0xc00;
  if (hazards.unmasked_x87 && random.one_in(8)) control &= ~(random.bits() & 0x3f);
  return control;
}

State random_state(Random& random, const Hazards& hazards) {
  State state = random.pick_from(stock());
  for (uint64_t& value : state.gpr) value = edge_integer(random, 64);
  state.rflags = random_rflags(random);
  state.mxcsr = random_mxcsr(random, hazards);
  randomise_x87_words(random, hazards, state);
  return state;
}

}  // namespace transom::isa
