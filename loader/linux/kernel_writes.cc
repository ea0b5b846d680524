#include "loader/linux/kernel_writes.h"

#include <asm/ioctls.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "loader/base/guest_copy.h"
#include "loader/base/watches.h"
#include "loader/linux/arguments.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/thread_data.h"
#include "loader/runtime/os.h"
#include "loader/runtime/pause.h"

namespace transom::os {
namespace {

constexpr uint64_t kSmallSize = 256;
constexpr uint64_t kAnySize = UINT64_MAX;
constexpr uint64_t kFutexSize = 4;
constexpr uint32_t kMostRegisteredBuffers = 1 << 14;  // io_uring's

// Hands each buffer that the kernel may write to a function. Too many cost only time.
class Buffers {
 public:
  explicit Buffers(FunctionRef<void(Range)> visit) : visit_(visit) {}

  void add(Address address, uint64_t size) const {
    if (address != 0 && address < kGuestAddressLimit && size != 0)
      visit_({address, address + std::min(size, kGuestAddressLimit - address)});
  }

  void add_vector(Address vector, uint32_t length) const {
    for_each_element<iovec>(vector, length,
                            [&](const iovec& piece) { add(to_address(piece.iov_base), piece.iov_len); });
  }

  void add_message(Address address) const {
    add(address, sizeof(msghdr));
    if (const auto message = read_guest<msghdr>(address)) add_parts(*message);
  }

  // Finds them as the kernel's exit_robust_list does.
  void add_robust_futexes(Address list) const {
    const auto head = list == 0 ? std::nullopt : read_guest<robust_list_head>(list);
    if (!head) return;
    constexpr uint64_t kInheritsPriority = 1;
    const auto add_entry = [&](Address entry) {
      add((entry & ~kInheritsPriority) + head->futex_offset, kFutexSize);
    };
    if (head->list_op_pending != nullptr) add_entry(to_address(head->list_op_pending));
    std::optional<Address> entry = to_address(head->list.next);
    for (int left = ROBUST_LIST_LIMIT; left != 0 && entry && *entry != list; --left) {
      add_entry(*entry);
      entry = read_guest<Address>(*entry & ~kInheritsPriority);
    }
  }

  void add_call(uint32_t number, const Arguments& words, const ThreadData& thread) const {
    if (number >= kSyscallLimit) return;
    const char* letters = kSyscalls[number].letters;
    for (size_t i = 0; letters[i] != '\0'; ++i) {
      switch (letters[i]) {
        case 'b': add(words[i], words[i + 1]); break;
        case 'v': add_vector(words[i], words[i + 1]); break;
        case 'w': add(words[i], kSmallSize); break;
        case 'r': add(words[i], kAnySize); break;
        case 'm': add_message(words[i]); break;
        case '*': add_irregular(number, words, i); break;
        default: break;
      }
    }
    // Another process may go on in this memory.
    if (number == number_of("exit_group") || number == number_of("execve") || number == number_of("execveat"))
      add_robust_futexes(thread.robust_list);
  }

 private:
  // The kernel takes no more elements of any of these arrays.
  template <typename Element, typename Visit>
  static void for_each_element(Address array, uint32_t length, Visit visit) {
    for (uint32_t i = 0; i < length && i < UIO_MAXIOV; ++i) {
      const auto element = read_guest<Element>(array + (i * sizeof(Element)));
      if (!element) return;
      visit(*element);
    }
  }

  void add_anywhere() const { visit_({0, kGuestAddressLimit}); }

  void add_parts(const msghdr& message) const {
    add(to_address(message.msg_name), kSmallSize);
    add(to_address(message.msg_control), message.msg_controllen);
    add_vector(to_address(message.msg_iov), message.msg_iovlen);
  }

  // Only a driver knows its structure, so each word of that may be a pointer.
  void add_ioctl(uint32_t request, Address argument) const {
    if (_IOC_TYPE(request) == _IOC_TYPE(TCGETS) && _IOC_SIZE(request) == 0) return add(argument, kSmallSize);
    add(argument, kAnySize);
    if (_IOC_SIZE(request) == 0 && read_guest<char>(argument)) add_anywhere();
    for_each_element<Address>(argument, _IOC_SIZE(request) / sizeof(Address),
                              [&](Address word) { add(word, kAnySize); });
  }

  // Even to wait on a futex that is not private, the kernel wants its anonymous page writable.
  void add_futex(uint32_t operation, Address word, bool second) const {
    const uint32_t command = operation & FUTEX_CMD_MASK;
    const bool only_waits_or_wakes = command == FUTEX_WAIT || command == FUTEX_WAKE ||
                                     command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    if (!only_waits_or_wakes || (!second && (operation & FUTEX_PRIVATE_FLAG) == 0)) add(word, kFutexSize);
  }

