#include "daemon/opdispatcher/x87/run.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <utility>

#include "daemon/opdispatcher/x87/host_arithmetic.h"
#include "daemon/opdispatcher/x87/unit.h"

namespace transom::opdispatcher::x87 {
namespace {

using frontend::Instruction;
using enum ir::Op;

// A run that gives up is done again from its start.
constexpr size_t kLongestRun = 24;

enum class Step : uint8_t {
  kNone,
  kArithmetic,
  kSquareRoot,  // which only the host's arithmetic has, and so is a run by itself
  kCompare,     // into the flags
  kCompareIntoStatus,
  kPush,  // its operand
  kPushConstant,
  kCopy,   // the top of the stack to another register
  kStore,  // or to memory, which ends the run
  kExchange,
  kSign,
};

struct Form {
  Step step = Step::kNone;
  uint8_t pops = 0;
  bool is_integer = false;
  bool into_operand = false;  // an arithmetic result
  bool truncates = false;
};

// clang-format off
Form memory_form_of(abi::X87Opcode opcode) {
  using enum abi::X87MemoryForm;
  switch (opcode.memory_form()) {
    case kFadd32: case kFmul32: case kFsub32: case kFsubr32: case kFdiv32: case kFdivr32:
    case kFadd64: case kFmul64: case kFsub64: case kFsubr64: case kFdiv64: case kFdivr64:
      return {Step::kArithmetic};
    case kFiadd16: case kFimul16: case kFisub16: case kFisubr16: case kFidiv16: case kFidivr16:
    case kFiadd32: case kFimul32: case kFisub32: case kFisubr32: case kFidiv32: case kFidivr32:
      return {.step = Step::kArithmetic, .is_integer = true};
    case kFcom32: case kFcom64: return {Step::kCompareIntoStatus};
    case kFcomp32: case kFcomp64: return {.step = Step::kCompareIntoStatus, .pops = 1};
    case kFist16: case kFist32: return {.step = Step::kStore, .is_integer = true};
    case kFistp16: case kFistp32: case kFistp64: return {.step = Step::kStore, .pops = 1, .is_integer = true};
    case kFisttp16: case kFisttp32: case kFisttp64:
      return {.step = Step::kStore, .pops = 1, .is_integer = true, .truncates = true};
    case kFld32: case kFld64: case kFld80: return {Step::kPush};
    case kFild16: case kFild32: case kFild64: return {.step = Step::kPush, .is_integer = true};
    case kFst32: case kFst64: return {Step::kStore};
    case kFstp32: case kFstp64: case kFstp80: return {.step = Step::kStore, .pops = 1};
    default: return {};
  }
}

Form register_form_of(abi::X87Opcode opcode) {
  using enum abi::X87RegisterForm;
  using enum abi::X87ImplicitForm;
  const abi::X87ImplicitForm implicit = opcode.implicit_form();
  switch (opcode.register_form()) {
    case kFadd: case kFmul: case kFsub: case kFsubr: case kFdiv: case kFdivr: return {Step::kArithmetic};
    case kFaddTo: case kFmulTo: case kFsubTo: case kFsubrTo: case kFdivTo: case kFdivrTo:
      return {.step = Step::kArithmetic, .into_operand = true};
    case kFaddp: case kFmulp: case kFsubp: case kFsubrp: case kFdivp: case kFdivrp:
      return {.step = Step::kArithmetic, .pops = 1, .into_operand = true};
    case kFld: return {Step::kPush};
    case kFxch: return {Step::kExchange};
    case kSignOrTest: return {implicit == kFchs || implicit == kFabs ? Step::kSign : Step::kNone};
    case kLoadConstant: return {implicit == kFld1 || implicit == kFldz ? Step::kPushConstant : Step::kNone};
    case kFcomi: case kFucomi: return {Step::kCompare};
    case kFcomip: case kFucomip: return {.step = Step::kCompare, .pops = 1};
    case kFcom: case kFucom: return {Step::kCompareIntoStatus};
    case kFcomp: case kFucomp: return {.step = Step::kCompareIntoStatus, .pops = 1};
    case kFcompp: case kFucompp: return {.step = Step::kCompareIntoStatus, .pops = 2};
    case kFst: return {Step::kCopy};
    case kFstp: return {.step = Step::kCopy, .pops = 1};
    default: return {};
  }
}
// clang-format on

// 64-bit programs seldom lower the precision, so their runs are spared the code for it.
bool may_use_host(const Instruction& instruction) { return instruction.mode != abi::Mode::k64; }

Form form_of(const Instruction& instruction) {
  if (!is_escape(instruction)) return {};
  if (instruction.mnemonic == ZYDIS_MNEMONIC_FSQRT)
    return {may_use_host(instruction) ? Step::kSquareRoot : Step::kNone};
  const abi::X87Opcode opcode = opcode_of(instruction);
  return memory_operand_of(instruction) != nullptr ? memory_form_of(opcode) : register_form_of(opcode);
}

// By their places in the control word.
enum class Precision : uint16_t { kSingle = 0, kDouble = 0x200, kExtended = 0x300 };
constexpr uint64_t kPrecisionControl = 0x300;
constexpr uint64_t kRoundingControl = 0xc00;  // nearest, down, up, towards zero

// Registers are numbered from the top of the stack at the start of the run. Until it commits, the unit is as
// it was then.
class Run {
 public:
  Run(Dispatcher& d, const Instruction& first, ir::BlockId fallback, Value summary, Precision precision)
      : d_(d),
        start_(first.address),
        e_(d, fallback),
        first_top_(d.extract(summary, 16 + abi::kX87TopShift, 3)),
        rounding_(Term(summary) & kRoundingControl) {
    if (precision != Precision::kExtended) host_.emplace(d, e_, precision == Precision::kSingle);
  }

