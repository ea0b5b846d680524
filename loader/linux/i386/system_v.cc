// System V semaphores, message queues and shared memory.
#include <linux/msg.h>
#include <linux/sem.h>
#include <linux/shm.h>

#include <algorithm>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/unsupported.h"

namespace transom::os::i386 {
namespace {

// The kernel's default is 8 KiB.
constexpr int kLargestMessage = 64 * kMiB;

enum Operation : uint8_t {
  kSemop = 1,
  kSemget,
  kSemctl,
  kSemtimedop,
  kMsgsnd = 11,
  kMsgrcv,
  kMsgget,
  kMsgctl,
  kShmat = 21,
  kShmdt,
  kShmget,
  kShmctl,
};

// `status_by_index` and `any_status` are SEM_STAT and SEM_STAT_ANY, or their like.
Argument argument_of(int command, Layout layout, int status_by_index, int any_status) {
  if (command == IPC_SET) return in(layout);
  return command == IPC_STAT || command == status_by_index || command == any_status ? out(layout) : Argument();
}

Argument semaphore_argument(int command) { return argument_of(command, kSemaphoreSet, SEM_STAT, SEM_STAT_ANY); }

Argument queue_argument(int command) { return argument_of(command, kMessageQueue, MSG_STAT, MSG_STAT_ANY); }

Argument segment_argument(int command) {
  if (command == IPC_INFO) return out(kSharedLimits);
  return command == SHM_INFO ? out(kSharedUsage) : argument_of(command, kSharedSegment, SHM_STAT, SHM_STAT_ANY);
}

// Without IPC_64, `ipc` means the structures from before Linux 2.4.
bool wants_old_layout(uint32_t command, Argument (&argument)(int)) {
  const bool is_old =
      (command & IPC_64) == 0 && argument(static_cast<int>(command)).is_structure() && command != SHM_INFO;
  if (is_old) note_missing_feature("System V's structures from before Linux 2.4");
  return is_old;
}

long receive_by_old_interface(uint32_t queue, uint32_t size, uint32_t flags, Address message_and_type) {
  if (message_and_type == 0) return -EINVAL;
  const auto words = read_guest<std::array<uint32_t, 2>>(message_and_type);
  return words ? perform(number_of("msgrcv"), {queue, (*words)[0], size, (*words)[1], flags}) : -EFAULT;
}

}  // namespace

long sys_semctl(int set, int index, int command, uint32_t argument) {
  command &= ~IPC_64;
  return with_copy(semaphore_argument(command), argument,
                   [&](Address copy) { return wide("semctl", set, index, command, copy); });
}

long sys_msgctl(int queue, int command, Address argument) {
  command &= ~IPC_64;
  return with_copy(queue_argument(command), argument,
                   [&](Address copy) { return wide("msgctl", queue, command, copy); });
}

long sys_shmctl(int segment, int command, Address argument) {
  command &= ~IPC_64;
  return with_copy(segment_argument(command), argument,
                   [&](Address copy) { return wide("shmctl", segment, command, copy); });
}

// A message starts with its type, which is a long.
long sys_msgsnd(int queue, Address message, int size, int flags) {
  const auto type = read_guest<int32_t>(message);
  if (!type) return -EFAULT;
  if (size < 0 || size > kLargestMessage) return -EINVAL;
  const Scratch copy(sizeof(long) + size);
  *copy.get<long>() = *type;
  if (!copy_from_guest(copy.get() + sizeof(long), message + sizeof *type, size)) return -EFAULT;
  return wide("msgsnd", queue, copy.address(), size, flags);
}

long sys_msgrcv(int queue, Address message, int size, long type, int flags) {
  if (size < 0) return -EINVAL;
  size = std::min(size, kLargestMessage);
  const Scratch copy(sizeof(long) + size);
  *copy.get<long>() = 0;
  const long result = wide("msgrcv", queue, copy.address(), size, type, flags);
  if (result < 0) return result;
  if (!copy_to_guest(message + sizeof(int32_t), copy.get() + sizeof(long), result)) return -EFAULT;
  return answer(result, message, static_cast<int32_t>(*copy.get<long>()));
}

long sys_ipc(uint32_t operation, uint32_t first, uint32_t second, uint32_t third, Address pointer,
             uint32_t fifth) {
  const uint32_t version = operation >> 16;
  switch (operation & UINT16_MAX) {
    case kSemop: return wide("semtimedop", first, pointer, second, 0);
    case kSemtimedop:
      return with_copy(in(kTime), fifth,
                       [&](Address time) { return wide("semtimedop", first, pointer, second, time); });
    case kSemget: return wide("semget", first, second, third);
    case kSemctl: {
      if (pointer == 0 || wants_old_layout(third, semaphore_argument)) return -EINVAL;
      const auto argument = read_guest<uint32_t>(pointer);
      return argument ? perform(number_of("semctl"), {first, second, third, *argument}) : -EFAULT;
    }
    case kMsgsnd: return perform(number_of("msgsnd"), {first, pointer, second, third});
    case kMsgrcv:
      return version == 0 ? receive_by_old_interface(first, second, third, pointer)
                          : perform(number_of("msgrcv"), {first, pointer, second, fifth, third});
    case kMsgget: return wide("msgget", first, second);
    case kMsgctl:
      return wants_old_layout(second, queue_argument) ? -EINVAL
                                                      : perform(number_of("msgctl"), {first, second, pointer});
    case kShmat: {
      const long address = version == 1 ? -EINVAL : perform(number_of("shmat"), {first, pointer, second});
      return address < 0 ? address : answer(0, third, static_cast<uint32_t>(address));
    }
    case kShmdt: return wide("shmdt", pointer);
    case kShmget: return wide("shmget", first, second, third);
    case kShmctl:
      return wants_old_layout(second, segment_argument)
                 ? -EINVAL
                 : perform(number_of("shmctl"), {first, second, pointer});
    default: return -ENOSYS;
  }
}

}  // namespace transom::os::i386