  void add_irregular(uint32_t number, const Arguments& words, size_t index) const {
    const Address address = words[index];
    const auto integer = [&](size_t other) { return uint64_t{static_cast<uint32_t>(words[other])}; };
    switch (number) {
      case number_of("poll"):
      case number_of("ppoll"): return add(address, integer(1) * sizeof(pollfd));
      case number_of("select"):
      case number_of("pselect6"): return add(address, align_up(integer(0), 64) / 8);
      case number_of("io_getevents"):
      case number_of("io_pgetevents"): return add(address, integer(2) * sizeof(io_event));
      case number_of("msgrcv"): return add(address, sizeof(long) + words[2]);
      case number_of("ioctl"): return add_ioctl(words[1], address);
      case number_of("futex"): return add_futex(words[1], address, index != 0);
      case number_of("futex_wait"):
        return add_futex(FUTEX_WAIT | (words[3] & FUTEX_PRIVATE_FLAG), address, false);
      case number_of("listmount"): return add(address, integer(2) * sizeof(uint64_t));
      case number_of("futex_requeue"):
      case number_of("futex_waitv"):
        return for_each_element<futex_waitv>(address, number == number_of("futex_waitv") ? words[1] : 2,
                                             [&](const futex_waitv& waiter) { add(waiter.uaddr, kFutexSize); });
      case number_of("getsockopt"):
        // SO_GET_FILTER counts in instructions of 8 bytes.
        return add(address, uint64_t{read_guest<socklen_t>(words[4]).value_or(0)} * 8);
      case number_of("madvise"): return add(address, integer(2) == MADV_POPULATE_WRITE ? words[1] : 0);
      case number_of("recvmmsg"):
        for_each_element<mmsghdr>(address, words[2],
                                  [&](const mmsghdr& message) { add_parts(message.msg_hdr); });
        [[fallthrough]];
      case number_of("sendmmsg"): return add(address, integer(2) * sizeof(mmsghdr));
      case number_of("clone3"):
        for (const size_t field :
             {offsetof(clone_args, pidfd), offsetof(clone_args, child_tid), offsetof(clone_args, parent_tid)})
          add(read_guest<Address>(address + field).value_or(0), sizeof(int));
        return;
      default: return add_anywhere();
    }
  }

  FunctionRef<void(Range)> visit_;
};

constexpr auto kAllow = [](Range buffer) { memory::allow_kernel_writes(buffer); };
constexpr auto kLend = [](Range buffer) { memory::lend_to_kernel(buffer); };

}  // namespace

void clear_way_for_kernel(uint32_t number, const Arguments& words) {
  if (is_watching(kGrowingStacks)) {
    const char* letters = kSyscalls[number].letters;
    for (size_t i = 0; letters[i] != '\0'; ++i) {
      if (letters[i] == 'x') memory::allow_kernel_access(words[i]);
    }
  }
  Buffers(kAllow).add_call(number, words, thread_data());
}

void lend_buffer(Address address, uint64_t size) { Buffers(kLend).add(address, size); }

void lend_vector(Address vector, uint32_t length) {
  for (uint32_t done = 0; done < length && done < kMostRegisteredBuffers; done += UIO_MAXIOV)
    Buffers(kLend).add_vector(vector + (done * sizeof(iovec)), length - done);
}

void lend_message(Address message) { Buffers(kLend).add_message(message); }

void prepare_for_exit_writes() {
  const Buffers buffers(kLend);
  buffers.add(thread_data().thread_id_word, sizeof(int));
  buffers.add_robust_futexes(thread_data().robust_list);
}

long sys_set_tid_address(Address word) {
  thread_data().thread_id_word = word;
  return sys(SYS_set_tid_address, word);
}

long sys_set_robust_list(Address head, uint64_t size) {
  const long result = sys(SYS_set_robust_list, head, size);
  if (!failed(result)) thread_data().robust_list = head;
  return result;
}

// A device writes to a page whatever its protection, and the guest may learn of that from the ring alone.
long sys_io_submit(uint64_t context, long count, Address requests) {
  const Buffers buffers(kLend);
  for (long i = 0; i < count; ++i) {
    const auto address = read_guest<Address>(requests + (i * sizeof(Address)));
    const auto request = address ? read_guest<iocb>(*address) : std::nullopt;
    if (!request) break;
    buffers.add(*address, sizeof(iocb));
    if (request->aio_lio_opcode == IOCB_CMD_PREAD) buffers.add(request->aio_buf, request->aio_nbytes);
    if (request->aio_lio_opcode == IOCB_CMD_PREADV) buffers.add_vector(request->aio_buf, request->aio_nbytes);
  }
  return host_call(SYS_io_submit, context, count, requests);
}

bool kernel_may_write(const code::Readers& readers, const memory::Space& space, Range range) {
  bool found = false;
  const auto compare = [&](Range buffer) {
    found = found || (buffer.overlaps(range) && memory::writable_part(space, buffer).overlaps(range));
  };
  const Buffers buffers(compare);
  const auto add_thread = [&](runtime::Thread& thread) {
    const ThreadData& data = thread_data(thread);
    // If the call ends meanwhile, whatever the registers then say does no harm.
    if (data.in_call) {
      const Call call = call_under_way(thread);
      buffers.add_call(call.number, call.words, data);
    }
    buffers.add(data.thread_id_word, sizeof(int));
  };
  runtime::for_each_other_thread(readers, add_thread);
  add_thread(runtime::current_thread());
  return found;
}

}  // namespace transom::os
