#include "loader/runtime/misaligned.h"

#include <signal.h>

#include <algorithm>
#include <bit>

#include "loader/base/guest_copy.h"
#include "loader/base/statistics.h"
#include "loader/base/syscall.h"
#include "loader/runtime/misaligned_sites.h"
#include "loader/runtime/ordered_access.h"
#include "loader/runtime/split_lock.h"

namespace transom::runtime {
namespace {

using code::field;
using Block = unsigned __int128;

// The part of an access that lies in one aligned block of 16 bytes, which the host can change atomically.
struct Piece {
  uint64_t block;
  unsigned position;  // of its lowest bit in the block
  unsigned shift;     // and in the access
  Block mask;

  Piece(Range access, uint64_t block_address) : block(block_address) {
    const Range part = access.intersection({block_address, block_address + sizeof(Block)});
    position = 8 * (part.begin - block_address);
    shift = 8 * (part.begin - access.begin);
    mask = ((Block{1} << 8 * part.size()) - 1) << position;
  }

  [[nodiscard]] Block placed(uint64_t value) const { return Block{value >> shift} << position & mask; }

  [[nodiscard]] bool exchange(uint64_t expected, uint64_t desired) const {
    for (;;) {
      const std::optional<Block> old = read_guest<Block>(block);
      if (!old || (*old & mask) != placed(expected)) return false;
      const long result = transom_guarded_swap(*old, (*old & ~mask) | placed(desired), to_pointer(block));
      if (result != kSwapMismatch) return result == 0;
    }
  }
};

// While this lives, the guarded routines may fault inside the host's handler. The region table cannot foresee
// that: a file may be too short, or its disk full.
class FaultCatcher {
 public:
  explicit FaultCatcher(ThreadInternals& internals) : internals_(internals) {
    constexpr uint64_t kFaults = 1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1);
    internals.failed_access = &failure;
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &kFaults, &mask_, sizeof mask_);
  }
  FaultCatcher(const FaultCatcher&) = delete;
  FaultCatcher& operator=(const FaultCatcher&) = delete;
  ~FaultCatcher() {
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask_, nullptr, sizeof mask_);
    internals_.failed_access = nullptr;
  }

  std::optional<FailedAccess> failure;

 private:
  ThreadInternals& internals_;
  uint64_t mask_ = 0;
};

// Gives 0 for what faults.
uint64_t read(Range access) {
  uint64_t value = 0;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const bool copied = copy_from_guest(&value, access.begin, access.size());
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return copied ? value : 0;
}

// Across two blocks this needs a SplitLock. It still swaps each half, for the kernel and for other processes.
bool exchange(Range access, uint64_t expected, uint64_t desired) {
  const Range blocks = access.widened(sizeof(Block));
  const Piece low(access, blocks.begin);
  if (!low.exchange(expected, desired)) return false;
  if (blocks.size() == sizeof(Block) ||
      Piece(access, blocks.begin + sizeof(Block)).exchange(expected, desired)) {
    return true;
  }
  // If the low half cannot be taken back, someone has seen it, and the update stands.
  return !low.exchange(desired, expected);
}

uint64_t apply(Operation operation, uint64_t old, uint64_t operand, uint64_t other) {
  switch (operation) {
    case Operation::kAdd: return old + operand;
    case Operation::kClear: return old & ~operand;
    case Operation::kToggle: return old ^ operand;
    case Operation::kSet: return old | operand;
    case Operation::kSwap: return operand;
    case Operation::kCompareAndSwap: return old == operand ? other : old;
    default: return other;
  }
}

}  // namespace

