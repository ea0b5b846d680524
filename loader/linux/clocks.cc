// The clocks, read through the host's vDSO where it has one, so that they cost the guest no trip to the kernel.
#include <elf.h>
#include <sys/time.h>

#include <atomic>
#include <cstring>
#include <ctime>
#include <span>

#include "loader/base/guest_copy.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/linux/calls.h"

namespace transom::os {
namespace {

using ReadClock = int(int clock, timespec* time);

int read_clock_in_kernel(int clock, timespec* time) {
  return static_cast<int>(sys(SYS_clock_gettime, clock, time));
}

// The kernel maps the whole file, which is linked at address 0, and builds it without vector registers.
ReadClock* find_clock_reader() {
  if (host.vdso == 0) return read_clock_in_kernel;
  const auto& header = *to_pointer<const Elf64_Ehdr>(host.vdso);
  const std::span sections(to_pointer<const Elf64_Shdr>(host.vdso + header.e_shoff), header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names = to_pointer<char>(host.vdso + sections[section.sh_link].sh_offset);
    const auto* symbols = to_pointer<const Elf64_Sym>(host.vdso + section.sh_offset);
    for (const Elf64_Sym& symbol : std::span(symbols, section.sh_size / sizeof *symbols)) {
      if (std::strcmp(names + symbol.st_name, "__kernel_clock_gettime") != 0) continue;
      const Elf64_Shdr& code = sections[symbol.st_shndx];
      return to_pointer<ReadClock>(host.vdso + code.sh_offset + (symbol.st_value - code.sh_addr));
    }
  }
  return read_clock_in_kernel;
}

constinit std::atomic<ReadClock*> clock_reader = nullptr;

int read_clock(int clock, timespec& time) {
  ReadClock* reader = clock_reader.load(std::memory_order_relaxed);
  if (reader == nullptr) clock_reader.store(reader = find_clock_reader(), std::memory_order_relaxed);
  return reader(clock, &time);
}

}  // namespace

long sys_clock_gettime(int clock, Address time) {
  timespec now;
  if (const int error = read_clock(clock, now)) return error;
  return write_guest(time, now) ? 0 : -EFAULT;
}

long sys_gettimeofday(Address time, Address zone) {
  timespec now;
  read_clock(CLOCK_REALTIME, now);
  if (time != 0 && !write_guest(time, timeval{now.tv_sec, now.tv_nsec / 1000})) return -EFAULT;
  return zone == 0 ? 0 : sys(SYS_gettimeofday, nullptr, zone);
}

long sys_time(Address seconds) {
  timespec now;
  read_clock(CLOCK_REALTIME_COARSE, now);
  return seconds == 0 || write_guest(seconds, now.tv_sec) ? now.tv_sec : -EFAULT;
}

}  // namespace transom::os
