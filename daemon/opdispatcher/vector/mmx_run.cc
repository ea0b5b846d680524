#include "daemon/opdispatcher/vector/mmx_run.h"

#include <utility>

#include "daemon/opdispatcher/x87/unit.h"

namespace transom::opdispatcher::vector {
namespace {

size_t offset_of(unsigned number) { return x87::kRegisters + number * sizeof(abi::X87Register); }

// Floating point counts too, since it may be redone from a state that must be whole.
bool ends_run(Op op, bool is_mmx) {
  if (has(op, ir::kEnds) || ir::reads_floats(op)) return true;
  return !is_mmx && has(op, ir::kEffect | ir::kVolatile) && op != Op::kStoreContext && op != Op::kStoreFlags;
}

}  // namespace

void MmxRun::catch_up(bool is_mmx) {
  for (; seen_ < f_.instructions.size(); ++seen_) {
    const Op op = f_.instructions[seen_].op;
    if (ends_run(op, is_mmx)) {
      has_begun_ = false;
      registers_ = {};
    } else if (has(op, ir::kFaults)) {
      for (Register& each : registers_) each.unseen_store = ir::kNoValue;
    }
  }
}

bool MmxRun::begin_instruction() {
  catch_up(false);
  return has_begun_;
}

void MmxRun::end_instruction() {
  catch_up(true);
  has_begun_ = true;
}

Value MmxRun::read(unsigned number) {
  Register& source = registers_[number];
  source.unseen_store = ir::kNoValue;
  return source.value = b_.emit(Op::kLoadStateVector, 8, {}, 0, offset_of(number));
}

Value MmxRun::read_low(unsigned number) {
  return registers_[number].value != ir::kNoValue ? registers_[number].value : read(number);
}

void MmxRun::write(unsigned number, Value value) {
  catch_up(true);
  Register& target = registers_[number];
  if (target.unseen_store != ir::kNoValue) ir::remove(f_[target.unseen_store]);
  target.value = value;
  target.unseen_store = b_.emit(Op::kStoreStateVector, 8, {value}, 0, offset_of(number));
  if (!std::exchange(target.has_exponent, true))
    b_.store_state(2, offset_of(number) + offsetof(abi::X87Register, sign_and_exponent), b_.constant(0xffff));
}

}  // namespace transom::opdispatcher::vector
