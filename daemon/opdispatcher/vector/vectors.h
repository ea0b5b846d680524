// What the definition of a vector instruction is written in.
//
// A definition serves all of an instruction's encodings. It computes on 128 bits: a ymm register is two halves,
// and an MMX register is a vector whose high 64 bits are dropped when it is written. They read as zero, except
// on the way to another MMX register or to memory, where they must make no difference.
//
// Arguments come in braced lists, which run in order, so calls may nest.
#pragma once

#include <span>

#include "daemon/opdispatcher/dispatcher.h"
#include "ir/vector.h"

namespace transom::opdispatcher::vector {

using ir::kNoValue;
using ir::kVectorBytes;
using enum ir::Op;

class Vectors;

// A row of a family's table. What size, op and options mean is up to its definition.
struct Row {
  ZydisMnemonic legacy;
  ZydisMnemonic vex;
  void (*define)(Vectors&);
  uint8_t size = 0;
  Op op = Op::kNop;
  uint8_t options = 0;
};

#define BOTH(name) ZYDIS_MNEMONIC_##name, ZYDIS_MNEMONIC_V##name
#define ONLY(name) ZYDIS_MNEMONIC_##name, ZYDIS_MNEMONIC_##name

std::span<const Row> conversion_rows();
std::span<const Row> crypto_rows();
std::span<const Row> float_rows();
std::span<const Row> gather_rows();
std::span<const Row> integer_rows();
std::span<const Row> mask_rows();
std::span<const Row> move_rows();
std::span<const Row> mxcsr_rows();
std::span<const Row> shuffle_rows();
std::span<const Row> string_rows();

using Pair = std::array<Value, 2>;
// Computes one half of a result from the same half of the sources. With one source, both arguments are that.
using Kernel = Value (*)(Vectors&, Value, Value);

class Vectors {
 public:
  Vectors(Dispatcher& dispatcher, const Row& row);

  Dispatcher& d;
  const Row& row;
  const unsigned size;                             // the row's
  ir::VectorAccess aligned_access = ir::kOperand;  // for an operand of 16 bytes that must be aligned

  [[nodiscard]] bool is_mmx() const { return mmx_; }
  [[nodiscard]] unsigned halves() const { return halves_; }
  // Which one a kernel is computing.
  [[nodiscard]] unsigned half() const { return half_; }
  // How many a half has, or an MMX register.
  [[nodiscard]] unsigned lanes() const { return (mmx_ ? 8 : kVectorBytes) / size; }

  [[nodiscard]] const Operand& destination() const { return d.operand(0); }
  // The sources of an instruction that has two. Without VEX the first is the destination.
  [[nodiscard]] const Operand& first() const { return d.operand(d.instruction().vex ? 1 : 0); }
  [[nodiscard]] const Operand& second() const { return d.operand(d.instruction().vex ? 2 : 1); }
  [[nodiscard]] uint8_t immediate() const { return d.operand(d.instruction().operand_count - 1).value; }

  Value xmm(unsigned number) { return d.load_context(ir::vector_slot(number)); }
  // Past the end of a short memory operand are zeros.
  Value read(const Operand& source, unsigned half = 0);
  Pair read_halves(const Operand& source);
  // With VEX, writing an xmm register clears the rest of its ymm register.
  void write(const Operand& target, Pair value);
  void write(Pair value) { write(destination(), value); }
  // The destination takes the low bytes of a value, and the rest from another.
  void write_scalar(Value value, unsigned bytes, Value rest);
  void write_scalar(Value value, unsigned bytes) { write_scalar(value, bytes, read(first())); }
  // Zero and carry say whether an integer is zero. All other flags are cleared.
  void set_flags_if_zero(Value for_zero, Value for_carry);

  void apply(Kernel kernel, Pair a, Pair b);
  template <typename Compute>
  Pair each_half(Compute compute) {
    Pair result = {};
    for (half_ = 0; half_ < halves_; ++half_) result[half_] = compute(half_);
    half_ = 0;
    return result;
  }

