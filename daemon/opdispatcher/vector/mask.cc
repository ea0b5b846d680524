// Instructions that read masks: tests, sign bits, masked moves and gathers.
#include <algorithm>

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

// Lanes are numbered through both halves.
Value lane_of(Vectors& v, unsigned size, Pair halves, unsigned lane) {
  const unsigned count = kVectorBytes / size;
  return v.emit(kExtractLane, size, {halves[lane / count]}, lane % count);
}

// A lane that is masked off must not fault, so its access goes to scratch memory.
Value masked_address(Vectors& v, Pair mask, unsigned lane, Value address) {
  return v.emit(kSelect, 8,
                {lane_of(v, v.size, mask, lane), address,
                 v.emit(kStateAddress, 8, {v.d.constant(Dispatcher::helper_word(0))})});
}

template <typename AddressOf>
Pair load_lanes(Vectors& v, Pair mask, unsigned count, AddressOf address_of, bool replays = false) {
  Pair loaded = {v.zero(), v.zero()};
  for (unsigned lane = 0; lane < count; ++lane) {
    Value& half = loaded[lane / v.lanes()];
    const Value element = v.d.load(v.size, masked_address(v, mask, lane, address_of(lane)));
    if (replays) v.d.replay_on_fault(element);
    half = v(kInsertLane, {half, element}, lane % v.lanes());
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
    const Pair loaded = load_lanes(v, mask, v.halves() * v.lanes(),
                                   [&](unsigned lane) { return d.offset(address, int64_t{lane} * v.size); });
    v.write(v.each_half([&](unsigned half) { return v(kVAnd, {loaded[half], mask[half]}); }));
  }
  d.jump(done);

  d.begin_block(whole);
  v.write(v.read_halves(v.second()));
  d.jump(done);
  d.begin_join(done);
}

void set_lane(Vectors& v, const Operand& target, unsigned lane, Value value) {
  const ir::Slot slot = lane < v.lanes() ? ir::vector_slot(target.number) : ir::upper_slot(target.number);
  v.d.store_context(slot, v(kInsertLane, {v.d.load_context(slot), value}, lane % v.lanes()));
}

// The row's options are the size of an index.
void gather(Vectors& v) {
  Dispatcher& d = v.d;
  const Operand& memory = d.operand(1);
  const unsigned index_size = v.row.options;
  const unsigned count = v.halves() * kVectorBytes / std::max(v.size, index_size);
  const Pair indices = {v.xmm(memory.index),
                        memory.wide ? d.load_context(ir::upper_slot(memory.index)) : kNoValue};
  const Pair mask = read_mask(v, d.operand(2));
  Operand without_index = memory;
  without_index.index = frontend::kNoRegister;
  const Value base = d.effective_address(without_index);

  const auto address_of = [&](unsigned lane) {
    const Value index = d.sign_extend(lane_of(v, index_size, indices, lane), index_size);
    return d.linear_address(d.add(8, base, d.shl(8, index, d.constant(memory.scale_log2))));
  };

  // A fault must find the lanes below it done, which only its replay takes the time for.
  const Pair before = v.read_halves(v.destination());
  for (unsigned lane = 0; lane < count && !d.may_replay(); ++lane) {
    d.begin_guest_instruction(d.instruction().address);
    const Value element = d.load(v.size, masked_address(v, mask, lane, address_of(lane)));
    set_lane(v, v.destination(), lane,
             v.emit(kSelect, 8, {lane_of(v, v.size, mask, lane), element, lane_of(v, v.size, before, lane)}));
    set_lane(v, d.operand(2), lane, d.constant(0));
  }
  const Pair loaded =
      d.may_replay() ? load_lanes(v, mask, count, address_of, true) : v.read_halves(v.destination());
  v.write(v.each_half([&](unsigned half) {
    const Value merged = v(kVSelect, {mask[half], loaded[half], before[half]});
    return count * v.size < kVectorBytes ? v.keep_low(8, merged) : merged;
  }));
  v.write(d.operand(2), {v.zero(), v.zero()});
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

    {ONLY(VPGATHERDD), gather, 4, kNop, 4},
    {ONLY(VPGATHERDQ), gather, 8, kNop, 4},
    {ONLY(VPGATHERQD), gather, 4, kNop, 8},
    {ONLY(VPGATHERQQ), gather, 8, kNop, 8},
    {ONLY(VGATHERDPS), gather, 4, kNop, 4},
    {ONLY(VGATHERDPD), gather, 8, kNop, 4},
    {ONLY(VGATHERQPS), gather, 4, kNop, 8},
    {ONLY(VGATHERQPD), gather, 8, kNop, 8},
};

}  // namespace

std::span<const Row> mask_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
