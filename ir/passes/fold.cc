#include <algorithm>
#include <bit>
#include <optional>

#include "ir/passes/passes.h"
#include "ir/trees.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

using Bindings = std::array<Value, kSlots>;

std::optional<uint64_t> evaluate(const Instruction& instruction, uint64_t a, uint64_t b) {
  const unsigned bits = 8 * instruction.size;
  const unsigned count = b & (bits - 1);
  switch (instruction.op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShl: return a << count;
    case Op::kShr: return (a & low_bits(bits)) >> count;
    case Op::kSar: return sign_extend(a, bits) >> count;
    case Op::kExtract: return (a >> instruction.aux) & low_bits(instruction.imm);
    case Op::kExtractSigned: return sign_extend(a >> instruction.aux, instruction.imm);
    case Op::kInsert: {
      const uint64_t field = low_bits(instruction.imm) << instruction.aux;
      return (a & ~field) | ((b << instruction.aux) & field);
    }
    default: return std::nullopt;
  }
}

// Leaves out the common ops that have no case below.
constexpr OpSet kMayFold([](Op op) {
  return !has(op, kEnds) && !(is_float(op) && op != Op::kFloatToInteger) && op != Op::kStoreFlags &&
         op != Op::kStoreState && op != Op::kLoadVector && op != Op::kStoreVector && op != Op::kVectorConstant;
});

class Folder {
 public:
  explicit Folder(Function& function) : f_(function) {}

  void visit(BlockId id, Bindings& bound) {
    bound_ = &bound;
    const Block& block = f_.blocks[id];
    for (Value phi = block.last_phi; phi != kNoValue; phi = Value(f_[phi].imm)) bound[f_[phi].aux] = phi;
    // By index, since a new constant may move the instructions.
    for (auto value = Value(block.begin); value < block.end; value = Value(value + 1)) {
      Instruction& instruction = f_[value];
      if (has(instruction.op, kPlaceholder | kLiteral | kReadsSlot)) continue;
      resolve_arguments(f_, instruction);
      if (instruction.op == Op::kStoreContext) {
        fold_store(instruction);
      } else if (kMayFold.contains(instruction.op)) {
        fold(value);
      }
    }
  }

 private:
  [[nodiscard]] bool is_constant(Value value) const { return f_[value].op == Op::kConstant; }
  [[nodiscard]] bool is_zero(Value value) const { return is_constant(value) && f_[value].imm == 0; }
  // Using such a value keeps nothing alive that would not be anyway.
  [[nodiscard]] bool is_in_a_register(Value value) const {
    const auto end = bound_->begin() + vector_slot(0);
    return is_constant(value) || std::find(bound_->begin(), end, value) != end;
  }

  [[nodiscard]] bool is_same(Value a, Value b) const {
    if (a == b) return true;
    if (f_[a].op != f_[b].op) return false;
    if (f_[a].op == Op::kVectorConstant)
      return is_same(f_[a].args[0], f_[b].args[0]) && is_same(f_[a].args[1], f_[b].args[1]);
    return (f_[a].op == Op::kConstant || f_[a].op == Op::kAddress) && f_[a].imm == f_[b].imm;
  }

  // A simpler value with the same low bits.
  [[nodiscard]] Value only_low(Value value, unsigned bits) const {
    for (;;) {
      const Instruction& def = f_[value];
      const bool covers = def.aux == 0 && def.imm >= bits;
      if (def.op == Op::kInsert && covers) {
        value = def.args[1];
      } else if (((def.op == Op::kExtract || def.op == Op::kExtractSigned) && covers && bits <= 8U * def.size &&
                  (bits >= 32 || def.width > bits) && is_in_a_register(def.args[0]))) {
        value = def.args[0];
      } else {
        return value;
      }
    }
  }

  void demand_low(Instruction& instruction, unsigned first, unsigned last, unsigned bits) const {
    for (unsigned i = first; i <= last && bits < 64; ++i)
      instruction.args[i] = only_low(instruction.args[i], bits);
  }

  void become_constant(Value value, uint64_t number) {
    f_[value].op = Op::kConstant;
    f_[value].args = {};
    f_[value].imm = number;
    f_[value].width = std::bit_width(number);
  }

  void become(Value value, Op op, unsigned size, std::array<Value, 3> args, unsigned aux = 0,
              uint64_t imm = 0) {
    Instruction& instruction = f_[value];
    instruction.op = op;
    instruction.size = size;
    instruction.args = args;
    instruction.aux = aux;
    instruction.imm = imm;
    fold(value);
  }

