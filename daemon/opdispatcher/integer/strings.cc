// movs, stos, lods, cmps and scas, with and without a repeat prefix.
#include <bit>

#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRcx;
using abi::kRdi;
using abi::kRsi;
using frontend::SegmentBase;
using ir::Access;
using ir::BlockId;

// By their opcodes for bytes.
enum Kind : uint8_t { kMovs = 0xa4, kCmps = 0xa6, kStos = 0xaa, kLods = 0xac, kScas = 0xae };

class StringInstruction {
 public:
  explicit StringInstruction(Dispatcher& d)
      : d_(d),
        kind_(Kind(d.instruction().opcode & ~1)),
        size_((d.instruction().opcode & 1) != 0 ? d.instruction().operand_size : 1),
        address_size_(d.instruction().address_size) {}

  void emit() {
    if (!d_.instruction().repeat && !d_.instruction().repeat_while_unequal) return one_element(Access::kShared);
    // x86 does not order one such instruction's stores among themselves.
    const bool writes = kind_ == kMovs || kind_ == kStos;
    if (writes) d_.emit(Op::kFence, 0);
    const BlockId elements = d_.new_block();
    if (address_size_ == d_.word_size() && d_.instruction().segment == SegmentBase::kNone &&
        destination_segment() == SegmentBase::kNone) {
      if (writes) chunks(elements);
      if (can_skip_words()) skip_words(elements);
    }
    d_.jump(elements);
    element_loop(elements, writes ? Access::kString : Access::kShared);
    if (writes) d_.emit(Op::kFence, 0);
  }

 private:
  static constexpr unsigned kLargeChunk = 32;

  [[nodiscard]] SegmentBase destination_segment() const { return d_.implicit_segment(SegmentBase::kEs); }

  void advance(unsigned reg, Value step) {
    d_.set_gpr(reg, address_size_, d_.add(wide(address_size_), d_.gpr(reg), step));
  }

  void advance_pointers(Value step) {
    if (kind_ == kMovs || kind_ == kCmps || kind_ == kLods) advance(kRsi, step);
    if (kind_ != kLods) advance(kRdi, step);
  }

  void one_element(Access access) {
    const bool from_memory = kind_ != kStos && kind_ != kScas;
    const Value source = from_memory ? d_.load(size_, d_.linear_address(d_.gpr(kRsi)), access) : d_.gpr(kRax);
    const Value destination = d_.linear_address(d_.gpr(kRdi), destination_segment());
    if (kind_ == kLods) {
      d_.set_gpr(kRax, size_, source);
    } else if (kind_ == kMovs || kind_ == kStos) {
      d_.store(size_, destination, source, access);
    } else {
      d_.store_flags(ir::kAllFlags, d_.emit(Op::kSubFlags, size_, {source, d_.load(size_, destination)}));
    }
    advance_pointers(d_.shl(8, d_.load_context(ir::kDirectionSlot), d_.constant(std::countr_zero(size_))));
  }

  void continue_unless(Value truth, BlockId otherwise) {
    const BlockId next = d_.new_block();
    d_.branch(truth, otherwise, next);
    d_.begin_block(next);
  }

  void begin_loop(BlockId head) {
    d_.begin(d_.instruction());
    d_.begin_block(head);
  }

  void element_loop(BlockId head, Access access) {
    const BlockId done = d_.new_block();
    begin_loop(head);
    continue_unless(is_zero(d_, d_.gpr(kRcx), address_size_), done);
    one_element(access);
    advance(kRcx, d_.constant(~uint64_t{0}));
    if (kind_ == kCmps || kind_ == kScas) {
      d_.branch(d_.test(d_.instruction().repeat ? Condition::kEqual : Condition::kNotEqual), head, done);
    } else {
      d_.jump(head);
    }
    d_.begin_join(done);
  }

