#include "loader/helpers/segments.h"

#include <optional>

#include "loader/abi/helpers.h"
#include "loader/helpers/float_unit.h"

namespace transom::helpers {
namespace {

using abi::Descriptor;
using abi::Mode;
using abi::Segment;
using abi::ThreadState;

constexpr uint16_t kUserLevel = 3;
constexpr uint16_t kInLocalTable = 4;
// Its limit is the processor's number.
constexpr uint16_t kProcessorSelector = 0x7b;

bool is_null(uint16_t selector) { return selector <= kUserLevel; }

// An empty one, where user code may see none.
Descriptor descriptor_of(const ThreadState& state, uint16_t selector) {
  const unsigned index = selector >> 3;
  if ((selector & kInLocalTable) != 0) {
    const Descriptor* table = local_descriptors.load(std::memory_order_acquire);
    return {table == nullptr ? 0 : __atomic_load_n(&table[index].bits, __ATOMIC_RELAXED)};
  }
  switch (selector | kUserLevel) {
    case abi::kCode32Selector: return {0x00cf'fb00'0000'ffff};
    case abi::kDataSelector: return {0x00cf'f300'0000'ffff};
    case abi::kCode64Selector: return {0x00af'fb00'0000'ffff};
    case kProcessorSelector: return {0x0040'f500'0000'0000};
    default:
      const auto& own = state.segments.thread_descriptors;
      return index - abi::kFirstThreadDescriptor < own.size() ? own[index - abi::kFirstThreadDescriptor]
                                                              : Descriptor{};
  }
}

// 16-bit code and stacks, and code with a base, are beyond the translator.
bool is_supported(Segment segment, Descriptor descriptor) {
  if (segment == abi::kCs) return descriptor.is_64_bit() || (descriptor.is_32_bit() && descriptor.base() == 0);
  return segment != abi::kSs || descriptor.is_32_bit();
}

// The exception that loading it raises.
std::optional<abi::SelectorFault> objection(Segment segment, uint16_t selector, Descriptor descriptor,
                                            bool is_returning) {
  using enum abi::SelectorFault;
  if (is_null(selector) && segment != abi::kCs && segment != abi::kSs) return std::nullopt;
  const bool is_at_user_level = (selector & kUserLevel) == kUserLevel;
  const bool suits = segment == abi::kCs   ? descriptor.is_code() && (is_at_user_level || !is_returning)
                     : segment == abi::kSs ? descriptor.is_writable() && is_at_user_level
                                           : descriptor.is_readable();
  if (!descriptor.is_for_user() || !suits) return kForbidden;
  if (!descriptor.is_present()) return segment == abi::kSs ? kAbsentStack : kAbsent;
  return is_supported(segment, descriptor) ? std::nullopt : std::optional(kForbidden);
}

}  // namespace

bool load_selector(ThreadState& state, Segment segment, uint16_t selector) {
  const Descriptor descriptor = descriptor_of(state, selector);
  if (objection(segment, selector, descriptor, false)) return false;
  abi::Segments& segments = state.segments;
  segments.selectors[segment] = segment == abi::kCs ? selector | kUserLevel : selector;
  if (segment >= abi::kFs) {
    (segment == abi::kFs ? state.fs_base : state.gs_base) = descriptor.base();
    return true;
  }
  segments.bases[segment] = descriptor.base();
  const bool is_64_bit = segment == abi::kCs ? descriptor.is_64_bit() : segments.mode == Mode::k64;
  // Only 32-bit code knows that FPSR may hold an inexact flag which is not MXCSR's.
  if (is_64_bit && segments.is_32_bit() && state.mxcsr_is_emulated) write_mxcsr(state, state.mxcsr);
  const bool is_flat = (segments.bases[abi::kEs] | segments.bases[abi::kSs] | segments.bases[abi::kDs]) == 0;
  segments.mode = is_64_bit ? Mode::k64 : is_flat ? Mode::k32 : Mode::k32Segmented;
  return true;
}

void check_selector(ThreadState& state, uint32_t parameter) {
  const auto selector = static_cast<uint16_t>(state.operands[0].low);
  const auto fault = objection(Segment(parameter & ~abi::kReturning), selector, descriptor_of(state, selector),
                               (parameter & abi::kReturning) != 0);
  state.operands[0] = {abi::describe(fault.value_or(abi::SelectorFault{}), selector & ~kUserLevel),
                       fault ? 1U : 0U};
}

void load_checked_selector(ThreadState& state, uint32_t parameter) {
  const Mode before = state.segments.mode;
  load_selector(state, Segment(parameter), state.operands[0].low);
  state.operands[0].low = state.segments.mode != before ? 1 : 0;
}

void inspect_selector(ThreadState& state, uint32_t parameter) {
  const auto selector = static_cast<uint16_t>(state.operands[0].low);
  const Descriptor descriptor = descriptor_of(state, selector);
  bool is_valid = descriptor.is_for_user();
  uint64_t answer = 0;
  switch (abi::SelectorQuery(parameter)) {
    case abi::SelectorQuery::kAccessRights: answer = descriptor.access_rights(); break;
    case abi::SelectorQuery::kReadable: is_valid &= descriptor.is_readable(); break;
    case abi::SelectorQuery::kWritable: is_valid &= descriptor.is_writable(); break;
    case abi::SelectorQuery::kLimit:
      answer = descriptor.limit();
      if ((selector | kUserLevel) != kProcessorSelector) break;
      time_stamp(state, 1);
      answer = state.operands[0].high;
  }
  state.operands[0] = {answer, is_valid ? 1U : 0U};
}

}  // namespace transom::helpers