  // The result is `source`, cut to the instruction's size.
  void become_copy(Value value, Value source) {
    if (f_[value].size == 8) return replace(f_[value], source);
    become(value, Op::kExtract, 8, {source}, 0, 32);
  }

  void fold_store(Instruction& store) {
    Value& bound = (*bound_)[store.aux];
    if (bound != kNoValue && is_same(bound, store.args[0])) return remove(store);
    bound = store.args[0];
  }

  void fold(Value value) {
    Instruction& instruction = f_[value];
    const unsigned bits = 8 * instruction.size;
    switch (instruction.op) {
      case Op::kCallHelper: return std::fill(bound_->begin() + kFirstStateSlot, bound_->end(), kNoValue);
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul:
      case Op::kAnd:
      case Op::kOr:
      case Op::kXor:
      case Op::kShl:
      case Op::kShr:
      case Op::kSar:
      case Op::kRor: return fold_binary(value);
      case Op::kExtract:
      case Op::kExtractSigned: return fold_extract(value);
      case Op::kInsert: return fold_insert(value);
      case Op::kTest: return fold_test(value);
      case Op::kSelect:
        if (is_constant(instruction.args[0]))
          return become_copy(value, instruction.args[is_zero(instruction.args[0]) ? 2 : 1]);
        demand_low(instruction, 1, 2, bits);
        instruction.width =
            std::min<unsigned>(bits, std::max(f_[instruction.args[1]].width, f_[instruction.args[2]].width));
        return;
      case Op::kAddFlags:
      case Op::kSubFlags: return demand_low(instruction, 0, 1, bits);
      case Op::kLogicFlags:
        // Where the guest keeps the result, testing that very value can share its instruction.
        if (f_[instruction.args[0]].op == Op::kInsert || !is_in_a_register(instruction.args[0]))
          demand_low(instruction, 0, 0, bits);
        return;
      case Op::kStore: return demand_low(instruction, 1, 1, bits);
      case Op::kTrapIf:
        if (is_zero(instruction.args[0])) remove(instruction);
        return;
      case Op::kDiv: instruction.width = std::min<unsigned>(bits, f_[instruction.args[0]].width); return;
      case Op::kLeadingZeros:
      case Op::kCountOnes: instruction.width = 7; return;
      case Op::kLoadSigned: instruction.width = 8 * instruction.imm; return;
      case Op::kCrc32c: instruction.width = 32; return;
      case Op::kLoad:
      case Op::kLoadState:
      case Op::kAtomic:
      case Op::kCompareSwap:
      case Op::kAddCarry:
      case Op::kSubBorrow:
      case Op::kDivSigned:
      case Op::kFunnel:
      case Op::kReverseBits:
      case Op::kReverseBytes: instruction.width = bits; return;
      default:
        if (is_vector_op(instruction.op)) fold_vector(f_, value);
    }
  }

  bool fold_constant_arguments(Value value) {
    const Instruction& instruction = f_[value];
    const auto [a, b, unused] = instruction.args;
    if (!is_constant(a) || (b != kNoValue && !is_constant(b))) return false;
    const auto result = evaluate(instruction, f_[a].imm, f_[b].imm);
    if (result) become_constant(value, *result & low_bits(8 * instruction.size));
    return result.has_value();
  }

  void fold_binary(Value value) {
    Instruction& instruction = f_[value];
    const unsigned bits = 8 * instruction.size;
    const bool shifts = has(instruction.op, kShift);
    demand_low(instruction, 0, 1, bits);
    if (shifts) demand_low(instruction, 1, 1, 6);
    if (fold_constant_arguments(value)) return;
    if (has(instruction.op, kCommutative) && is_constant(instruction.args[0])) {
      std::swap(instruction.args[0], instruction.args[1]);
    }
    const auto [a, b, unused] = instruction.args;
    const unsigned width_a = std::min<unsigned>(bits, f_[a].width);
    const unsigned width_b = std::min<unsigned>(bits, f_[b].width);
    unsigned width = bits;
    switch (instruction.op) {
      case Op::kAdd: width = std::max(width_a, width_b) + 1; break;
      case Op::kMul: width = width_a + width_b; break;
      case Op::kAnd: width = std::min(width_a, width_b); break;
      case Op::kOr:
      case Op::kXor: width = std::max(width_a, width_b); break;
      case Op::kShr: width = width_a; break;
      default: break;
    }
    instruction.width = std::min(width, bits);
    if (is_constant(b)) return fold_immediate(value, f_[b].imm & (shifts ? bits - 1 : low_bits(bits)), width_a);
    if (a != b) return;
    if (instruction.op == Op::kAnd || instruction.op == Op::kOr) return become_copy(value, a);
    if (instruction.op == Op::kXor || instruction.op == Op::kSub) return become_constant(value, 0);
  }