  void add(const Instruction& instruction) {
    d_.begin(instruction);
    d_.begin_guest_instruction(start_);
    const Form form = form_of(instruction);
    if (form.step == Step::kStore) return store(form);
    const abi::X87Opcode opcode = opcode_of(instruction);
    if (form.step != Step::kCompare) note_rounding(0);
    switch (form.step) {
      case Step::kArithmetic: arithmetic(form, opcode); break;
      case Step::kSquareRoot:
        set(0, host_.value().square_root(get(0)));
        rounded_up_ = host_->rounded_up();
        break;
      case Step::kCompare: relation_ = compare(form, opcode); break;
      case Step::kCompareIntoStatus: status_relation_ = compare(form, opcode); break;
      case Step::kPush: push(memory() != nullptr ? load(form) : get(opcode.index())); break;
      case Step::kPushConstant:
        push(opcode.implicit_form() == abi::X87ImplicitForm::kFld1 ? Number{uint64_t{1} << 63, 0x3fff, true}
                                                                   : Number{0, 0, true});
        break;
      case Step::kCopy: set(opcode.index(), Number(get(0))); break;
      case Step::kExchange: {
        const std::array both = {get(0), get(opcode.index())};
        set(0, both[1]);
        set(opcode.index(), both[0]);
        break;
      }
      default:
        set(0, opcode.implicit_form() == abi::X87ImplicitForm::kFchs ? QuickArithmetic::negated(get(0))
                                                                     : QuickArithmetic::absolute(get(0)));
    }
    complete(form);
  }

  void finish() {
    if (summary_ == ir::kNoValue) check_tags();
    commit();
  }

 private:
  [[nodiscard]] const Operand* memory() const { return memory_operand_of(d_.instruction()); }
  [[nodiscard]] unsigned number_of(unsigned index) const { return (top_ + index) % 8; }

  Value address_of_register(unsigned number) {
    Value& address = addresses_[number];
    if (address == ir::kNoValue) {
      const Term physical = (first_top_ + number) & 7;
      address = d_.emit(kStateAddress, 8, {(physical << std::countr_zero(sizeof(abi::X87Register))).emit(d_)});
    }
    return address;
  }

