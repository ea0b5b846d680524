// The conversions of loader/abi/mxcsr.h, as translated code makes them.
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
}

void store_mxcsr(vector::Vectors& v) { v.d.write(0, read_mxcsr(v.d)); }

constexpr vector::Row kRows[] = {{BOTH(LDMXCSR), load_mxcsr}, {BOTH(STMXCSR), store_mxcsr}};

}  // namespace

Value read_mxcsr(Dispatcher& d) {
  const Value status = d.emit(Op::kReadFloatStatus, 8);
  Value mxcsr = d.load_state(4, kStored);
  unsigned shift = 0;
  for (const uint32_t flags : {abi::kFpsrInvalid, abi::kFpsrOtherFlags, abi::kFpsrUnderflow}) {
    mxcsr = d.bit_or(4, mxcsr, d.shl(4, d.bit_and(4, status, d.constant(flags)), d.constant(shift++)));
  }
  return mxcsr;
}

void write_mxcsr(Dispatcher& d, Value mxcsr) {
  const auto bit = [&](unsigned number) { return d.extract(mxcsr, number, 1); };
  const Value daz = bit(abi::kMxcsrDazBit);
  Value control = d.shl(4, daz, d.constant(abi::kFpcrFlushBit));
  control = d.insert(control, bit(abi::kMxcsrRoundingShift), abi::kFpcrRoundingShift + 1, 1);
  control = d.insert(control, bit(abi::kMxcsrRoundingShift + 1), abi::kFpcrRoundingShift, 1);
  const Value mode = d.sub(8, d.constant(0), d.bit_xor(4, daz, bit(abi::kMxcsrFtzBit)));
  d.store_state(4, kStored, mxcsr);
  d.emit(Op::kWriteFloatControl, 8, {control, mode});
  d.emit(Op::kWriteFloatStatus, 8, {d.constant(0)});
}

std::span<const vector::Row> vector::mxcsr_rows() { return kRows; }

}  // namespace transom::opdispatcher
