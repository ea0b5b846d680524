// Instructions that read masks: tests, sign bits and masked moves.
#include "daemon/opdispatcher/vector/masked_lanes.h"
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

Pair read_mask(Vectors& v, const Operand& source) {
  return v.each_half([&](unsigned half) { return v.sign_mask(v.size, v.read(source, half)); });
}

// An integer that is zero if all halves are.
Value any_bits(Vectors& v, Pair halves) {
  const Value all = halves[1] == kNoValue ? halves[0] : v.emit(kVOr, kVectorBytes, {halves[0], halves[1]});
  return v.emit(kExtractLane, 8, {v.emit(kVMaxPairs, 4, {all, all})});
}

void sign_bits(Vectors& v) {
  v.d.set_gpr(v.destination().number, 8, v.mask_bits(v.size, read_mask(v, v.d.operand(1))));
}

// A row with lanes tests only their signs.
void test(Vectors& v) {
  const Pair a = v.read_halves(v.d.operand(0));
  const Pair b = v.read_halves(v.d.operand(1));
  const auto any = [&](Op op) {
    return any_bits(v, v.each_half([&](unsigned half) {
      const Value bits = v.emit(op, kVectorBytes, {b[half], a[half]});
      return v.size == kVectorBytes ? bits : v.sign_mask(v.size, bits);
    }));
  };
  const Value common = any(kVAnd);
  v.set_flags_if_zero(common, any(kVAndNot));
}

Pair load_lanes(Vectors& v, Pair mask, Value address) {
  Pair loaded = {v.zero(), v.zero()};
  for (unsigned lane = 0; lane < v.halves() * v.lanes(); ++lane) {
    Value& half = loaded[lane / v.lanes()];
    const Value source = masked_address(v, mask, lane, v.d.offset(address, int64_t{lane} * v.size));
    half = v(kInsertLane, {half, v.d.load(v.size, source)}, lane % v.lanes());
  }
  return loaded;
}

void store_lanes(Vectors& v, Pair mask, Value address, Pair source) {
  for (unsigned lane = 0; lane < v.halves() * v.lanes(); ++lane) {
    const Value target = masked_address(v, mask, lane, v.d.offset(address, int64_t{lane} * v.size));
    v.d.store(v.size, target, lane_of(v, v.size, source, lane));
  }
}

void store_masked_bytes(Vectors& v) {
  const Value address = v.d.linear_address(v.d.gpr(abi::kRdi));
  const Pair mask = read_mask(v, v.d.operand(1));
  store_lanes(v, mask, address, v.read_halves(v.d.operand(0)));
}

void masked_move(Vectors& v) {
  Dispatcher& d = v.d;
  const bool stores = v.destination().is_memory();
  const Value address = d.address_of(d.operand(stores ? 0 : 2));
  const Pair mask = read_mask(v, v.first());
  const ir::BlockId whole = d.new_block();
  const ir::BlockId partial = d.new_block();
  const ir::BlockId done = d.new_block();
  d.branch(any_bits(v, v.each_half([&](unsigned half) { return v.complement(mask[half]); })), partial, whole);

  d.begin_block(partial);
  if (stores) {
    store_lanes(v, mask, address, v.read_halves(v.second()));
  } else {
    const Pair loaded = load_lanes(v, mask, address);
    v.write(v.each_half([&](unsigned half) { return v(kVAnd, {loaded[half], mask[half]}); }));
  }
  d.jump(done);

  d.begin_block(whole);
  v.write(v.read_halves(v.second()));
  d.jump(done);
  d.begin_join(done);
}

constexpr Row kRows[] = {
    {BOTH(PMOVMSKB), sign_bits, 1},
    {BOTH(MOVMSKPS), sign_bits, 4},
    {BOTH(MOVMSKPD), sign_bits, 8},
    {BOTH(PTEST), test, kVectorBytes},
    {ONLY(VTESTPS), test, 4},
    {ONLY(VTESTPD), test, 8},

    {ONLY(MASKMOVQ), store_masked_bytes, 1},
    {BOTH(MASKMOVDQU), store_masked_bytes, 1},
    {ONLY(VMASKMOVPS), masked_move, 4},
    {ONLY(VMASKMOVPD), masked_move, 8},
    {ONLY(VPMASKMOVD), masked_move, 4},
    {ONLY(VPMASKMOVQ), masked_move, 8},
};

}  // namespace

std::span<const Row> mask_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