  // Notes what the run needs a register's tag to be.
  void expect(unsigned number, bool in_use) {
    const unsigned bit = 1U << number;
    if ((known_ & bit) == 0) {
      expected_ |= bit;
      expected_in_use_ |= in_use ? bit : 0;
      tag(number, in_use);
    }
    is_stack_fault_ |= ((in_use_ & bit) != 0) != in_use;
  }

  void tag(unsigned number, bool in_use) {
    known_ |= 1U << number;
    in_use_ = (in_use_ & ~(1U << number)) | unsigned{in_use} << number;
  }

  Number& get(unsigned index) {
    const unsigned number = number_of(index);
    expect(number, true);
    std::optional<Number>& value = values_[number];
    if (!value) {
      const Value address = address_of_register(number);
      // Two words can be loaded as one pair.
      value = {d_.emit(kLoadState, 8, {address}, 0, kRegisters),
               d_.emit(kLoadState, 8, {address}, 0, kRegisters + 8)};
    }
    return *value;
  }

  Number ordinary(unsigned index) {
    Number& value = get(index);
    e_.require_ordinary(value);
    return value;
  }

  void set(unsigned index, const Number& value) {
    values_[number_of(index)] = value;
    changed_ |= 1U << number_of(index);
    tag(number_of(index), true);
  }

  void push(Number value) {
    top_ = number_of(7);
    expect(top_, false);
    set(0, value);
  }

  Number load(Form form) {
    const Operand& source = *memory();
    const Value address = d_.address_of(source);
    const auto replayed = [&](Value load) { return d_.replay_on_fault(load), load; };
    if (source.size == 10) return {replayed(d_.load(8, address)), replayed(d_.load(2, d_.offset(address, 8)))};
    if (form.is_integer) {
      const Value integer = replayed(d_.read_signed(source));
      return host_ ? host_->from_integer(integer, source.size) : QuickArithmetic::from_integer(integer);
    }
    const Value bits = replayed(d_.load(source.size, address));
    return host_ ? host_->from_float(bits, source.size) : e_.from_float(bits, source.size);
  }

  void note_rounding(const Term& has_grown) {
    rounded_up_ = [has_grown] { return has_grown; };
  }

  Term compare(Form form, abi::X87Opcode opcode) {
    const std::array both = {get(0), memory() != nullptr ? load(form) : get(opcode.index())};
    if (both[0].host && both[1].host) return HostArithmetic::compare(both[0], both[1]);
    for (const Number& number : both) e_.require_comparable(number);
    return QuickArithmetic::compare(both[0], both[1]);
  }

  Number apply(abi::X87Operation operation, Number top, Number other) {
    using Operation = abi::X87Operation;
    switch (operation) {
      case Operation::kAdd: return e_.add(top, other);
      case Operation::kMultiply: return e_.multiply(top, other);
      case Operation::kSubtract: return e_.add(top, QuickArithmetic::negated(other));
      case Operation::kSubtractReversed: return e_.add(other, QuickArithmetic::negated(top));
      case Operation::kDivide: return e_.divide(top, other);
      default: return e_.divide(other, top);
    }
  }

  void arithmetic(Form form, abi::X87Opcode opcode) {
    Number loaded = memory() != nullptr ? load(form) : Number{};
    Number& other = memory() != nullptr ? loaded : get(opcode.index());
    Number& top = get(0);
    const unsigned destination = form.into_operand ? opcode.index() : 0;
    if (host_) {
      set(destination, host_->apply(opcode.operation(), top, other));
      rounded_up_ = host_->rounded_up();
      return;
    }
    if (opcode.operation() == abi::X87Operation::kDivide) e_.require_normal(other);
    if (opcode.operation() == abi::X87Operation::kDivideReversed) e_.require_normal(top);
    e_.require_ordinary(other);
    e_.require_ordinary(top);
    set(destination, apply(opcode.operation(), top, other));
    note_rounding(e_.rounded_up());
  }

