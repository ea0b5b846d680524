#include "loader/linux/ptrace/remote_loader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>

#include "loader/abi/build_id.h"
#include "loader/base/text.h"
#include "loader/code/host_code.h"
#include "loader/linux/host_call.h"
#include "loader/linux/thread_data.h"
#include "loader/runtime/process.h"

extern "C" [[gnu::visibility("hidden")]] const char _start[];  // NOLINT(bugprone-reserved-identifier)

namespace transom::os::ptrace {
namespace {

using runtime::Thread;

// It lies after all the code, so hardly any other build has it in the same place.
constinit const uint64_t kBuildMark = abi::kAbiId ^ Mailbox::kMagic;

bool runs_own_loader(int id) {
  struct stat own;
  struct stat other;
  return !failed(sys(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/exe", &own)) &&
         !failed(sys(SYS_newfstatat, AT_FDCWD, Text<32>("/proc/", id, "/exe").c_str(), &other)) &&
         own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

std::optional<uint64_t> find_thread_data(const HostThread& thread) {
  return thread.peek(thread.thread_pointer() + offsetof(Thread, os_data));
}

}  // namespace

bool RemoteLoader::try_distance(const HostThread& thread, uint64_t distance) {
  distance_ = distance;
  return thread.peek(address_of(&kBuildMark)) == kBuildMark;
}

void RemoteLoader::find(const HostThread& thread, const HostRegisters& registers) {
  const uint64_t pointer = thread.thread_pointer();
  const auto stub = thread.peek(pointer + offsetof(Thread, state.stubs.system_call));
  if (stub && try_distance(thread, *stub - runtime::current_thread().state.stubs.system_call)) {
    state_ = thread.peek(address_of(&runtime::process.program)) != 0U ? kReady : kStarting;
  } else if (state_ == kStarting || try_distance(thread, registers.pc - to_address(_start)) ||
             runs_own_loader(thread.id())) {
    state_ = kStarting;
  } else {
    // Nobody can attach to a process whose memory is closed to them. So this is a guest's child, or has asked.
    state_ = pointer != 0 && !thread.peek(registers.sp) ? kReady : kAbsent;
  }
}

bool RemoteLoader::recognise_trap(const HostRegisters& registers) {
  if (state_ != kReady || std::bit_cast<Mailbox>(registers.regs).magic != Mailbox::kMagic) return false;
  // Translated code never has that in x30, which is aligned, and the loader's only traps are its own.
  distance_ = registers.pc - to_address(transom_tracer_trap);
  return true;
}

bool RemoteLoader::is_before_call(const HostRegisters& registers) const {
  return registers.pc == address_of(transom_host_call_done) - code::kInstructionSize;
}

bool RemoteLoader::is_after_call(const HostRegisters& registers) const {
  return registers.pc == address_of(transom_host_call_done);
}

void RemoteLoader::read_thread(const HostThread& thread, Mailbox& mailbox) {
  const std::optional<uint64_t> data = find_thread_data(thread);
  if (!data) return;
  Thread copy;
  const uint64_t pointer = thread.thread_pointer();
  constexpr size_t kBases = offsetof(Thread, state.fs_base);
  if (!thread.read(&copy.registers, pointer, sizeof copy.registers) ||
      !thread.read(&copy.state.fs_base, pointer + kBases, offsetof(Thread, state.mxcsr) - kBases)) {
    return;
  }
  const bool is_in_call =
      static_cast<uint8_t>(thread.peek(*data + offsetof(ThreadData, in_call)).value_or(0)) != 0;
  const size_t call = is_in_call ? offsetof(ThreadData, call_number) : offsetof(ThreadData, trace.call);
  mailbox.registers = general_registers(copy, static_cast<int64_t>(thread.peek(*data + call).value_or(-1)));
  if (is_in_call) mailbox.registers.gpr[abi::kRax] = -ENOSYS;
}

void RemoteLoader::write_orders(const HostThread& thread, const Orders& orders) {
  if (const std::optional<uint64_t> data = find_thread_data(thread))
    thread.write(*data + offsetof(ThreadData, trace.orders), &orders, sizeof orders);
}

void RemoteLoader::note_write(const HostThread& thread, Range range) const {
  if (state_ != kReady) return;
  const Range pages = range.widened(kGuestPageSize);
  const auto slot = [&](uint64_t index) {
    return address_of(&written_pages.ring[index % WrittenPages::kCapacity]);
  };
  uint64_t added = thread.peek(address_of(&written_pages.added)).value_or(0);
  Range last;
  if (thread.peek(address_of(&written_pages.taken)) != added &&
      thread.read(&last, slot(added - 1), sizeof last) && last.contains(pages)) {
    return;
  }
  thread.write(slot(added++), &pages, sizeof pages);
  thread.write(address_of(&written_pages.added), &added, sizeof added);
}

}  // namespace transom::os::ptrace
