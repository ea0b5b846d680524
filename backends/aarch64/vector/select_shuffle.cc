// Selection of Shuffle: one permuting instruction if any will do, then a few, and only then a table.
#include <algorithm>

#include "backends/aarch64/vector/permutes.h"
#include "backends/aarch64/vector/select.h"
#include "ir/byte_origin.h"

namespace transom::aarch64 {
namespace {

using ir::kVectorBytes;

// A shuffle that names no source twice and none that it does not use. A source of zeros comes second.
struct Arrangement {
  std::array<Value, 2> sources = {};
  ir::Bytes pattern = {};
  bool second_is_zero = false;

  [[nodiscard]] bool is_identity() const {
    return pattern == ir::lane_pattern(kVectorBytes, [](unsigned) { return 0; });
  }
  [[nodiscard]] bool has_one_source() const { return sources[1] == kNoValue || second_is_zero; }
  [[nodiscard]] bool is_blend() const {
    const auto [low, high] = ir::halves_of(pattern);
    constexpr uint64_t kPlaces = ir::repeat(1, kVectorBytes - 1);
    return (low & kPlaces) == ir::ascending_from(0) && (high & kPlaces) == ir::ascending_from(8);
  }
  // In instructions, with the loads of the constants.
  [[nodiscard]] unsigned cost_with_constants() const { return has_one_source() || is_blend() ? 2 : 4; }
};

using Origins = std::array<ir::ByteOf, kVectorBytes>;

// Nothing, if there are more than two sources.
std::optional<Arrangement> arrange(const Selection& s, const Origins& origins) {
  Arrangement result;
  for (const auto [source, byte] : origins) {
    if (source == result.sources[0] || source == result.sources[1]) continue;
    if (result.sources[1] != kNoValue) return std::nullopt;
    result.sources[result.sources[0] == kNoValue ? 0 : 1] = source;
  }
  const auto is_zero = [&](unsigned side) {
    return ir::vector_constant_of(s, result.sources[side]) == ir::kAllZeros;
  };
  if (result.sources[1] != kNoValue && is_zero(0)) std::swap(result.sources[0], result.sources[1]);
  result.second_is_zero = is_zero(1);
  std::ranges::transform(origins, result.pattern.begin(), [&](ir::ByteOf origin) {
    return origin.byte + (origin.source == result.sources[0] ? 0 : kVectorBytes);
  });
  return result;
}

std::optional<std::array<Step, 2>> two_steps_for(const Arrangement& arrangement) {
  // The zeros would be a third.
  return arrangement.second_is_zero ? std::nullopt : find_two_steps(arrangement.pattern);
}

// In instructions, at most.
unsigned cost_of(const Arrangement& arrangement) {
  if (arrangement.is_identity()) return 0;
  if (find_one_step(arrangement.pattern, arrangement.second_is_zero)) return 1;
  return two_steps_for(arrangement) ? 2 : arrangement.cost_with_constants();
}

// Takes in the ops that move bytes for this one alone, for as long as that saves instructions.
Arrangement absorb_moves(const Selection& s, const ir::Instruction& shuffle) {
  constexpr unsigned kDeepest = 16;
  Origins origins;
  for (unsigned i = 0; i < kVectorBytes; ++i) origins[i] = *ir::origin_of(s, shuffle, i);
  Arrangement now = *arrange(s, origins);
  Arrangement best = now;
  unsigned spared = 0;  // since the best
  for (unsigned depth = 0; depth < kDeepest; ++depth) {
    const Origins before = origins;
    for (const Value source : now.sources) {
      const auto is_moved = [&](ir::ByteOf origin) {
        return origin.source != source || ir::origin_of(s, s[source], origin.byte);
      };
      if (source == kNoValue || !std::ranges::all_of(before, is_moved) ||
          !s.values.can_absorb(source, s[source].op)) {
        continue;
      }
      for (unsigned i = 0; i < kVectorBytes; ++i) {
        if (before[i].source == source) origins[i] = *ir::origin_of(s, s[source], before[i].byte);
      }
      if (s[source].uses == 1) ++spared;
    }
    const auto composed = origins != before ? arrange(s, origins) : std::nullopt;
    if (!composed) break;
    now = *composed;
    if (const unsigned cost = cost_of(now); cost <= 1 || cost < cost_of(best) + spared) {
      best = now;
      spared = 0;
    }
  }
  return best;
}

Reg take_step(Selection& s, const Arrangement& arrangement, const Step& step, Reg previous = kNoReg) {
  const Permute& permute = *step.permute;
  const auto input = [&](unsigned operand) {
    const unsigned which = step.inputs[operand];
    return which == 2 ? previous
                      : s.values.use(arrangement.sources[arrangement.sources[which] == kNoValue ? 0 : which]);
  };
  Inst inst = {
      .opcode = permute.opcode, .size = permute.size, .amount = permute.amount, .imm = permute.source_lane};
  const ir::Instruction& source = s[arrangement.sources[0]];
  if (permute.opcode == Opcode::kVDup && previous == kNoReg && step.inputs[0] == 0 && permute.amount == 0 &&
      s.values.can_absorb(arrangement.sources[0], Op::kVectorFromInteger) && source.size >= permute.size) {
    return define_vector(
        s, {.opcode = Opcode::kVDupGeneral, .size = permute.size, .n = s.values.use(source.args[0])});
  }
  (permute.operands == Permute::kInto ? inst.a : inst.n) = input(0);
  if (permute.operands == Permute::kInto) inst.n = input(1);
  if (permute.operands == Permute::kTwo) inst.m = input(1);
  return define_vector(s, inst);
}

// Replaces the lanes of one source that are wrong, if that is quicker than with constants.
Reg with_insertions(Selection& s, const Arrangement& arrangement) {
  const ir::Bytes& pattern = arrangement.pattern;
  const uint8_t size = ir::moves_lanes(pattern, 4) ? 4 : ir::moves_lanes(pattern, 2) ? 2 : 1;
  const uint8_t count = kVectorBytes / size;
  for (unsigned base = 0; base < 2 && arrangement.sources[base] != kNoValue; ++base) {
    const auto is_wrong = [&](unsigned lane) {
      return pattern[lane * size] != base * kVectorBytes + lane * size;
    };
    unsigned wrong = 0;
    for (unsigned lane = 0; lane < count; ++lane) wrong += is_wrong(lane) ? 1 : 0;
    if (wrong >= arrangement.cost_with_constants()) continue;
    Reg result = s.values.use(arrangement.sources[base]);
    for (uint8_t lane = 0; lane < count; ++lane) {
      if (!is_wrong(lane)) continue;
      const unsigned from = pattern[lane * size] / size;
      result = define_vector(s, {.opcode = Opcode::kVIns,
                                 .size = size,
                                 .amount = lane,
                                 .n = s.values.use(arrangement.sources[from / count]),
                                 .a = result,
                                 .imm = from % count});
    }
    return result;
  }
  return kNoReg;
}

Reg with_constant(Selection& s, const Arrangement& arrangement) {
  const auto constant = [&](auto of_index) {
    ir::Bytes bytes;
    std::ranges::transform(arrangement.pattern, bytes.begin(), of_index);
    return select_vector_constant(s, ir::halves_of(bytes));
  };
  const Reg first = s.values.use(arrangement.sources[0]);
  const bool one_source = arrangement.has_one_source();
  const Reg second = one_source ? kNoReg : s.values.use(arrangement.sources[1]);

  if (arrangement.is_blend()) {
    const Reg mask = constant([](uint8_t index) { return index < kVectorBytes ? 0xff : 0; });
    if (one_source) return define_vector(s, {.opcode = Opcode::kVAnd, .n = first, .m = mask});
    return define_vector(s, {.opcode = Opcode::kVSelect, .n = first, .m = second, .a = mask});
  }
  const Reg indices = constant([](uint8_t index) { return index; });
  const Reg from_first = define_vector(s, {.opcode = Opcode::kVTbl, .n = first, .m = indices});
  if (one_source) return from_first;
  const Reg others = constant([](uint8_t index) { return index ^ kVectorBytes; });
  return define_vector(s, {.opcode = Opcode::kVTbx, .n = second, .m = others, .a = from_first});
}

}  // namespace

Reg select_shuffle(Selection& s, const ir::Instruction& shuffle) {
  const Arrangement arrangement = absorb_moves(s, shuffle);
  if (arrangement.is_identity()) return s.values.use(arrangement.sources[0]);
  if (const auto step = find_one_step(arrangement.pattern, arrangement.second_is_zero)) {
    return take_step(s, arrangement, *step);
  }
  if (const auto steps = two_steps_for(arrangement)) {
    return take_step(s, arrangement, (*steps)[1], take_step(s, arrangement, (*steps)[0]));
  }
  const Reg inserted = with_insertions(s, arrangement);
  return inserted != kNoReg ? inserted : with_constant(s, arrangement);
}

}  // namespace transom::aarch64