  Term stored_bits(Form form, unsigned size) {
    if (host_ && get(0).host && !form.is_integer) {
      Term bits = host_->to_float(get(0), size);
      rounded_up_ = host_->rounded_up();
      return bits;
    }
    // Compilers that have no fisttp round towards zero for a moment.
    if (form.is_integer && !form.truncates)
      e_.give_up_if((rounding_ ^ rounding_ >> 1) & (kRoundingControl / 3));
    const Number number = ordinary(0);
    Term bits = form.is_integer ? e_.to_integer(number, size, form.truncates ? Term(1) : rounding_)
                                : e_.to_float(number, size);
    note_rounding(e_.rounded_up());
    return bits;
  }

  // Ends the run.
  void store(Form form) {
    const Operand& target = *memory();
    if (target.size == 10) {
      // Once half is written, earlier loads must not be replayed.
      const std::array parts = {get(0).significand.emit(d_), get(0).head.emit(d_)};
      check_tags();
      commit();
      d_.begin(d_.instruction());
      const Value address = d_.address_of(target);
      d_.store(8, address, parts[0]);
      d_.store(2, d_.offset(address, 8), parts[1]);
      note_rounding(0);
    } else {
      const Value bits = stored_bits(form, target.size).emit(d_);
      check_tags();
      d_.replay_on_fault(d_.emit(kStore, target.size, {d_.address_of(target), bits}));
    }
    complete(form);
  }

  void complete(Form form) {
    for (unsigned count = 0; count < form.pops; ++count) {
      tag(top_, false);
      top_ = number_of(1);
    }
    last_ = &d_.instruction();
    if (memory() != nullptr) last_operand_ = d_.effective_address(*memory());
  }

  void check_tags() {
    summary_ = d_.load_state(8, kSummary);
    const Term tags = d_.extract(summary_, 32, 8);
    first_tags_ = (tags | tags << 8) >> first_top_;
    const Term wrong_tags = (first_tags_ ^ expected_in_use_) & expected_;
    e_.give_up_if(is_stack_fault_ ? Term(1) : wrong_tags);
  }

  void commit() {
    if (last_ == nullptr) return;
    for (unsigned left = std::exchange(changed_, 0); left != 0; left &= left - 1) {
      const unsigned number = std::countr_zero(left);
      const Value address = address_of_register(number);
      const Number& value = values_[number].value();
      d_.emit(kStoreState, 8, {value.significand.emit(d_), address}, 0, kRegisters);
      d_.emit(kStoreState, 2, {value.head.emit(d_), address}, 0, kRegisters + 8);
    }
    Value summary = summary_;
    const auto set_field = [&](const Term& field, unsigned first_bit, unsigned bits) {
      summary = d_.insert(summary, field.emit(d_), first_bit, bits);
    };
    set_field(opcode_of(*last_).bits, 48, 16);
    if (top_ != 0) set_field(first_top_ + top_, 16 + abi::kX87TopShift, 3);
    if (status_relation_) {
      set_field(is_below(*status_relation_, 1), 16 + std::countr_zero(abi::kX87C0), 3);
      set_field(*status_relation_, 16 + std::countr_zero(abi::kX87C3), 1);
    }
    if (rounded_up_) set_field(rounded_up_(), 16 + std::countr_zero(abi::kX87C1), 1);
    if (known_ != expected_ || in_use_ != expected_in_use_) {
      const Term turned = ((first_tags_ & (~known_ & 0xff)) | in_use_) << first_top_;
      set_field(turned | turned >> 8, 32, 8);
    }
    d_.store_state(8, kSummary, summary);
    d_.store_state(8, kLastInstruction, d_.guest_address(last_->address));
    if (last_operand_ != ir::kNoValue) d_.store_state(8, kLastOperand, last_operand_);
    if (const std::optional<Term> relation = std::exchange(relation_, std::nullopt)) {
      d_.set_other_compare_flags(d_.constant(1));
      d_.store_flags(ir::kCarry | ir::kZero, d_.emit(kSubFlags, 8, {relation->emit(d_), d_.constant(1)}));
    }
  }

