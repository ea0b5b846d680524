// Starting processes, and what they ask of themselves and their machine.
#include <linux/keyctl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <linux/sysinfo.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <algorithm>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/unsupported.h"

namespace transom::os::i386 {
namespace {

constexpr uint32_t kMostGroups = 65536;
constexpr size_t kMostWords = 1 << 21;  // more than the kernel's limit has room for

// Appends a list of pointers with its null. Returns 0 or a negated error number.
long widen_list(Address list, Array<uint64_t>& words) {
  for (; list != 0; list += sizeof(uint32_t)) {
    const std::optional<uint32_t> word = read_guest<uint32_t>(list);
    if (!word) return -EFAULT;
    if (*word == 0) break;
    if (words.size() == kMostWords) return -E2BIG;
    words.push_back(*word);
  }
  words.push_back(0);
  return 0;
}

// The lists belong to the thread, since a vfork child could not free them.
template <typename Execute>
long with_wide_lists(Address argv, Address envp, Execute execute) {
  Array<uint64_t>& words = thread_data().exec_lists;
  words.resize(0);
  if (const long error = widen_list(argv, words)) return error;
  const size_t environment = words.size();
  if (const long error = widen_list(envp, words)) return error;
  return execute(&words[0], &words[environment]);
}

long old_id(WideName call) { return narrow_id(wide(call)); }

}  // namespace

long sys_clone(uint32_t flags, Address stack, Address parent_tid, Address tls, Address child_tid) {
  return wide("clone", flags, stack, parent_tid, child_tid, tls);
}

long sys_execve(Address path, Address argv, Address envp) {
  return with_wide_lists(argv, envp, [&](auto... lists) { return wide("execve", path, lists...); });
}

long sys_execveat(int directory, Address path, Address argv, Address envp, int flags) {
  return with_wide_lists(argv, envp,
                         [&](auto... lists) { return wide("execveat", directory, path, lists..., flags); });
}

long sys_getuid() { return old_id("getuid"); }
long sys_geteuid() { return old_id("geteuid"); }
long sys_getgid() { return old_id("getgid"); }
long sys_getegid() { return old_id("getegid"); }

long sys_getgroups(int capacity, Address groups) {
  if (capacity < 0) return -EINVAL;
  const uint32_t room = std::min<uint32_t>(capacity, kMostGroups);
  const Scratch ids(room * sizeof(uint32_t));
  const long count = wide("getgroups", room, ids.address());
  for (long i = 0; i < count && room != 0; ++i) {
    if (!write_guest(groups + (i * sizeof(uint16_t)), narrow_id(ids.get<uint32_t>()[i]))) return -EFAULT;
  }
  return count;
}

long sys_setgroups(int count, Address groups) {
  return wide("setgroups", count, Elements(kId, groups, count, kMostGroups).address());
}

// This one is from when limits had a sign.
long sys_getrlimit(int resource, Address limits) {
  rlimit found;
  if (const long error = wide("getrlimit", resource, &found)) return error;
  const auto cut = [](uint64_t limit) { return static_cast<uint32_t>(std::min<uint64_t>(limit, INT32_MAX)); };
  return answer(0, limits, std::array{cut(found.rlim_cur), cut(found.rlim_max)});
}

long sys_nice(int increment) {
  constexpr int kRange = 40;
  // The call gives 20 less the niceness.
  const long niceness = (kRange / 2) - wide("getpriority", PRIO_PROCESS, 0);
  const long result = wide("setpriority", PRIO_PROCESS, 0, niceness + std::clamp(increment, -kRange, kRange));
  return result == -EACCES ? -EPERM : result;
}

long sys_stime(Address seconds) {
  const auto given = read_guest<int32_t>(seconds);
  if (!given) return -EFAULT;
  const timeval time = {*given, 0};
  return wide("settimeofday", &time, nullptr);
}

// Memory is counted in pages if its bytes are too many.
long sys_sysinfo(Address status) {
  Structure copy(out(kSystemStatus), status);
  if (const long error = wide("sysinfo", copy.address())) return error;
  auto& found = copy.as<struct sysinfo>();
  if (std::max(found.totalram, found.totalswap) > UINT32_MAX && found.mem_unit < kGuestPageSize) {
    for (__kernel_ulong_t* amount : {&found.totalram, &found.freeram, &found.sharedram, &found.bufferram,
                                     &found.totalswap, &found.freeswap, &found.totalhigh, &found.freehigh}) {
      *amount /= kGuestPageSize / found.mem_unit;
    }
    found.mem_unit = kGuestPageSize;
  }
  return copy.finish(0);
}

long sys_sched_getaffinity(int process, uint32_t size, Address processors) {
  if (size % sizeof(uint32_t) != 0) return -EINVAL;
  const Bitmap copy(processors, uint64_t{size} * 8);
  const long filled = copy.finish(wide("sched_getaffinity", process, align_up(size, 8), copy.address()));
  return std::min<long>(filled, size);
}

long sys_prctl(int operation, uint32_t second, uint32_t third, uint32_t fourth, uint32_t fifth) {
  const bool has_filter = operation == PR_SET_SECCOMP && second == SECCOMP_MODE_FILTER;
  return with_copy(has_filter ? in(kFilterProgram) : Argument(), third,
                   [&](uint64_t word) { return wide("prctl", operation, second, word, fourth, fifth); });
}

long sys_arch_prctl(int operation, uint32_t argument) {
  constexpr int kLastOnSegments = 0x1004;
  return operation <= kLastOnSegments ? -EINVAL : wide("arch_prctl", operation, argument);
}

long sys_seccomp(uint32_t operation, uint32_t flags, Address argument) {
  return with_copy(operation == SECCOMP_SET_MODE_FILTER ? in(kFilterProgram) : Argument(), argument,
                   [&](uint64_t word) { return wide("seccomp", operation, flags, word); });
}

long sys_keyctl(int operation, uint32_t second, uint32_t third, uint32_t fourth, uint32_t fifth) {
  if (operation == KEYCTL_INSTANTIATE_IOV) {
    const Elements vector(kPointerAndSize, third, fourth, Elements::kMostVectors);
    return wide("keyctl", operation, second, vector.address(), fourth, fifth);
  }
  return with_copy(operation == KEYCTL_DH_COMPUTE ? in(kKeyDerivation) : Argument(), fifth,
                   [&](uint64_t word) { return wide("keyctl", operation, second, third, fourth, word); });
}

long sys_ptrace(int request) {
  constexpr int kTraceMe = 0;
  if (request == kTraceMe) return wide("ptrace", request);
  note_missing_feature("ptrace by a 32-bit tracer");
  return -EPERM;
}

}  // namespace transom::os::i386