bool writes_memory(uint32_t word) {
  if (const Operation operation = decode(word).operation; operation != Operation::kNone) {
    return operation != Operation::kLoad && operation != Operation::kLoadExclusive;
  }
  if ((word & 0x3fa0'0000) == 0x0820'0000) return true;  // casp, and an exclusive pair, which is to be stored
  if ((word & 0x3c00'0000) == 0x3800'0000) return field(word, 22, 2) == 0;  // one general register
  return field(word, 22, 1) == 0;
}

Finish finish_misaligned(code::ProcessMemory& memory, HostContext& context) {
  ThreadInternals& internals = context.internals();
  const uint32_t word = code::instruction_at(context.pc());
  const Access access = decode(word);
  const Operation operation = access.operation;
  if (operation == Operation::kNone) return {Finish::kForbidden};
  count(statistics.misaligned_accesses);
  if (access.is_load_or_store()) {
    const bool is_replaced = memory.replace_instruction(context.pc(), UnalignedForm(word, access).words());
    // One that cannot be replaced comes here each time that it runs.
    if (is_replaced || std::has_single_bit(++memory.unreplaced_accesses))
      note_misaligned_site(memory, context.pc());
    if (is_replaced) return {Finish::kDone};
  }

  const uint64_t address = context.get(field(word, 5, 5)) + access.offset;
  const Range range = {address, address + (1U << field(word, 30, 2))};
  const bool writes = writes_memory(word);
  const bool updates = operation != Operation::kLoad;
  FaultCatcher catcher(internals);
  const auto failure = [&] {
    catcher.failure->address = std::max(catcher.failure->address, range.begin);
    return Finish{Finish::kFailed, *catcher.failure};
  };
  // The first byte in each page, since x86 names the lowest that faults.
  for (const uint64_t byte : {range.begin, std::max(range.begin, align_down(range.end - 1, kGuestPageSize))}) {
    const memory::Region* region = memory.space.regions.find(byte);
    if (region == nullptr || (updates ? !region->allows(PROT_WRITE) : region->protection == PROT_NONE))
      return {Finish::kFailed, {SIGSEGV, region == nullptr ? SEGV_MAPERR : SEGV_ACCERR, byte}};
    if (!read_guest<uint8_t>(byte)) return failure();
  }
  if (writes && memory.generated.allow_writes(range)) return {Finish::kStepAside};

  std::optional<SplitLock> split_lock;
  if (range.widened(sizeof(Block)).size() > sizeof(Block)) split_lock.emplace(memory, range);
  const unsigned data = field(word, 0, 5);
  const unsigned source = field(word, 16, 5);
  const unsigned unused_bits = 64 - (8 * range.size());
  uint64_t result = read(range);
  if (operation == Operation::kStoreExclusive) {
    const bool loaded = std::exchange(internals.stepping.exclusive, false);
    result = loaded && exchange(range, internals.stepping.exclusive_value, context.get(data)) ? 0 : 1;
  } else if (writes) {
    const uint64_t operand = context.get(source) << unused_bits >> unused_bits;
    while (!catcher.failure && !exchange(range, result, apply(operation, result, operand, context.get(data))))
      result = read(range);
  } else if (access.load_form > 1) {
    result = static_cast<int64_t>(result << unused_bits) >> unused_bits;
    if (access.load_form == 3) result = static_cast<uint32_t>(result);
  }
  if (catcher.failure) return failure();

  context.skip();
  const bool answers_in_source =
      operation == Operation::kCompareAndSwap || operation == Operation::kStoreExclusive;
  if (operation != Operation::kStore) context.set(answers_in_source ? source : data, result);
  if (operation != Operation::kLoadExclusive) return {Finish::kDone};
  internals.stepping.exclusive = true;
  internals.stepping.exclusive_value = result;
  return {Finish::kLoaded};
}

Finish finish_exclusive(code::ProcessMemory& memory, HostContext& context) {
  const bool at_store = decode(code::instruction_at(context.pc())).operation == Operation::kStoreExclusive;
  const Finish finish = at_store ? finish_misaligned(memory, context) : Finish{Finish::kDone};
  context.internals().stepping.exclusive = false;
  return finish;
}

}  // namespace transom::runtime
