// Generated code is write-protected where it can be, and checked elsewhere.
#include <doctest/doctest.h>
#include <unistd.h>

#include "loader/base/host.h"
#include "loader/code/test_process.h"

namespace transom::code {
namespace {

TEST_CASE_FIXTURE(TestProcess, "a write stops a unit, which lives again only if its bytes are the same") {
  const uint64_t page = map_page();
  const uint64_t entry = translate(page);
  REQUIRE(entry != 0);
  CHECK(locate(entry).point->rip == page);
  CHECK_FALSE(host_allows_write(page));

  CHECK(generated.allow_writes({page, page + 1}));
  CHECK(is_brk(instruction_at(entry)));
  REQUIRE(host_allows_write(page));
  SUBCASE("beside it") {
    *to_pointer<uint8_t>(page + SmallUnit::kGuestSize) = 1;
    CHECK(find(page) == entry);
    CHECK(instruction_at(entry) == kLoad);
    CHECK_FALSE(host_allows_write(page));
  }
  SUBCASE("in it") {
    *to_pointer<uint8_t>(page + SmallUnit::kGuestSize - 1) = 1;
    CHECK(find(page) == 0);
    CHECK(generated.take_fallen_origin(page + 1) == page);
  }
}

TEST_CASE_FIXTURE(TestProcess, "a page of many units is opened and closed without touching those that stay") {
  const uint64_t page = map_page();
  const Range whole = {page, page + host.page_size};
  uint64_t entries[20];
  for (size_t i = 0; i < std::size(entries); ++i) entries[i] = translate(page + (16 * i));
  bool may_run = true;
  on_mprotect = [&](Range pages, int protection) -> std::optional<long> {
    if (pages.contains(entries[0])) may_run = (protection & PROT_EXEC) != 0;
    return std::nullopt;
  };
  reprotect(whole, PROT_READ | PROT_WRITE);
  space.protect(whole, PROT_READ | PROT_WRITE);
  CHECK_FALSE(may_run);
  CHECK(instruction_at(entries[0]) == kLoad);
  *to_pointer<uint8_t>(page + 16) = 1;

  SUBCASE("it may run again first") {
    space.protect(whole, PROT_READ | PROT_EXEC);
    welcome_back(whole);
    CHECK(instruction_at(entries[0]) == kLoad);
  }
  SUBCASE("other private code runs first") {
    CHECK(generated.thaw());
    CHECK(is_brk(instruction_at(entries[0])));
  }
  CHECK(may_run);
  CHECK(is_brk(instruction_at(entries[1])));
}

TEST_CASE_FIXTURE(TestProcess, "a unit whose bytes changed while the daemon worked never runs") {
  const uint64_t page = map_page();
  const uint8_t sent[SmallUnit::kGuestSize] = {1, 2, 3};
  add_unit(page, sent);
  CHECK(find(page) == 0);
}

TEST_CASE_FIXTURE(TestProcess, "a write that comes just before the protection is noticed") {
  const uint64_t page = map_page();
  on_mprotect = [&](Range, int protection) -> std::optional<long> {
    if (protection == PROT_READ) *to_pointer<uint8_t>(page) = 1;
    return std::nullopt;
  };
  CHECK(translate(page) == 0);
}

TEST_CASE_FIXTURE(TestProcess, "a page that is written too often is checked for a while") {
  const uint64_t page = map_page();
  translate(page);
  const auto write_often = [&](uint64_t interval) {
    for (int i = 0; i < 100; ++i, now += interval) {
      generated.allow_writes({page, page + 1});
      find(page);
    }
  };
  write_often(20);
  CHECK_FALSE(is_checked(page));
  write_often(1);
  CHECK(is_checked(page));
  CHECK(locate(translate(page)).in_gate);
  CHECK(host_allows_write(page));

  now += 3000;
  translate(map_page());
  CHECK_FALSE(is_checked(page));
  CHECK(find(page) == 0);
}

TEST_CASE_FIXTURE(TestProcess, "a page that the kernel may write is never protected") {
  const uint64_t page = map_page();
  const Range buffer = {page + 100, page + 200};
  SUBCASE("in a call") { kernel_buffer = buffer; }
  SUBCASE("at any time") { generated.keep_writable(buffer); }
  CHECK(translate(page) == 0);
  CHECK(locate(translate(page)).in_gate);
  CHECK(host_allows_write(page));
}

TEST_CASE_FIXTURE(TestProcess, "code ends with its right to run") {
  uint64_t page = 0;
  SUBCASE("protected") { page = map_page(); }
  SUBCASE("checked") { page = map_page({memory::kAllAccess, MAP_SHARED | MAP_ANONYMOUS}); }
  const uint64_t entry = translate(page);
  const PrivateUnit& unit = *locate(entry).private_unit;
  reprotect({page, page + host.page_size}, PROT_READ);
  space.protect({page, page + host.page_size}, PROT_READ);
  CHECK(unit.state != PrivateUnit::State::kLive);
  CHECK(find(page) == 0);
}

// One memfd, with a view to write through and one to run.
struct TwoViews : TestProcess {
  TwoViews() {
    REQUIRE(ftruncate(fd, host.page_size) == 0);
    aliases.notice_memory_file(fd);
    writable = view(PROT_READ | PROT_WRITE);
    runnable = view(PROT_READ | PROT_EXEC);
  }

  uint64_t view(int protection) {
    const uint64_t page = map_page({protection, MAP_SHARED, fd});
    aliases.notice_view(fd, {page, page + host.page_size}, 0);
    return page;
  }

  const int fd = memfd_create("views", 0);
  uint64_t writable = 0;
  uint64_t runnable = 0;
};

TEST_CASE_FIXTURE(TwoViews,
                  "a memfd that was duplicated is checked while it is open, and then protected in every view") {
  aliases.before_use(fd, Aliases::Use::kCopying);
  const int copy = dup(fd);
  close(fd);
  CHECK(locate(translate(runnable)).in_gate);
  close(copy);
  const uint64_t entry = translate(runnable);
  CHECK_FALSE(locate(entry).in_gate);
  CHECK_FALSE(host_allows_write(writable));
  CHECK(generated.allow_writes({writable, writable + 1}));
  CHECK(is_brk(instruction_at(entry)));
}

TEST_CASE_FIXTURE(TwoViews, "an open memfd is protected until its descriptor is used for more than mapping") {
  const uint64_t entry = translate(runnable);
  CHECK_FALSE(locate(entry).in_gate);
  SUBCASE("a new view can write") { view(PROT_READ | PROT_WRITE); }
  SUBCASE("a write") { aliases.before_use(fd, Aliases::Use::kWriting); }
  SUBCASE("a fork") { aliases.before_handing_on(true); }
  CHECK(is_brk(instruction_at(entry)));
  close(fd);
}

TEST_CASE_FIXTURE(TwoViews, "a memfd that may have been handed on stays checked") {
  aliases.before_handing_on(false);
  close(fd);
  CHECK(locate(translate(runnable)).in_gate);
}

}  // namespace
}  // namespace transom::code
