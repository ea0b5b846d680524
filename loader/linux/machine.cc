// Calls that describe the machine, or whose details depend on its architecture.
#include <asm/sembuf.h>
#include <linux/personality.h>
#include <linux/prctl.h>
#include <linux/sem.h>
#include <linux/utsname.h>

#include <algorithm>
#include <cstring>

#include "loader/abi/xsave_area.h"
#include "loader/base/guest_copy.h"
#include "loader/linux/calls.h"
#include "loader/linux/descriptor_tables.h"
#include "loader/linux/host_call.h"
#include "loader/linux/host_numbers.h"
#include "loader/linux/seccomp/seccomp.h"
#include "loader/linux/user_dispatch.h"
#include "loader/linux/write_execute.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

enum ArchPrctl : uint16_t {
  kSetGs = 0x1001,
  kSetFs,
  kGetFs,
  kGetGs,
  kGetCpuid = 0x1011,
  kSetCpuid,
  kGetSupportedComponents = 0x1021,
  kGetPermittedComponents,
};

struct GuestSemaphoreSet {
  ipc64_perm permissions;
  int64_t operated;
  uint64_t unused1;
  int64_t changed;
  uint64_t unused2;
  uint64_t count;
  uint64_t unused3[2];
};
static_assert(sizeof(GuestSemaphoreSet) == 104);

template <typename T>
long answer(Address address, T value) {
  return write_guest(address, value) ? 0 : -EFAULT;
}

long set_base(abi::ThreadState& state, abi::Segment segment, uint64_t base) {
  if (base >= kGuestAddressLimit) return -EPERM;
  set_segment_base(state, segment, base);
  return 0;
}

// The kernel has room for more pairs than it uses, and shows them all.
long copy_auxv(Address buffer, uint64_t size) {
  uint64_t saved[52] = {};
  std::ranges::copy(runtime::process.auxv, saved);
  return copy_to_guest(buffer, saved, std::min(size, sizeof saved)) ? long{sizeof saved} : -EFAULT;
}

}  // namespace

long sys_uname(Address names) {
  new_utsname host;
  sys(SYS_uname, &host);
  // The host says the latter if an AArch64 program has set PER_LINUX32.
  const bool narrow = runtime::process.poses_as_i686 || std::strcmp(host.machine, "armv8l") == 0;
  std::memset(host.machine, 0, sizeof host.machine);
  const std::string_view machine = narrow ? "i686" : "x86_64";
  std::memcpy(host.machine, machine.data(), machine.size());
  return answer(names, host);
}

// A host that cannot run AArch32 refuses PER_LINUX32, so the loader keeps that to itself.
long sys_personality(uint32_t persona) {
  constexpr uint32_t kQuery = UINT32_MAX;
  const bool poses = (persona & PER_MASK) == PER_LINUX32;
  long old = sys(SYS_personality, poses ? persona & ~PER_MASK : persona);
  if (failed(old)) return old;
  if (runtime::process.poses_as_i686) old |= PER_LINUX32;
  if (memory::read_implies_exec) old |= READ_IMPLIES_EXEC;
  if (persona != kQuery) {
    runtime::process.poses_as_i686 = poses;
    memory::read_implies_exec = (persona & READ_IMPLIES_EXEC) != 0;
  }
  return old;
}

long sys_arch_prctl(int operation, uint64_t argument) {
  abi::ThreadState& state = runtime::current_thread().state;
  switch (operation) {
    case kSetFs: return set_base(state, abi::kFs, argument);
    case kSetGs: return set_base(state, abi::kGs, argument);
    case kGetFs: return answer(argument, state.fs_base);
    case kGetGs: return answer(argument, state.gs_base);
    case kGetCpuid: return 1;
    case kSetCpuid: return -ENODEV;  // the processor cannot make cpuid fault
    case kGetSupportedComponents:
    case kGetPermittedComponents: return answer(argument, abi::kAllComponents);
    default: return -EINVAL;
  }
}

long sys_prctl(int operation, uint64_t second, uint64_t third, uint64_t fourth, uint64_t fifth) {
  switch (operation) {
    case PR_GET_TSC: return answer(second, PR_TSC_ENABLE);
    case PR_SET_TSC: return second == PR_TSC_ENABLE ? 0 : -EINVAL;
    case PR_SET_SECCOMP: return set_seccomp_by_prctl(second, third);
    case PR_SET_SYSCALL_USER_DISPATCH: return set_user_dispatch(second, third, fourth, fifth);
    case kSetMdwe: return deny_write_execute(second, third, fourth, fifth);
    case kGetAuxv: return fourth != 0 || fifth != 0 ? -EINVAL : copy_auxv(second, third);
    // These are AArch64's alone.
    case PR_SVE_SET_VL:
    case PR_SVE_GET_VL:
    case PR_SME_SET_VL:
    case PR_SME_GET_VL:
    case PR_PAC_RESET_KEYS:
    case PR_PAC_SET_ENABLED_KEYS:
    case PR_PAC_GET_ENABLED_KEYS:
    case PR_SET_TAGGED_ADDR_CTRL:
    case PR_GET_TAGGED_ADDR_CTRL: return -EINVAL;
    case PR_SET_PTRACER:
    case PR_SET_VMA:
    case kGetMdwe:
    case kSetMemoryMerge:
    case kGetMemoryMerge: break;
    // The others that are newer belong to other architectures, or might bind or reveal the loader.
    default:
      if (operation > PR_SME_GET_VL) return -EINVAL;
  }
  return host_call(SYS_prctl, operation, second, third, fourth, fifth);
}

long sys_semctl(int set, int index, int command, uint64_t argument) {
  // IPC_SET reads only the permissions, which come first in both layouts.
  if (command != IPC_STAT && command != SEM_STAT && command != SEM_STAT_ANY) {
    return host_call(SYS_semctl, set, index, command, argument);
  }
  semid64_ds host = {};
  const long result = host_call(SYS_semctl, set, index, command, &host);
  if (result < 0) return result;
  const GuestSemaphoreSet guest = {host.sem_perm, host.sem_otime, 0, host.sem_ctime, 0, host.sem_nsems, {}};
  return write_guest(argument, guest) ? result : -EFAULT;
}

long sys_io_setup(unsigned events, Address context) {
  memory::end_solitude();
  return sys(SYS_io_setup, events, context);
}

}  // namespace transom::os
