#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/maps_line.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {
namespace {

struct KernelCall {
  uint32_t number;
  const char* name;
};

constexpr KernelCall kKernelCalls[] = {
#include "loader/linux/kernel_calls_64.inc"
};
constexpr KernelCall kI386KernelCalls[] = {
#include "loader/linux/kernel_calls_32.inc"
};

TEST_CASE("the table has every x86-64 system call in the kernel's headers, up to the 375 of Linux 6.12") {
  for (const KernelCall& call : kKernelCalls) {
    if (call.number < kSyscallLimit) CHECK(std::string(kSyscalls[call.number].name) == call.name);
  }
  CHECK(std::size(kKernelCalls) >= 362);
  CHECK(std::ranges::count_if(kSyscalls, [](const auto& call) { return call.name[0] != '\0'; }) == 375);
}

TEST_CASE("the i386 table has every call in the kernel's headers") {
  for (const KernelCall& call : kI386KernelCalls) {
    if (call.number < kSyscallLimit) CHECK(std::string(i386::kNames[call.number].text) == call.name);
  }
  CHECK(std::size(kI386KernelCalls) >= 440);
}

TEST_CASE("each structure has its sizes on i386 and x86-64") {
  using namespace i386;  // NOLINT(google-build-using-namespace): for the table
  // As GCC gives them for the kernel's headers.
  constexpr struct {
    Layout layout;
    size_t narrow;
    size_t wide;
  } kExpected[] = {
      {kClockTuning, 128, 208},  {kUsage, 72, 144},          {kFileSystem, 64, 120},  {kFileSystem64, 84, 120},
      {kLock, 16, 32},           {kLock64, 24, 32},          {kSignalAction, 20, 32}, {kSemaphoreSet, 64, 104},
      {kMessageQueue, 88, 120},  {kSharedSegment, 84, 112},  {kSharedLimits, 36, 72}, {kSharedUsage, 24, 48},
      {kGroupRequest, 132, 136}, {kSourceRequest, 260, 264}, {kInterfaceMap, 32, 40}, {kRoute, 84, 120},
      {kRoute6, 72, 80},         {kSerialPort, 60, 72}};
  for (const auto& [layout, narrow_size, wide_size] : kExpected) {
    CAPTURE(narrow_size);
    CHECK(sizes_of(layout).narrow == narrow_size);
    CHECK(sizes_of(layout).wide == wide_size);
  }
}

TEST_CASE("narrowing undoes widening, and says when a value is lost") {
  const int32_t given[] = {-5, INT32_MAX};
  int64_t wide[2];
  int32_t back[2];
  i386::widen(i386::kTime, given, wide);
  CHECK(wide[0] == -5);
  CHECK(i386::narrow(i386::kTime, wide, back));
  CHECK(std::ranges::equal(given, back));
  ++wide[1];
  CHECK_FALSE(i386::narrow(i386::kTime, wide, back));
}

TEST_CASE("argument letters are well formed") {
  for (const SyscallDescription& call : kSyscalls) {
    const std::string letters = call.letters;
    INFO(std::string(call.name));
    CHECK(letters.size() <= Arguments().size());
    CHECK(letters.find_first_not_of("duxsplaonbvmwr*") == std::string::npos);
    CHECK(std::ranges::count_if(letters, [](char letter) { return letter == 'p' || letter == 'l'; }) <= 2);
    CHECK_FALSE((letters.ends_with('b') || letters.ends_with('v')));
  }
}

TEST_CASE("open flags change places, both ways") {
  // O_DIRECT, O_LARGEFILE, O_DIRECTORY and O_NOFOLLOW, on x86-64 and on AArch64.
  constexpr int kPairs[][2] = {{040000, 0200000}, {0100000, 0400000}, {0200000, 040000}, {0400000, 0100000}};
  constexpr int kOthers = ~0740000;
  for (const auto& [guest, host] : kPairs) {
    CHECK(exchange_open_flags(guest) == host);
    CHECK(exchange_open_flags(host | kOthers) == (guest | kOthers));
  }
}

TEST_CASE("a line of /proc/self/maps is split into its fields") {
  const auto file = parse_maps_line("7f00a000-7f00c000 r--s 0001f000 fe:01 1234      /tmp/a b (deleted)");
  REQUIRE(file.has_value());
  CHECK(file->range == Range{0x7f00a000, 0x7f00c000});
  CHECK(file->shared);
  CHECK(file->protection == 1);
  CHECK(file->offset == 0x1f000);
  CHECK(std::string(file->device) == "fe:01");
  CHECK(std::string(file->inode) == "1234");
  CHECK(std::string(file->name) == "/tmp/a b (deleted)");
  const auto anonymous = parse_maps_line("1000-2000 rw-p 00000000 00:00 0 ");
  REQUIRE(anonymous.has_value());
  CHECK(anonymous->name.empty());
  CHECK_FALSE(parse_maps_line("").has_value());
  CHECK_FALSE(parse_maps_line("1000-").has_value());
}

}  // namespace
}  // namespace transom::os