  // Upwards, and with source and destination at least a chunk apart, the bulk can go many elements at a time.
  void chunks(BlockId elements) {
    continue_unless(top_bit(d_, d_.load_context(ir::kDirectionSlot), 8), elements);
    if (kind_ == kMovs) {
      const Value apart = d_.offset(d_.emit(Op::kSub, 8, {d_.gpr(kRdi), d_.gpr(kRsi)}), kLargeChunk);
      continue_unless(is_zero(d_, d_.shr(8, apart, d_.constant(std::countr_zero(2 * kLargeChunk))), 8),
                      elements);
    }
    chunk_loop(kLargeChunk);
    if (size_ < 4) chunk_loop(8);
  }

  void chunk_loop(unsigned bytes) {
    const BlockId head = d_.new_block();
    const BlockId done = d_.new_block();
    const uint64_t count = bytes / size_;
    d_.jump(head);
    begin_loop(head);
    continue_unless(is_zero(d_, d_.shr(8, d_.gpr(kRcx), d_.constant(std::countr_zero(count))), 8), done);
    std::array<Value, kLargeChunk / 8> words = {};
    const Value pattern = repeated_accumulator();
    for (int64_t i = 0; i < bytes / 8; ++i) {
      words[i] = kind_ == kStos ? pattern : d_.load(8, d_.offset(d_.gpr(kRsi), 8 * i), Access::kString);
    }
    for (int64_t i = 0; i < bytes / 8; ++i)
      d_.store(8, d_.offset(d_.gpr(kRdi), 8 * i), words[i], Access::kString);
    advance_pointers(d_.constant(bytes));
    advance(kRcx, d_.constant(-count));
    d_.jump(head);
    begin_loop(done);
  }

  Value in_each_element(uint64_t element) { return d_.constant(ir::repeat(size_, element)); }
  Value repeated_accumulator() { return d_.mul(8, d_.zero_extend(d_.gpr(kRax), size_), in_each_element(1)); }

  [[nodiscard]] bool can_skip_words() const {
    return (kind_ == kCmps || kind_ == kScas) && size_ < 8 && d_.may_replay();
  }

  // A word may reach past the element that ends the search, so a fault is replayed element by element.
  Value load_word(unsigned pointer) {
    const Value word = d_.load(8, d_.gpr(pointer), Access::kString);
    d_.replay_on_fault(word);
    return word;
  }

  // Passes over the words in which no element ends a search. It leaves an element, which sets the flags.
  void skip_words(BlockId elements) {
    const uint64_t count = 8 / size_;
    const auto is_short = [&] {
      return d_.compare(Condition::kBelowOrEqual, 8, d_.gpr(kRcx), d_.constant(count));
    };
    const BlockId head = d_.new_block();
    const BlockId done = d_.new_block();
    continue_unless(top_bit(d_, d_.load_context(ir::kDirectionSlot), 8), elements);
    continue_unless(is_short(), elements);
    d_.emit(Op::kFence, 0);
    d_.jump(head);
    begin_loop(head);
    const Value first = kind_ == kCmps ? load_word(kRsi) : repeated_accumulator();
    Value ends = d_.bit_xor(8, first, load_word(kRdi));
    if (!d_.instruction().repeat) {
      // Only an element that is zero starts a borrow.
      const Value borrows = d_.sub(8, ends, in_each_element(1));
      ends = d_.bit_and(8, d_.bit_and(8, borrows, d_.bit_not(8, ends)), in_each_element(ir::sign_bit(size_)));
    }
    continue_unless(ends, done);
    advance_pointers(d_.constant(8));
    advance(kRcx, d_.constant(-count));
    d_.branch(is_short(), done, head);
    begin_loop(done);
    d_.emit(Op::kFence, 0);
  }

  Dispatcher& d_;
  Kind kind_;
  unsigned size_;
  unsigned address_size_;
};

}  // namespace

void string_instruction(Dispatcher& d) { StringInstruction(d).emit(); }

}  // namespace transom::opdispatcher
