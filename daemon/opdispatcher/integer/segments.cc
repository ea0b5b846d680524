// Selectors and descriptors, which the loader's helpers judge.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::Segment;
using abi::SelectorQuery;

constexpr size_t kFirstWord = Dispatcher::helper_word(0);
constexpr size_t kSecondWord = Dispatcher::helper_word(1);

void ask(Dispatcher& d, abi::Helper helper, uint16_t parameter, Value selector) {
  d.store_state(8, kFirstWord, selector);
  d.call_helper(helper, parameter);
}

// Sets the zero flag if there is an answer, and gives that truth.
Value inspect(Dispatcher& d, SelectorQuery query, Value selector) {
  ask(d, abi::Helper::kInspectSelector, static_cast<uint16_t>(query), selector);
  const Value is_valid = d.load_state(1, kSecondWord);
  d.store_flag(ir::kZero, is_valid);
  return is_valid;
}

template <SelectorQuery query>
void load_descriptor_field(Dispatcher& d) {
  const Value is_valid = inspect(d, query, d.read(1));
  write_if(d, is_valid, d.operand(0), d.load_state(4, kFirstWord));
}

template <SelectorQuery query>
void verify_segment(Dispatcher& d) {
  inspect(d, query, d.read(0));
}

// These five give the values that Linux makes up on processors that keep the real ones from user code.
template <uint64_t value>
void store_system_register(Dispatcher& d) {
  d.write(0, d.constant(value));
}

template <uint64_t base>
void store_table_register(Dispatcher& d) {
  const Value address = d.address_of(d.operand(0));
  d.store(2, address, d.constant(0));
  d.store(d.word_size(), d.offset(address, 2), d.constant(base));
}

template <Segment segment>
void load_pointer(Dispatcher& d) {
  const auto [offset, selector] = read_far_pointer(d, d.operand(1));
  check_selector(d, segment, selector);
  d.write(0, offset);
  finish_loading_segment(d, segment, selector);
}

}  // namespace

// On AMD's processors the offset has at most 32 bits, even with REX.W.
FarPointer read_far_pointer(Dispatcher& d, const Operand& pointer) {
  if (pointer.is_immediate()) return {d.constant(pointer.value & UINT32_MAX), d.constant(pointer.value >> 32)};
  const Value address = d.address_of(pointer);
  const unsigned size = pointer.size == 4 ? 2 : 4;
  return {d.load(size, address), d.load(2, d.offset(address, size))};
}

Value selector_of(Dispatcher& d, unsigned segment) {
  return d.load_state(2, offsetof(abi::ThreadState, segments.selectors) + (segment * sizeof(uint16_t)));
}

void check_selector(Dispatcher& d, unsigned segment, Value selector) {
  ask(d, abi::Helper::kCheckSelector, segment, selector);
  d.trap_if(d.load_state(1, kSecondWord), abi::Trap::kSelectorFault);
}

Value load_selector(Dispatcher& d, unsigned segment, Value selector) {
  ask(d, abi::Helper::kLoadSelector, segment, selector);
  return d.load_state(1, kFirstWord);
}

void go_to(Dispatcher& d, Value target, Value has_changed_mode) {
  d.store_state(8, kSecondWord, target);
  d.end_block(Op::kExit, d.select(8, has_changed_mode, d.constant(abi::kNoGuestAddress), target),
              ir::kAllFlags);
}

void finish_loading_segment(Dispatcher& d, unsigned segment, Value selector) {
  const Value has_changed_mode = load_selector(d, segment, selector);
  if (d.word_size() == 8 || segment >= abi::kFs) return;
  const ir::BlockId leaves = d.new_block();
  const ir::BlockId stays = d.new_block();
  d.branch(has_changed_mode, leaves, stays);
  d.begin_block(leaves);
  go_to(d, d.guest_address(d.instruction().next()), d.constant(1));
  d.begin_join(stays);
}

void add_segment_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_LAR] = load_descriptor_field<SelectorQuery::kAccessRights>;
  table[ZYDIS_MNEMONIC_LSL] = load_descriptor_field<SelectorQuery::kLimit>;
  table[ZYDIS_MNEMONIC_VERR] = verify_segment<SelectorQuery::kReadable>;
  table[ZYDIS_MNEMONIC_VERW] = verify_segment<SelectorQuery::kWritable>;
  table[ZYDIS_MNEMONIC_SLDT] = store_system_register<0>;
  table[ZYDIS_MNEMONIC_STR] = store_system_register<0x40>;
  table[ZYDIS_MNEMONIC_SMSW] = store_system_register<0x8005'0033>;
  table[ZYDIS_MNEMONIC_SGDT] = store_table_register<0xffff'ffff'fffe'0000>;
  table[ZYDIS_MNEMONIC_SIDT] = store_table_register<0xffff'ffff'ffff'0000>;
  table[ZYDIS_MNEMONIC_LDS] = load_pointer<abi::kDs>;
  table[ZYDIS_MNEMONIC_LES] = load_pointer<abi::kEs>;
  table[ZYDIS_MNEMONIC_LFS] = load_pointer<abi::kFs>;
  table[ZYDIS_MNEMONIC_LGS] = load_pointer<abi::kGs>;
  table[ZYDIS_MNEMONIC_LSS] = load_pointer<abi::kSs>;
}

}  // namespace transom::opdispatcher
