// Private units: how they are stopped and linked, and when their memory goes.
#include <doctest/doctest.h>

#include "loader/code/test_process.h"

namespace transom::code {
namespace {

struct ArenaTest : TestProcess {
  PrivateUnit& store() {
    return arena.store(SmallUnit(0x1000).bytes(), abi::Scope::kFunctions, nullptr, std::nullopt);
  }
};

// What other cores know of one instruction.
struct Cores {
  uint64_t site;
  uint32_t seen = kLoad;
  bool running = true;

  void stop() {
    CHECK(instruction_at(site) == seen);
    running = false;
  }
  void go_on() {
    if (!std::exchange(running, true)) seen = instruction_at(site);
  }
};

// No emulator enforces this rule of Arm's, so the test looks at the load whenever its right to run changes.
TEST_CASE_FIXTURE(ArenaTest, "a load changes only while no other core can run it") {
  readers.add(other_thread);
  PrivateUnit& unit = store();
  Cores cores = {unit.find(0x1000)};
  bool kernel_refuses = false;
  SUBCASE("its page loses the right to run") {}
  SUBCASE("the kernel refuses that") { kernel_refuses = true; }
  on_pause = [&] { cores.stop(); };
  on_mprotect = [&](Range pages, int protection) -> long {
    REQUIRE(pages.contains(cores.site));
    if ((protection & PROT_EXEC) != 0) {
      cores.go_on();
    } else if (kernel_refuses) {
      return -ENOMEM;
    } else {
      cores.stop();
    }
    return 0;
  };

  arena.suspend(unit);
  CHECK(is_brk(cores.seen));
  arena.revive(unit);
  CHECK(cores.seen == kLoad);
  REQUIRE(replace_instruction(cores.site, std::array{kNop, kNop}));
  CHECK(is_branch(cores.seen));
  arena.kill(unit);
  CHECK(is_brk(cores.seen));
  CHECK(cores.running);
}

TEST_CASE_FIXTURE(ArenaTest, "a link lasts until its target dies") {
  const uint64_t veneer = store().host.begin + offsetof(SmallUnit, veneer);
  PrivateUnit& target = store();
  target.links.add(arena, veneer, target.find(0x1000));
  arena.suspend(target);
  CHECK(instruction_at(veneer) == encode_branch(veneer, target.find(0x1000)));
  arena.kill(target);
  CHECK(instruction_at(veneer) == kNop);
}

TEST_CASE_FIXTURE(ArenaTest,
                  "dead code stays mapped until a thread that was in the guest has seen the new epoch") {
  readers.add(other_thread);
  REQUIRE(other_thread.enter_guest());
  PrivateUnit& first = store();
  const uint64_t entry = first.find(0x1000);
  Array<PrivateUnit*> units;
  for (PrivateUnit* unit = &first; unit->chunk == first.chunk; unit = &store()) units.push_back(unit);
  on_mprotect = [](Range, int) { return 0L; };
  for (PrivateUnit* unit : units) arena.kill(*unit);
  units.reset();

  readers.dispose_of_unreachable();
  readers.dispose_of_unreachable();
  CHECK(locate(entry).private_unit == &first);
  CHECK(summonses == 1);
  CHECK_FALSE(other_thread.enter_guest());
  other_thread.seen_epoch = epoch.load();
  readers.dispose_of_unreachable();
  CHECK(locate(entry).unit == nullptr);
}

}  // namespace
}  // namespace transom::code