  Dispatcher& d_;
  uint64_t start_;
  QuickArithmetic e_;
  std::optional<HostArithmetic> host_;
  Term first_top_;
  Term rounding_;
  unsigned top_ = 0;
  std::array<std::optional<Number>, 8> values_ = {};
  std::array<Value, 8> addresses_ = {};
  // A bit for each register.
  unsigned expected_ = 0;  // its first tag matters
  unsigned expected_in_use_ = 0;
  unsigned known_ = 0;  // its present tag is in `in_use_`
  unsigned in_use_ = 0;
  unsigned changed_ = 0;
  bool is_stack_fault_ = false;

  const Instruction* last_ = nullptr;
  Value last_operand_ = ir::kNoValue;
  std::function<Term()> rounded_up_;
  // Of the last comparison of each kind.
  std::optional<Term> relation_;
  std::optional<Term> status_relation_;
  Value summary_ = ir::kNoValue;  // see abi::kX87SummaryOffset
  Term first_tags_;
};

bool computes(const Instruction& instruction) {
  const Step step = form_of(instruction).step;
  return step == Step::kArithmetic || step == Step::kSquareRoot;
}

// Moves and comparisons are the same in any mode. To round, the inexact flag must be set already; it is then
// masked, unless an exception is pending. A run raises no other.
Term is_wrong_mode(const Term& summary, std::span<const Instruction> run, Precision precision) {
  constexpr uint64_t kInexact = uint64_t{abi::kX87Inexact} << 16;
  uint64_t matters = uint64_t{abi::kX87ErrorSummary} << 16;
  for (const Instruction& instruction : run) {
    const Form form = form_of(instruction);
    if (computes(instruction)) matters |= kInexact | kRoundingControl | kPrecisionControl;
    if (form.step == Step::kStore && memory_operand_of(instruction)->size != 10)
      matters |= kInexact | (form.is_integer ? 0 : kRoundingControl);
  }
  const uint64_t wanted = (kInexact | static_cast<uint64_t>(precision)) & matters;
  return (summary ^ wanted) & matters;
}

// Whether an instruction only computes from general registers into one, and so can wait until a run is over.
bool can_wait(const Instruction& instruction) {
  constexpr std::array kMnemonics = {
      ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB,  ZYDIS_MNEMONIC_INC, ZYDIS_MNEMONIC_DEC, ZYDIS_MNEMONIC_MOV,
      ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_TEST, ZYDIS_MNEMONIC_XOR, ZYDIS_MNEMONIC_AND, ZYDIS_MNEMONIC_LEA};
  return std::ranges::count(kMnemonics, instruction.mnemonic) != 0 &&
         instruction.operands[0].kind == OperandKind::kGpr &&
         std::ranges::all_of(std::span(instruction.operands).first(instruction.operand_count),
                             [&](const Operand& operand) {
                               return operand.kind == OperandKind::kGpr || operand.is_immediate() ||
                                      instruction.mnemonic == ZYDIS_MNEMONIC_LEA;
                             });
}

// The first and the last of a run's instructions are x87 ones.
std::span<const Instruction> run_at_start(std::span<const Instruction> instructions) {
  size_t count = 0;
  uint32_t waiting = 0;  // the registers that waiting instructions may write
  const auto waits = [&](unsigned number) {
    return number != frontend::kNoRegister && (waiting >> number & 1) != 0;
  };
  for (size_t i = 0; i < std::min(instructions.size(), kLongestRun); ++i) {
    const Instruction& instruction = instructions[i];
    if (count != 0 && can_wait(instruction)) {
      waiting |= 1U << instruction.operands[0].number;
      continue;
    }
    const Step step = form_of(instruction).step;
    if (step == Step::kSquareRoot && count == 0) return instructions.first(1);
    if (step == Step::kNone || step == Step::kSquareRoot) break;
    const Operand* memory = memory_operand_of(instruction);
    if (memory != nullptr && !memory->rip_relative && (waits(memory->number) || waits(memory->index))) break;
    // A comparison sets flags, and a fault of a ten-byte store is not replayed.
    if (waiting != 0 && (step == Step::kCompare || (step == Step::kStore && memory->size == 10))) break;
    count = i + 1;
    if (step == Step::kStore) break;
  }
  return instructions.first(count);
}

// Emits the ways through a run, each of which ends at `done_`.
class Ways {
 public:
  Ways(Dispatcher& d, std::span<const Instruction> run)
      : d_(d), run_(run), fallback_(d.new_block()), done_(d.new_block()), summary_(d.load_state(8, kSummary)) {}