  void fold_immediate(Value value, uint64_t number, unsigned width_a) {
    Instruction& instruction = f_[value];
    const Op op = instruction.op;
    const unsigned size = instruction.size;
    const Value a = instruction.args[0];
    if (number == 0)
      return op == Op::kAnd || op == Op::kMul ? become_constant(value, 0) : become_copy(value, a);
    if (op == Op::kAnd && (low_bits(width_a) & ~number) == 0) return become_copy(value, a);
    if (op == Op::kAnd) return demand_low(instruction, 0, 0, std::bit_width(number));
    if (op == Op::kSub) return become(value, Op::kAdd, size, {a, f_.add_constant(-number)});
    if (op == Op::kShl) instruction.width = std::min<unsigned>(8 * size, width_a + number);
    if (op == Op::kShr && number >= width_a) return become_constant(value, 0);
    if (op == Op::kShr) instruction.width = width_a - number;
    if (op == Op::kMul && std::has_single_bit(number)) {
      return become(value, Op::kShl, size, {a, f_.add_constant(std::countr_zero(number))});
    }
  }

  void fold_extract(Value value) {
    Instruction& instruction = f_[value];
    const unsigned top = instruction.aux + instruction.imm;
    demand_low(instruction, 0, 0, top);
    if (fold_constant_arguments(value)) return;
    const Value source = instruction.args[0];
    const unsigned width = f_[source].width;
    if (instruction.op == Op::kExtractSigned) {
      if (width < top) return become(value, Op::kExtract, 8, {source}, instruction.aux, instruction.imm);
      instruction.width = 8 * instruction.size;
      return;
    }
    if (width <= instruction.aux) return become_constant(value, 0);
    if (width <= top && instruction.aux == 0) return replace(instruction, source);
    instruction.width = std::min(top, width) - instruction.aux;
  }

  void fold_insert(Value value) {
    Instruction& instruction = f_[value];
    const unsigned first = instruction.aux;
    const unsigned bits = instruction.imm;
    demand_low(instruction, 1, 1, bits);
    if (fold_constant_arguments(value)) return;
    const auto [into, field, unused] = instruction.args;
    if (first == 0 && f_[into].width <= bits) return become(value, Op::kExtract, 8, {field}, 0, bits);
    if (first + bits == 64 && is_zero(field)) return become(value, Op::kExtract, 8, {into}, 0, first);
    // cdq and then a division: the sign of the low half, above that half.
    const Instruction& high = f_[field];
    if (first == 32 && bits == 32 && high.op == Op::kSar && high.size == 4 && is_constant(high.args[1]) &&
        f_[high.args[1]].imm == 31 && only_low(high.args[0], 32) == only_low(into, 32)) {
      return become(value, Op::kExtractSigned, 8, {into}, 0, 32);
    }
    instruction.width = std::max<unsigned>(f_[into].width, first + bits);
  }

  void fold_test(Value value) {
    Instruction& instruction = f_[value];
    const auto condition = Condition(instruction.aux);
    const FlagMask mask = flags_read_by(condition);
    instruction.width = 1;
    instruction.args[0] = flags_source(f_, instruction.args[0], mask);
    const Instruction& flags = f_[instruction.args[0]];
    const bool always_clear = flags.op == Op::kUndefinedFlags ||
                              (flags.op == Op::kLogicFlags && (mask & ~(kCarry | kOverflow | kAdjust)) == 0) ||
                              (flags.op == Op::kCompareFloat && (mask & ~(kSign | kOverflow | kAdjust)) == 0);
    if (always_clear) return become_constant(value, is_negated(condition) ? 1 : 0);
    if (flags.op == Op::kBitFlags && std::has_single_bit(mask)) {
      const Value bit = flags.args[0];
      return become(value, Op::kXor, 8, {bit, f_.add_constant(is_negated(condition) ? 1 : 0)});
    }
  }

  Function& f_;
  Bindings* bound_ = nullptr;
};

}  // namespace

void fold_constants(Function& function) {
  Folder folder(function);
  walk_trees<Bindings>(function, [&](BlockId id, Bindings& bound) { folder.visit(id, bound); });
}

}  // namespace transom::ir
