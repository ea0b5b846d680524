// Reading and loading MXCSR, which lives as loader/abi/mxcsr.h says.
#include "daemon/opdispatcher/vector/mxcsr.h"

#include "daemon/opdispatcher/vector/vectors.h"
#include "loader/abi/mxcsr.h"
#include "loader/abi/xsave_area.h"

namespace transom::opdispatcher {
namespace {

constexpr size_t kStored = offsetof(abi::ThreadState, mxcsr);

void load_mxcsr(vector::Vectors& v) {
  const Value mxcsr = v.d.read(0);
  v.d.trap_if(v.d.bit_and(4, mxcsr, v.d.constant(~abi::kMxcsrMask)), abi::Trap::kGeneralProtection);
  write_mxcsr(v.d, mxcsr);
  redo_if_emulated(v.d);
}

void store_mxcsr(vector::Vectors& v) { v.d.write(0, read_mxcsr(v.d)); }

constexpr vector::Row kRows[] = {{BOTH(LDMXCSR), load_mxcsr}, {BOTH(STMXCSR), store_mxcsr}};

}  // namespace

Value read_mxcsr(Dispatcher& d) {
  Value status = d.emit(Op::kReadFloatStatus, 8);
  // There x87 arithmetic may have raised a flag.
  if (d.word_size() == 4) status = d.select(8, d.emit(Op::kMxcsrIsEmulated, 8), d.constant(0), status);
  Value mxcsr = d.load_state(4, kStored);
  unsigned shift = 0;
  for (const uint32_t flags : {abi::kFpsrInvalid, abi::kFpsrOtherFlags}) {
    mxcsr = d.bit_or(4, mxcsr, d.shl(4, d.bit_and(4, status, d.constant(flags)), d.constant(shift++)));
  }
  if (!includes(d.variant().level, abi::FeatureLevel::kV87)) return mxcsr;
  const Value denormal = d.bit_and(4, status, d.constant(abi::kFpsrDenormal));
  return d.bit_or(4, mxcsr, d.shr(4, denormal, d.constant(abi::kFpsrDenormalDistance)));
}

void write_mxcsr(Dispatcher& d, Value mxcsr) {
  // Most loads restore what was saved, unchanged. Most others change only flags.
  const Value changes = d.bit_xor(4, mxcsr, read_mxcsr(d));
  d.when(changes, [&] {
    const Value controls = d.bit_and(4, changes, d.constant(~abi::kMxcsrFlags));
    // An emulated MXCSR has triggers that depend on its flags.
    d.either(
        d.bit_or(4, controls, d.emit(Op::kMxcsrIsEmulated, 8)),
        [&] {
          d.store_state(8, Dispatcher::helper_word(0), mxcsr);
          d.call_helper(abi::Helper::kLoadMxcsr);
        },
        [&] {
          d.store_state(4, kStored, mxcsr);
          d.emit(Op::kWriteFloatStatus, 8, {d.constant(0)});
        });
  });
}

void redo_if_emulated(Dispatcher& d) {
  if (d.is_slow_path()) return;
  const ir::BlockId emulated = d.new_block();
  const ir::BlockId usual = d.new_block();
  d.begin_guest_instruction(d.instruction().next());
  d.branch(d.emit(Op::kMxcsrIsEmulated, 8), emulated, usual);
  d.begin_block(emulated);
  d.end_block(Op::kRedo, d.guest_address(d.instruction().next()), ir::kAllFlags);
  d.begin_block(usual);
}

std::span<const vector::Row> vector::mxcsr_rows() { return kRows; }

}  // namespace transom::opdispatcher