  // The usual way lies last, so that it falls through to what follows.
  template <typename Redo>
  void emit(Redo redo) {
    const bool uses_host = may_use_host(run_.front()) && std::ranges::any_of(run_, computes);
    const bool has_extended = form_of(run_.front()).step != Step::kSquareRoot;
    const ir::BlockId extended = has_extended ? d_.new_block() : ir::kNoBlock;
    const ir::BlockId lowered = uses_host ? d_.new_block() : fallback_;
    has_extended ? branch_on_mode(Precision::kExtended, extended, lowered) : d_.jump(lowered);
    if (uses_host) emit_on_host(lowered);
    begin(fallback_);
    if (d_.is_slow_path()) {
      for (const Instruction& instruction : run_) d_.dispatch(instruction, {});
      d_.jump(done_);
    } else {
      redo();
    }
    if (has_extended) emit_run(extended, Precision::kExtended);
    d_.begin(run_.back());
    d_.begin_join(done_);
  }

 private:
  void begin(ir::BlockId block) {
    d_.begin(run_.front());
    d_.begin_block(block);
  }

  void branch_on_mode(Precision precision, ir::BlockId right, ir::BlockId wrong) {
    d_.branch(is_wrong_mode(summary_, run_, precision).emit(d_), wrong, right);
  }

  void emit_on_host(ir::BlockId start) {
    constexpr uint64_t kEmulated = uint64_t{1} << 32;
    static_assert(offsetof(abi::ThreadState, mxcsr_is_emulated) == offsetof(abi::ThreadState, mxcsr) + 4);
    begin(start);
    const Term mxcsr = d_.load_state(8, offsetof(abi::ThreadState, mxcsr));
    const ir::BlockId to_nearest = d_.new_block();
    d_.branch((mxcsr & (3U << abi::kMxcsrRoundingShift)).emit(d_), fallback_, to_nearest);
    begin(to_nearest);
    const Value is_hidden = (mxcsr & (abi::kMxcsrInexact | kEmulated)).emit(d_);
    for (const Precision precision : {Precision::kDouble, Precision::kSingle}) {
      const std::array blocks = {d_.new_block(), d_.new_block(), d_.new_block()};
      const auto [right, exposed, ready] = blocks;
      const ir::BlockId wrong = precision == Precision::kSingle ? fallback_ : d_.new_block();
      branch_on_mode(precision, right, wrong);
      begin(right);
      d_.branch(is_hidden, ready, exposed);
      emit_run(ready, precision);
      begin(exposed);
      d_.call_helper(abi::Helper::kHideInexact);
      d_.jump(fallback_);
      if (wrong != fallback_) begin(wrong);
    }
  }

  void emit_run(ir::BlockId start, Precision precision) {
    begin(start);
    Run run(d_, run_.front(), fallback_, summary_, precision);
    for (const Instruction& instruction : run_) {
      if (is_escape(instruction)) run.add(instruction);
    }
    run.finish();
    for (const Instruction& instruction : run_) {
      if (!is_escape(instruction)) d_.dispatch(instruction, {});
    }
    d_.jump(done_);
  }

  Dispatcher& d_;
  std::span<const Instruction> run_;
  ir::BlockId fallback_;
  ir::BlockId done_;
  Value summary_;
};

}  // namespace

size_t lift_run(Dispatcher& d, std::span<const Instruction> instructions, FlagLookahead& flags) {
  instructions = run_at_start(instructions);
  if (instructions.empty() || !d.may_replay()) return 0;
  const Instruction& first = instructions.front();
  const auto redo = [&] { d.end_block(kRedo, d.guest_address(first.address), flags.live_at(first.address)); };
  d.begin(first);
  !d.is_slow_path() && std::ranges::any_of(instructions, computes) ? redo() : Ways(d, instructions).emit(redo);
  return instructions.size();
}

}  // namespace transom::opdispatcher::x87
