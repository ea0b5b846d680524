// Takes each `int $0x80` to its row of i386/syscalls.def.
#include <algorithm>
#include <initializer_list>

#include "loader/linux/arguments.h"
#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/i386/entry.h"
#include "loader/linux/unsupported.h"
#include "loader/runtime/os.h"

namespace transom::os {
namespace i386 {
namespace {

// Pointers stay as they are.
Arguments widen_numbers(const Row& row, const Arguments& registers) {
  size_t used = 0;
  const auto next = [&] { return used < registers.size() ? registers[used++] : 0; };
  Arguments words;
  for (size_t i = 0; i < words.size(); ++i) {
    const Argument::Kind kind = row.arguments[i].kind;
    words[i] = kind == Argument::kZero ? 0 : next();
    if (kind == Argument::kSigned) words[i] = static_cast<int32_t>(words[i]);
    if (kind == Argument::kPair) words[i] |= next() << 32;
    if (kind == Argument::kOldId) words[i] = widen_id(words[i]);
  }
  return words;
}

long convert(uint32_t number, const Arguments& words) {
  switch (number) {
#define SAME(...)
#define WIDEN(...)
#define CONVERT(number, name, ...) \
  case number: return call_with(i386::sys_##name, words);
#define RECAST CONVERT
#define REFUSE(...)
#include "loader/linux/i386/syscalls.def"
    default: return perform_widened({kRows[number].like, words});
  }
}

// Each copy lives in a frame of its own until the call is over.
long perform_with_copies(uint32_t number, Arguments& words, size_t first) {  // NOLINT(misc-no-recursion)
  for (size_t i = first; i < words.size(); ++i) {
    const Argument argument = kRows[number].arguments[i];
    if (argument.is_structure()) {
      const Structure structure(argument, words[i]);
      words[i] = structure.address();
      return structure.finish(perform_with_copies(number, words, i + 1));
    }
    if (argument.kind == Argument::kVector) {
      const Elements vector(kPointerAndSize, words[i], words[i + 1], Elements::kMostVectors);
      words[i] = vector.address();
      return perform_with_copies(number, words, i + 1);
    }
  }
  return convert(number, words);
}

}  // namespace

long perform(uint32_t number, const Arguments& registers) {
  if (number >= kSyscallLimit || kRows[number].kind == Row::kMissing) {
    note_missing_i386_call(number);
    return -ENOSYS;
  }
  const Row& row = kRows[number];
  if (row.kind == Row::kSame) return perform_widened({row.like, registers});
  Arguments words = widen_numbers(row, registers);
  return perform_with_copies(number, words, 0);
}

long perform_from_memory(uint32_t number, Address arguments, size_t count) {
  uint32_t words[6] = {};
  if (!copy_from_guest(words, arguments, count * sizeof(uint32_t))) return -EFAULT;
  return perform(number, {words[0], words[1], words[2], words[3], words[4], words[5]});
}

long perform_call(runtime::Thread& thread) {
  return perform(thread.registers.gpr[abi::kRax], i386::arguments_of(thread));
}

DescribedCall describe(uint32_t number, const Arguments& registers) {
  const Row& row = kRows[number];
  const bool has_own_letters = row.kind == Row::kRecast || row.kind == Row::kMissing;
  return {kNames[number].text, has_own_letters ? kNames[number].letters : kSyscalls[row.like].letters,
          widen_numbers(row, registers)};
}

bool may_make(uint32_t number, uint32_t wide_number) {
  if (kRows[number].kind == Row::kMissing) return false;
  if (kRows[number].like == wide_number) return true;
  const auto is_among = [&](std::initializer_list<WideName> names) {
    return std::ranges::find(names, wide_number, &WideName::number) != names.end();
  };
  switch (number) {
    case number_of("socketcall"):
      return is_among({"bind", "connect", "listen", "accept4", "getsockname", "getpeername", "socketpair",
                       "sendto", "recvfrom", "shutdown", "setsockopt", "getsockopt", "sendmsg", "recvmsg",
                       "sendmmsg", "recvmmsg"});
    case number_of("ipc"):
      return is_among({"semtimedop", "semctl", "msgsnd", "msgrcv", "msgget", "msgctl", "shmat", "shmdt",
                       "shmget", "shmctl"});
    case number_of("nice"): return is_among({"getpriority"});
    case number_of("getdents"):
    case number_of("getdents64"): return is_among({"getdents64", "fstatfs"});
    default: return false;
  }
}

}  // namespace i386

void system_call_i386(runtime::Thread& thread) {
  ThreadData& data = thread_data(thread);
  data.is_i386_call = true;
  if (data.interceptors.load(std::memory_order_relaxed) != 0) return intercept_call(thread);
  finish_call(thread, i386::perform_call(thread));
}

}  // namespace transom::os
