#include "loader/linux/descriptor_tables.h"

#include <sys/mman.h>

#include <algorithm>

#include "loader/base/guest_copy.h"
#include "loader/base/heap.h"
#include "loader/base/syscall.h"
#include "loader/helpers/segments.h"
#include "loader/linux/calls.h"
#include "loader/linux/i386/calls.h"
#include "loader/runtime/thread.h"

namespace transom::os {
namespace {

using abi::Descriptor;

constexpr uint16_t kUserLevel = 3;
constexpr uint16_t kInLocalTable = 4;
constexpr size_t kLocalTableSize = abi::kLocalDescriptors * sizeof(Descriptor);

// struct user_desc.
struct Description {
  enum Flag : uint8_t {
    k32Bit = 1 << 0,
    kExpandsOrConforms = 1 << 1,
    kCode = 1 << 2,
    kReadOrRunOnly = 1 << 3,
    kLimitInPages = 1 << 4,
    kAbsent = 1 << 5,
    kSpareBit = 1 << 6,
    kAll = (1 << 7) - 1,
  };

  [[nodiscard]] bool has(unsigned wanted) const { return (flags & wanted) == wanted; }
  [[nodiscard]] bool has_only(unsigned wanted) const {
    return base == 0 && limit == 0 && (flags & kAll) == wanted;
  }
  [[nodiscard]] bool is_empty() const { return has_only(kReadOrRunOnly | kAbsent); }