  Value emit(Op op, unsigned lane_size, std::array<Value, 3> args, unsigned aux = 0, uint64_t imm = 0) {
    may_raise_ |= ir::is_float(op) && (aux & ir::kUnchecked) == 0;
    return d.emit(op, lane_size, args, aux, imm);
  }
  // Raises any unmasked exception of the float ops so far. It comes before the result is written, as it does in
  // write().
  void conclude();
  // What any instruction with an MMX register does to the x87 unit first, and then unless it faults on memory.
  void begin_mmx();
  void enter_mmx();
  // An op on lanes of the row's size.
  Value operator()(Op op, std::array<Value, 3> args, unsigned aux = 0) { return emit(op, size, args, aux); }

  Value constant(ir::Halves halves);
  Value splat(unsigned lane_size, uint64_t lane);
  Value zero() { return constant(ir::kAllZeros); }
  Value ones() { return constant(ir::kAllOnes); }
  Value complement(Value value) { return emit(kVXor, kVectorBytes, {value, ones()}); }
  // All ones in the lanes whose top bit is set.
  Value sign_mask(unsigned lane_size, Value value) {
    return emit(kVSar, lane_size, {value}, 8 * lane_size - 1);
  }
  // A bit for each lane of a mask of one or two halves, as an integer.
  Value mask_bits(unsigned lane_size, Pair mask);

  // The second source may be absent.
  Value shuffle(Pair sources, const ir::Bytes& pattern);
  template <typename Pick>
  Value shuffle(unsigned lane_size, Pair sources, Pick pick) {
    return shuffle(sources, ir::lane_pattern(lane_size, pick));
  }
  Value broadcast(unsigned lane_size, Value value, unsigned lane = 0);
  // The even lanes of both sources, or the odd ones.
  Value unzip(unsigned lane_size, Pair sources, unsigned odd);
  // The lanes of their low halves in turn, or of their high ones.
  Value zip(unsigned lane_size, Pair sources, unsigned upper = 0);
  // Sixteen bytes of the two sources side by side.
  Value window(Pair sources, unsigned first_byte);
  // Lanes whose bit is set come from the second source.
  Value blend(unsigned lane_size, Pair sources, unsigned choice);
  Value keep_low(unsigned bytes, Value value) { return blend(bytes, {value, zero()}, ~1U); }

 private:
  [[nodiscard]] bool needs_alignment(const Operand& memory) const;
  [[nodiscard]] ir::VectorAccess access_to(const Operand& memory) const;
  Value address_of_half(const Operand& memory, unsigned half);

  Value probe_ = kNoValue;       // the Aligned of the memory operand
  Value x87_status_ = kNoValue;  // if the unit has yet to be taken over
  bool may_raise_ = false;
  bool mmx_ = false;
  unsigned halves_ = 1;
  unsigned half_ = 0;
};

// The forms that most definitions take.
void unary_form(Vectors& v, Kernel kernel);
void binary_form(Vectors& v, Kernel kernel);
// The kernel packs what it makes of each source into half of its result.
void packing_form(Vectors& v, Kernel kernel);
void scalar_form(Vectors& v, Kernel kernel);

template <Kernel kKernel>
void unary(Vectors& v) {
  unary_form(v, kKernel);
}
template <Kernel kKernel>
void binary(Vectors& v) {
  binary_form(v, kKernel);
}
template <Kernel kKernel>
void packing(Vectors& v) {
  packing_form(v, kKernel);
}
template <Kernel kKernel>
void scalar(Vectors& v) {
  scalar_form(v, kKernel);
}

// The kernels that are just the row's op.
inline Value op_of_one(Vectors& v, Value /*a*/, Value b) { return v(v.row.op, {b}, v.row.options); }
inline Value op_of_two(Vectors& v, Value a, Value b) { return v(v.row.op, {a, b}, v.row.options); }
// The row's op, of each even lane and the odd one above it.
Value op_of_neighbours(Vectors& v, Value a, Value b);

}  // namespace transom::opdispatcher::vector
