// Arm's rule for code that another core may be running. No emulator enforces it, so a stand-in kernel looks at
// the instructions whenever their right to run changes.
#include "loader/code/arena.h"

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/code/readers.h"

namespace transom {
namespace {

constexpr uint32_t kLoad = 0xf940'0020;  // ldr x0, [x1]

struct SmallUnit {
  abi::UnitHeader header = {0x1000, 3, sizeof(SmallUnit), 0, 1, 1, offsetof(SmallUnit, code)};
  abi::MapRegion region = {offsetof(SmallUnit, code) - 4, 0, 0};
  uint8_t map[4] = {};  // the one instruction is a state point
  uint32_t code = kLoad;
};

// What other cores know of one instruction.
struct Cores {
  uint64_t site = 0;
  uint32_t seen = kLoad;
  bool running = true;
  bool kernel_refuses = false;

  void stop() {
    CHECK(code::instruction_at(site) == seen);
    running = false;
  }
  void go_on() {
    if (!std::exchange(running, true)) seen = code::instruction_at(site);
  }
} cores;

}  // namespace

long mock_system_call(long number, const uint64_t (&words)[6]) {
  REQUIRE(number == SYS_mprotect);
  REQUIRE(Range{words[0], words[0] + words[1]}.contains(cores.site));
  if ((words[2] & PROT_EXEC) != 0) {
    cores.go_on();
  } else if (cores.kernel_refuses) {
    return -ENOMEM;
  } else {
    cores.stop();
  }
  return 0;
}

void* allocate(size_t size) { return std::malloc(size); }
void release(void* block, size_t /*size*/) { std::free(block); }

long map_for_loader(uint64_t /*address*/, size_t size, int /*protection*/, int flags, int fd,
                    uint64_t /*offset*/) {
  return static_cast<long>(to_address(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0)));
}

void write_message(std::string_view line, int /*fd*/) { FAIL(std::string(line)); }
void exit_process(int status) { std::_Exit(status); }
Text<48> error_text(long result) { return Text<48>(result); }

namespace code {

Reader* first_reader() {
  static Reader other;
  static Reader own = {.next = &other};
  return &own;
}

void pause_readers() { cores.stop(); }
void synchronise_threads() {}
void retire(void (*dispose)(void*), void* object) { dispose(object); }

namespace {

TEST_CASE("a load changes only while no other core can run it") {
  host.page_size = getpagesize();
  const SmallUnit bytes;
  PrivateUnit& unit = store_unit({reinterpret_cast<const uint8_t*>(&bytes), sizeof bytes},
                                 abi::Scope::kFunctions, nullptr, std::nullopt);
  cores = {unit.host.begin + bytes.header.code_offset};
  SUBCASE("its page loses the right to run") {}
  SUBCASE("the kernel refuses that") { cores.kernel_refuses = true; }

  unit.suspend();
  CHECK(is_brk(cores.seen));
  unit.revive();
  CHECK(cores.seen == kLoad);
  REQUIRE(unit.replace_instruction(cores.site, {kNop, kNop}));
  CHECK(is_branch(cores.seen));
  unit.kill();
  CHECK(is_brk(cores.seen));
  CHECK(cores.running);
}

}  // namespace
}  // namespace code
}  // namespace transom
