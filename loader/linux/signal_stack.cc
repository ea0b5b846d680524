// The guest's alternate signal stack, which the host never hears of.
#include "loader/linux/calls.h"
#include "loader/linux/signals.h"

namespace transom::os {
namespace {

constexpr uint32_t kAutoDisarm = 1U << 31;
constexpr uint64_t kSmallestStack = 2048;  // x86-64's MINSIGSTKSZ
constexpr AlternateStack kNoStack = {0, SS_DISABLE, 0};

}  // namespace

bool contains(const AlternateStack& stack, uint64_t pointer) {
  return pointer > stack.base && pointer - stack.base <= stack.size;
}

int stack_status(const AlternateStack& stack, uint64_t pointer) {
  if (stack.size == 0) return SS_DISABLE;
  return (stack.flags & kAutoDisarm) == 0 && contains(stack, pointer) ? SS_ONSTACK : 0;
}

long change_stack(AlternateStack& stack, const AlternateStack& wanted, uint64_t pointer) {
  if (stack_status(stack, pointer) == SS_ONSTACK) return -EPERM;
  const auto flags = static_cast<uint32_t>(wanted.flags);
  const uint32_t mode = flags & ~kAutoDisarm;
  if (mode == SS_DISABLE) {
    stack = {0, flags, 0};
    return 0;
  }
  if (mode != 0 && mode != SS_ONSTACK) return -EINVAL;
  if (wanted.size < kSmallestStack) return -ENOMEM;
  stack = {wanted.base, flags, wanted.size};
  return 0;
}

void disarm_stack(AlternateStack& stack) {
  if ((stack.flags & kAutoDisarm) != 0) stack = kNoStack;
}

long sys_sigaltstack(Address stack, Address old_stack) {
  runtime::Thread& thread = runtime::current_thread();
  AlternateStack& current = thread_data(thread).signals.stack;
  const uint64_t pointer = thread.registers.gpr[abi::kRsp];
  const AlternateStack old = {current.base, stack_status(current, pointer) | (current.flags & kAutoDisarm),
                              current.size};
  if (stack != 0) {
    const auto wanted = read_guest<AlternateStack>(stack);
    if (!wanted) return -EFAULT;
    if (const long error = change_stack(current, *wanted, pointer)) return error;
  }
  return old_stack == 0 || write_guest(old_stack, old) ? 0 : -EFAULT;
}

}  // namespace transom::os
