// Takes each guest system call to its row of syscalls.def.
#include <algorithm>

#include "loader/base/watches.h"
#include "loader/cache/access.h"
#include "loader/linux/arguments.h"
#include "loader/linux/calls.h"
#include "loader/linux/deferred_signals.h"
#include "loader/linux/host_call.h"
#include "loader/linux/host_numbers.h"
#include "loader/linux/i386/entry.h"
#include "loader/linux/interception.h"
#include "loader/linux/kernel_writes.h"
#include "loader/linux/memory_files.h"
#include "loader/linux/procfs.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/seals.h"
#include "loader/linux/signals.h"
#include "loader/linux/syscall_table.h"
#include "loader/linux/unsupported.h"
#include "loader/linux/uring/rings.h"
#include "loader/memory/library.h"
#include "loader/memory/shedding.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using runtime::Thread;

constexpr uint64_t kSyscallInstructionSize = 2;
constexpr uint32_t kClose = number_of("close");
constexpr uint32_t kMmap = number_of("mmap");
constexpr uint32_t kRead = number_of("read");
constexpr uint32_t kReadv = number_of("readv");
constexpr uint32_t kPread = number_of("pread64");

// The host's number for each PASS row. Zero is the host's io_setup, which is never passed through.
constexpr auto kPassedNumbers = [] {
  std::array<uint16_t, kSyscallLimit> table = {};
#define PASS(number, name, letters)                   \
  static_assert(kHostNumbers[number] != kNoHostCall); \
  table[number] = kHostNumbers[number];
#define CONFINE(...)
#define CONVERT(...)
#define REFUSE(...)
#include "loader/linux/syscalls.def"
  return table;
}();

[[gnu::always_inline]] inline long pass(long host_number, const Arguments& words) {
  return host_call(host_number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

[[gnu::cold]] bool makes_room(const Thread& thread, uint32_t number) {
  constexpr uint32_t kMappers[] = {number_of("brk"),    kMmap,
                                   number_of("mremap"), number_of("shmat"),
                                   number_of("clone"),  number_of("clone3")};
  return std::ranges::find(kMappers, number) != std::end(kMappers) &&
         memory::shed_spare_room(thread.registers.gpr[abi::kRsp]);
}

// It has no error by which finish() could tell.
long sys_brk(Address address) {
  const long result = memory::brk(address);
  const bool tries_again = to_word(result) < address && makes_room(runtime::current_thread(), number_of("brk"));
  return tries_again ? memory::brk(address) : result;
}

long confine(long host_number, const Arguments& words) {
  cache::secure_access();
  return pass(host_number, words);
}

long convert(uint32_t number, const Arguments& words) {
  switch (number) {
#define PASS(...)
#define CONFINE(number, name, letters) \
  case number: return confine(__NR_##name, words);
#define CONVERT(number, name, letters) \
  case number: return call_with(sys_##name, words);
#define REFUSE(number, name, error) \
  case number: return -(error);
#include "loader/linux/syscalls.def"
    default: return -ENOSYS;
  }
}

// `arguments` gives them only when they are needed, so that they go straight from memory to the host's
// registers.
template <typename Source>
[[gnu::always_inline]] inline long perform(uint32_t number, Source arguments) {
  if (number < kSyscallLimit && kPassedNumbers[number] != 0) [[likely]]
    return pass(kPassedNumbers[number], arguments());
  return convert(number, arguments());
}

// Ends the mapping of a library, unless this call goes on with it. Says whether that has made the call.
bool closes_library(uint32_t number, int fd) {
  memory::LibraryMapping& library = memory::library_mapping;
  if (!library.is_under_way() || number == kMmap || (number == kPread && library.is_of(fd))) return false;
  return library.finish(number == kClose ? fd : -1);
}

// With all that most processes never need.
[[gnu::noinline]] long perform_on_slow_path(uint32_t number, Arguments words) {
  if (closes_library(number, static_cast<int>(words[0]))) return 0;
  PathStorage paths;
  if (number < kSyscallLimit) {
    if (runtime::process.options.rootfs != nullptr) redirect_paths(kSyscalls[number], words, paths);
    if (memory::hinders_kernel()) clear_way_for_kernel(number, words);
  }
  if (const auto refusal = is_watching(kSeals) ? refusal_by_seal(number, words) : std::nullopt) return *refusal;
  if (is_watching(kMemoryFiles)) watch_call(number, words);
  if (is_watching(kRefusal)) follow_refusal(number, words);
  const auto make = [&](const SignalSet* /*mask*/) {
    return perform(number, [&]() -> const Arguments& { return words; });
  };
  const long result = number == kRead || number == kReadv ? showing_deferred(nullptr, make) : make(nullptr);
  if (number == kMmap && is_watching(kRings) && !failed(result)) note_ring_mapping(words, result);
  if (is_watching(kMemoryFiles)) watch_result(number, result);
  if (is_watching(kOwnMemory)) note_memory_write(number, words, result);
  return result;
}

template <typename Source>
[[gnu::always_inline]] inline long perform_watched(Thread& thread, uint32_t number, Source arguments) {
  std::atomic<bool>& in_call = thread_data(thread).in_call;
  in_call = true;
  const long result = watches != 0 ? perform_on_slow_path(number, arguments()) : perform(number, arguments);
  in_call.store(false, std::memory_order_release);
  return result;
}

[[gnu::always_inline]] inline long perform_from_registers(Thread& thread) {
  return perform_watched(thread, thread.registers.gpr[abi::kRax], [&] { return arguments_of(thread); });
}

// For an error that may be the loader's doing. Says whether the call may succeed if it is made again.
[[gnu::noinline]] bool can_be_remedied(const Thread& thread, const Call& call, long result) {
  if (result == -ENOMEM && makes_room(thread, call.number)) return true;
  note_failed_call(call.number, call.words, result);
  return false;
}

bool should_repeat(Thread& thread, long result) {
  return result == kRestart || (result == -EINTR && woken_for_nothing(thread)) ||
         (may_be_refusal(result) && !thread_data(thread).is_i386_call &&
          can_be_remedied(thread, call_under_way(thread), result));
}

[[gnu::always_inline]] inline void finish(Thread& thread, long result) {
  if (result < 0) [[unlikely]] {
    if (result == kNoResult) runtime::resume_after_signal(thread);
    if (ptrace::is_diverted(result)) return ptrace::finish_traced_call(thread, result);
    if (should_repeat(thread, result)) {
      thread.registers.rip -= kSyscallInstructionSize;
      return;
    }
  }
  thread.registers.gpr[abi::kRax] = result;
}

}  // namespace

long perform_call(Thread& thread) {
  return thread_data(thread).is_i386_call ? i386::perform_call(thread) : perform_from_registers(thread);
}

long perform_widened(const Call& call) {
  Thread& thread = runtime::current_thread();
  std::atomic<const Call*>& widened = thread_data(thread).widened_call;
  widened.store(&call, std::memory_order_release);
  const long result = perform_watched(thread, call.number, [&]() -> const Arguments& { return call.words; });
  widened.store(nullptr, std::memory_order_release);
  return may_be_refusal(result) && can_be_remedied(thread, call, result) ? kRestart : result;
}

void finish_call(Thread& thread, long result) { finish(thread, result); }

void system_call(Thread& thread) {
  ThreadData& data = thread_data(thread);
  data.is_i386_call = false;
  if (data.interceptors.load(std::memory_order_relaxed) != 0) [[unlikely]]
    return intercept_call(thread);
  finish(thread, perform_from_registers(thread));
}

}  // namespace transom::os
