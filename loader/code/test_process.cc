#include "loader/code/test_process.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/guest_copy.h"
#include "loader/base/host.h"
#include "loader/base/memory_model.h"
#include "loader/cache/own_descriptors.h"

namespace transom {
namespace {

code::TestProcess* current = nullptr;

}  // namespace

long mock_system_call(long number, const uint64_t (&words)[6]) {
  if (number == SYS_mprotect && current->on_mprotect) {
    if (const auto result = current->on_mprotect({words[0], words[0] + words[1]}, static_cast<int>(words[2])))
      return *result;
  }
  const long result = syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  return result == -1 ? -errno : result;
}

// Through a file, so that the kernel says which bytes cannot be read or written.
extern "C" long transom_guarded_copy(void* to, const void* from, size_t size) {
  static const int scratch = memfd_create("scratch", 0);
  const auto wanted = static_cast<ssize_t>(size);
  return pwrite(scratch, from, size, 0) == wanted && pread(scratch, to, size, 0) == wanted ? 0 : -EFAULT;
}

uint64_t milliseconds() { return current->now; }
bool request_hardware_tso() { return false; }
long cache::with_own_descriptors(int /*needed*/, FunctionRef<long()> work) { return work(); }

namespace code {

SmallUnit::SmallUnit(uint64_t guest_address)
    : header{guest_address, kGuestSize, sizeof(SmallUnit), 1, 1, 1, offsetof(SmallUnit, load)},
      entry{0, offsetof(SmallUnit, load)},
      region{offsetof(SmallUnit, load) - kInstructionSize, 0, 0} {}

TestProcess::TestProcess() {
  current = this;
  host.page_size = getpagesize();
  host.stack = to_address(__builtin_frame_address(0));
  variant = {};
  thread_hooks = {.summon = [](const Readers&) { ++current->summonses; },
                  .pause = [](const Readers&) { current->on_pause(); },
                  .kernel_may_write = [](const Readers&, const memory::Space&,
                                         Range range) { return current->kernel_buffer.overlaps(range); }};
  space.lay_out();
  readers.add(own_thread);
}

TestProcess::~TestProcess() {
  on_mprotect = nullptr;
  other_thread.leave_guest();
  forget({0, kGuestAddressLimit});
  space.unmap({0, kGuestAddressLimit});
  CHECK(protected_pages == 0);
}

uint64_t TestProcess::map_page(const memory::Source& source) {
  const long address = space.map_anywhere(host.page_size, source, {.slack = room_below(host.page_size)});
  REQUIRE(!failed(address));
  return address;
}

void TestProcess::add_unit(uint64_t guest_address, const uint8_t* source) {
  const Range bytes = {guest_address, guest_address + SmallUnit::kGuestSize};
  RangeSet dependencies;
  dependencies.add(bytes);
  const abi::Scope scope = generated.choose_window(guest_address, abi::Scope::kFunctions).scope;
  generated.add_unit(SmallUnit(guest_address).bytes(), guest_address, {bytes, scope}, source, dependencies);
}

uint64_t TestProcess::translate(uint64_t guest_address) {
  aliases.settle_views(guest_address);
  uint8_t source[SmallUnit::kGuestSize];
  std::memcpy(source, to_pointer(guest_address), sizeof source);
  add_unit(guest_address, source);
  return find(guest_address);
}

bool host_allows_write(uint64_t address) { return copy_to_guest(address, to_pointer(address), 1); }

}  // namespace code
}  // namespace transom
