// Gathers. A row's options are the size of an index.
#include <algorithm>

#include "daemon/opdispatcher/two_ways.h"
#include "daemon/opdispatcher/vector/masked_lanes.h"
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

class Gather {
 public:
  explicit Gather(Vectors& v)
      : v_(v),
        d_(v.d),
        memory_(d_.operand(1)),
        index_size_(v.row.options),
        count_(v.halves() * kVectorBytes / std::max(v.size, index_size_)),
        indices_{v.xmm(memory_.index),
                 memory_.wide ? d_.load_context(ir::upper_slot(memory_.index)) : kNoValue},
        signs_(v.read_halves(d_.operand(2))) {
    Operand without_index = memory_;
    without_index.index = frontend::kNoRegister;
    base_ = d_.effective_address(without_index);
  }

  void emit() {
    if (!d_.may_replay()) return lane_by_lane();
    // Compilers nearly always give a full mask.
    finish_either_way(
        d_, has_masked_lane(), [&] { under_mask(); },
        [&] {
          const auto by_lanes = [&] { finish(load_lanes([&](unsigned lane) { return address_of(lane); })); };
          suits_sve() ? with_sve2_or_without(d_, [&] { finish(load_at_once()); }, by_lanes) : by_lanes();
        });
  }

 private:
  [[nodiscard]] unsigned result_bytes() const { return count_ * v_.size; }

  Pair mask() {
    return v_.each_half([&](unsigned half) { return v_.sign_mask(v_.size, signs_[half]); });
  }

  Value has_masked_lane() {
    Value all = result_bytes() > kVectorBytes ? v_(kVAnd, {signs_[0], signs_[1]}) : signs_[0];
    if (result_bytes() < kVectorBytes) all = v_.broadcast(8, all);
    if (v_.size == 8) all = v_.sign_mask(8, all);
    const Value least = v_.emit(kExtractLane, 4, {v_.emit(kVMinAcross, 4, {all})});
    return d_.bit_xor(8, d_.extract(least, 31, 1), d_.constant(1));
  }

  Value address_of(unsigned lane) {
    const Value index = d_.sign_extend(lane_of(v_, index_size_, indices_, lane), index_size_);
    return d_.linear_address(d_.add(8, base_, d_.shl(8, index, d_.constant(memory_.scale_log2))));
  }

  // A fault must find the lanes below it done, which only its replay takes the time for.
  template <typename AddressOf>
  Pair load_lanes(AddressOf address_of_lane) {
    Pair loaded = {v_.zero(), v_.zero()};
    for (unsigned lane = 0; lane < count_; ++lane) {
      Value& half = loaded[lane / v_.lanes()];
      const unsigned place = lane % v_.lanes();
      const Value element = d_.load(v_.size, address_of_lane(lane));
      d_.replay_on_fault(element);
      half = place == 0 ? v_(kVectorFromInteger, {element}) : v_(kInsertLane, {half, element}, place);
    }
    return loaded;
  }

  [[nodiscard]] bool suits_sve() const {
    const frontend::Instruction& instruction = d_.instruction();
    return d_.variant().ordering == abi::Ordering::kSolo && instruction.address_size == 8 &&
           instruction.segment == frontend::SegmentBase::kNone && index_size_ <= v_.size &&
           (memory_.scale_log2 == 0 || 1U << memory_.scale_log2 == v_.size);
  }

  Pair load_at_once() {
    return v_.each_half([&](unsigned half) {
      const Value indices =
          index_size_ == v_.size ? indices_[half] : v_.emit(kVWidenSigned, 4, {indices_[0]}, half * ir::kUpper);
      const Value loaded = v_.emit(kLoadLanes, v_.size, {base_, indices}, 0, memory_.scale_log2 != 0 ? 1 : 0);
      d_.replay_on_fault(loaded);
      return loaded;
    });
  }

  void under_mask() {
    const Pair chosen = mask();
    const Pair before = v_.read_halves(v_.destination());
    const Pair loaded =
        load_lanes([&](unsigned lane) { return masked_address(v_, chosen, lane, address_of(lane)); });
    finish(
        v_.each_half([&](unsigned half) { return v_(kVSelect, {chosen[half], loaded[half], before[half]}); }));
  }

  void set_lane(const Operand& target, unsigned lane, Value value) {
    const ir::Slot slot = lane < v_.lanes() ? ir::vector_slot(target.number) : ir::upper_slot(target.number);
    d_.store_context(slot, v_(kInsertLane, {d_.load_context(slot), value}, lane % v_.lanes()));
  }

  void lane_by_lane() {
    const Pair chosen = mask();
    const Pair before = v_.read_halves(v_.destination());
    for (unsigned lane = 0; lane < count_; ++lane) {
      d_.begin_guest_instruction(d_.instruction().address);
      const Value element = d_.load(v_.size, masked_address(v_, chosen, lane, address_of(lane)));
      set_lane(v_.destination(), lane,
               v_.emit(kSelect, 8,
                       {lane_of(v_, v_.size, chosen, lane), element, lane_of(v_, v_.size, before, lane)}));
      set_lane(d_.operand(2), lane, d_.constant(0));
    }
    finish(v_.read_halves(v_.destination()));
  }

  void finish(Pair result) {
    if (result_bytes() < kVectorBytes) result[0] = v_.keep_low(8, result[0]);
    v_.write(result);
    v_.write(d_.operand(2), {v_.zero(), v_.zero()});
  }

  Vectors& v_;
  Dispatcher& d_;
  const Operand& memory_;
  unsigned index_size_;
  unsigned count_;
  Pair indices_;
  Pair signs_;  // of the mask
  Value base_;
};

void gather(Vectors& v) { Gather(v).emit(); }

constexpr Row kRows[] = {
    {ONLY(VPGATHERDD), gather, 4, kNop, 4}, {ONLY(VPGATHERDQ), gather, 8, kNop, 4},
    {ONLY(VPGATHERQD), gather, 4, kNop, 8}, {ONLY(VPGATHERQQ), gather, 8, kNop, 8},
    {ONLY(VGATHERDPS), gather, 4, kNop, 4}, {ONLY(VGATHERDPD), gather, 8, kNop, 4},
    {ONLY(VGATHERQPS), gather, 4, kNop, 8}, {ONLY(VGATHERQPD), gather, 8, kNop, 8},
};

}  // namespace

std::span<const Row> gather_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