  uint32_t index;
  uint32_t base;
  uint32_t limit;
  uint32_t flags;
};

// Where each flag is in a descriptor, from the first.
constexpr uint8_t kFlagBits[] = {54, 42, 43, 41, 55, 47, 52};
constexpr uint32_t kInvertedFlags = Description::kReadOrRunOnly | Description::kAbsent;

Descriptor encode(const Description& given) {
  constexpr uint64_t kAccessedUserSegment = uint64_t{0x71} << 40;
  const uint64_t base = given.base;
  const uint64_t limit = given.limit;
  uint64_t bits = kAccessedUserSegment | (limit & 0xffff) | (limit & 0xf'0000) << 32 |
                  (base & 0xff'ffff) << 16 | base >> 24 << 56;
  for (size_t i = 0; i < std::size(kFlagBits); ++i)
    bits |= uint64_t{(given.flags ^ kInvertedFlags) >> i & 1} << kFlagBits[i];
  return {bits};
}

Description decode(uint32_t index, Descriptor descriptor) {
  const uint64_t bits = descriptor.bits;
  Description found = {index, descriptor.base(),
                       static_cast<uint32_t>((bits & 0xffff) | (bits >> 32 & 0xf'0000)), kInvertedFlags};
  for (size_t i = 0; i < std::size(kFlagBits); ++i) found.flags ^= (bits >> kFlagBits[i] & 1) << i;
  return found;
}

// Brings the registers that hold this selector up to date with its descriptor.
void reload(abi::ThreadState& state, uint16_t selector) {
  for (const abi::Segment segment : {abi::kDs, abi::kEs, abi::kFs, abi::kGs}) {
    if (state.segments.selectors[segment] == (selector | kUserLevel))
      load_or_clear(state, segment, selector | kUserLevel);
  }
}

bool is_thread_index(uint32_t index) {
  return index - abi::kFirstThreadDescriptor < abi::Segments().thread_descriptors.size();
}

// A thread may have only 32-bit data segments.
std::optional<Descriptor> thread_descriptor(const Description& given) {
  if (given.is_empty() || given.has_only(0)) return Descriptor{};
  if (!given.has(Description::k32Bit) || given.has(Description::kCode) || given.has(Description::kAbsent))
    return std::nullopt;
  return encode(given);
}

// Null if there is no memory for it.
Descriptor* make_local_table() {
  Descriptor* table = helpers::local_descriptors;
  if (table != nullptr) return table;
  const long fresh = map_for_loader(0, kLocalTableSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (failed(fresh)) return nullptr;
  if (!helpers::local_descriptors.compare_exchange_strong(table, to_pointer<Descriptor>(fresh)))
    sys(SYS_munmap, fresh, kLocalTableSize);
  return helpers::local_descriptors;
}

long write_local(Address address, uint64_t size, bool is_old_call) {
  if (size != sizeof(Description)) return -EINVAL;
  std::optional<Description> given = read_guest<Description>(address);
  if (!given) return -EFAULT;
  const bool conforms = given->has(Description::kCode | Description::kExpandsOrConforms);
  if (given->index >= abi::kLocalDescriptors ||
      (conforms && (is_old_call || !given->has(Description::kAbsent))))
    return -EINVAL;
  const bool clears = given->is_empty() || (is_old_call && given->base == 0 && given->limit == 0);
  if (is_old_call) given->flags &= ~Description::kSpareBit;
  Descriptor* table = make_local_table();
  if (table == nullptr) return -ENOMEM;
  __atomic_store_n(&table[given->index].bits, clears ? 0 : encode(*given).bits, __ATOMIC_RELEASE);
  reload(runtime::current_thread().state, given->index << 3 | kInLocalTable);
  return 0;
}

long copy_table(Address address, uint64_t size, const void* table, size_t table_size) {
  size = std::min(size, table_size);
  return copy_to_guest(address, table, size) ? static_cast<long>(size) : -EFAULT;
}

long use_local_table(int operation, Address argument, uint64_t size) {
  enum Operation : uint8_t { kRead, kWriteOld, kReadDefault, kWrite = 0x11 };
  const Descriptor* table = helpers::local_descriptors;
  const Descriptor default_table[16] = {};
  switch (operation) {
    case kRead: return table == nullptr ? 0 : copy_table(argument, size, table, kLocalTableSize);
    case kReadDefault: return copy_table(argument, size, default_table, sizeof default_table);
    case kWriteOld:
    case kWrite: return write_local(argument, size, operation == kWriteOld);
    default: return -ENOSYS;
  }
}

}  // namespace

void load_or_clear(abi::ThreadState& state, abi::Segment segment, uint16_t selector) {
  if (!helpers::load_selector(state, segment, selector)) helpers::load_selector(state, segment, 0);
}

long read_thread_area(uint64_t address, ThreadArea& area) {
  const std::optional<Description> given = read_guest<Description>(address);
  if (!given) return -EFAULT;
  const std::optional<Descriptor> descriptor = thread_descriptor(*given);
  if (!descriptor || !is_thread_index(given->index)) return -EINVAL;
  area = {given->index - abi::kFirstThreadDescriptor, *descriptor};
  return 0;
}

void set_thread_area(abi::ThreadState& state, const ThreadArea& area) {
  state.segments.thread_descriptors[area.index] = area.descriptor;
  reload(state, (abi::kFirstThreadDescriptor + area.index) << 3);
}

// Linux gives the result as an unsigned int, errors included.
long sys_modify_ldt(int operation, Address argument, uint64_t size) {
  return static_cast<uint32_t>(use_local_table(operation, argument, size));
}

long i386::sys_set_thread_area(Address description) {
  abi::ThreadState& state = runtime::current_thread().state;
  const std::optional<Description> given = read_guest<Description>(description);
  if (given && given->index == UINT32_MAX && thread_descriptor(*given)) {
    const auto& descriptors = state.segments.thread_descriptors;
    const auto* vacant = std::ranges::find(descriptors, Descriptor{});
    if (vacant == descriptors.end()) return -ESRCH;
    const uint32_t index = abi::kFirstThreadDescriptor + (vacant - descriptors.begin());
    if (!write_guest(description, index)) return -EFAULT;
  }
  ThreadArea area;
  if (const long error = read_thread_area(description, area)) return error;
  set_thread_area(state, area);
  return 0;
}

long i386::sys_get_thread_area(Address description) {
  const std::optional<uint32_t> index = read_guest<uint32_t>(description);
  if (!index) return -EFAULT;
  if (!is_thread_index(*index)) return -EINVAL;
  const auto& descriptors = runtime::current_thread().state.segments.thread_descriptors;
  return write_guest(description, decode(*index, descriptors[*index - abi::kFirstThreadDescriptor])) ? 0
                                                                                                     : -EFAULT;
}

}  // namespace transom::os
