#include "daemon/cache/cache.h"

#include <doctest/doctest.h>
#include <fcntl.h>

#include "backends/aarch64/unit_writer.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/image_file.h"
#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "tests/support/mutation.h"
#include "tests/support/process.h"

namespace transom::cache {
namespace {

constexpr uint64_t kBase = 0x40'0000;
constexpr abi::Scope kFunctions = abi::Scope::kFunctions;
const abi::ImageHeader kEmpty = empty_image({1, 2, 3}, {}, {.first_page = kBase, .code_size = 4096});

// A unit with `count` entries, at every fourth guest byte from `first`.
translator::Unit unit_with(uint64_t first, uint32_t count) {
  aarch64::Tables tables;
  for (uint32_t at = 0; at < 4 * count; at += 4) tables.entries.push_back({first + at, at, false, true});
  translator::Unit unit;
  unit.bytes = aarch64::write_unit(std::vector<uint8_t>(size_t{4} * count), tables, first, first + (4 * count));
  return unit;
}

void append(ImageFile& image, uint64_t first, uint32_t count, Recipe recipe = {}) {
  recipe.wanted = {first};
  image.append(make_record(image.view().header(), 0, recipe, unit_with(first, count)));
}

std::unique_ptr<ImageFile> new_image(const std::string& path) {
  auto image = ImageFile::draft(path, kEmpty);
  image->publish();
  return image;
}

void add_module(Cache& cache, const Store& store, uint8_t number, size_t size, time_t last_use) {
  cache.reserve(store, size);
  store.create();
  const std::string path = store.image_path({number}, {});
  test::write_file(path, std::string(size, 'x'));
  const timespec times[] = {{last_use, 0}, {last_use, 0}};
  REQUIRE(utimensat(AT_FDCWD, path.c_str(), times, 0) == 0);
}

TEST_CASE("the hash is SHA-256") {
  const std::array<uint8_t, 3> text = {'a', 'b', 'c'};
  CHECK(name_of(sha256({std::span(text).first(1), std::span(text).subspan(1)})) ==
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_CASE("every entry of a long log is found, in its own scope only") {
  const test::ScratchFolder folder;
  const auto image = new_image(folder / "image");
  for (uint64_t unit = 0; unit < 300; ++unit) append(*image, kBase + (unit * 40), 10);
  append(*image, kBase + 1, 1, {.scope = abi::Scope::kPreciseBlock});
  const abi::ImageView view = image->view();
  for (uint64_t address = kBase; address < kBase + 12'000; address += 4) {
    const auto found = view.find(address, kFunctions);
    REQUIRE(found);
    REQUIRE(found.unit->guest_base + found.entry->guest_offset == address);
    REQUIRE(view.unit_at(reinterpret_cast<const char*>(found.entry) -
                         reinterpret_cast<const char*>(&view.header())) == found.unit);
  }
  CHECK(view.find(kBase + 1, abi::Scope::kPreciseBlock));
  CHECK(!view.find(kBase + 1, kFunctions));
  CHECK(!view.find(kBase, abi::Scope::kPreciseBlock));
  CHECK(!view.find(kBase + (uint64_t{1} << 32), kFunctions));
}

TEST_CASE("the main record goes before the log") {
  const test::ScratchFolder folder;
  const auto image = new_image(folder / "image");
  append(*image, kBase, 1);
  append(*image, kBase, 5, {.kind = RecordKind::kWholeModule});
  CHECK(image->view().find(kBase, kFunctions).unit->entry_count == 5);
}

TEST_CASE("a record that does not fit leaves the image as it was") {
  const test::ScratchFolder folder;
  const auto image = new_image(folder / "image");
  CHECK_THROWS(append(*image, kBase, kEmpty.room / 12));
  CHECK(image->is_current());
  CHECK(image->view().size() == sizeof kEmpty);
}

TEST_CASE("a write by anyone else breaks the seal, and the image is checked again") {
  const test::ScratchFolder folder;
  const auto image = new_image(folder / "image");
  append(*image, kBase, 10);
  CHECK(ImageFile::open(folder / "image", kEmpty, false));
  CHECK(!ImageFile::open(folder / "image", empty_image({9}, {}, {.code_size = 4096}), false));
  REQUIRE(pwrite(posix::open_file(folder / "image", O_WRONLY).get(), "x", 1, sizeof kEmpty + 100) == 1);
  CHECK(!image->is_current());
  CHECK(!ImageFile::open(folder / "image", kEmpty, true));
}

TEST_CASE("fuzz: an image that passes the check gives no entry that the original does not") {
  const test::ScratchFolder folder;
  const auto image = new_image(folder / "image");
  append(*image, kBase, 8, {.kind = RecordKind::kWholeModule});
  for (uint64_t unit = 1; unit < 8; ++unit) append(*image, kBase + (unit * 32), 8);
  const posix::Buffer original = posix::read_file(folder / "image");
  test::Mutator mutator;
  size_t rejected = 0;
  for (size_t round = 0; round < mutator.rounds(20'000); ++round) {
    const std::vector<uint8_t> bytes = mutator.mutate(original.bytes());
    if (!is_sound_image(bytes, kEmpty)) {
      ++rejected;
      continue;
    }
    for (uint64_t address = kBase; address < kBase + 300; ++address) {
      const auto found = abi::ImageView(bytes.data()).find(address, kFunctions);
      const auto right = image->view().find(address, kFunctions);
      if (found && !(right && std::memcmp(found.unit, right.unit, right.unit->size) == 0))
        FAIL("round ", round);
    }
  }
  CHECK(rejected > mutator.rounds(20'000) * 9 / 10);
}

TEST_CASE("the least recently used goes first, and files that are not the cache's stay") {
  const test::ScratchFolder folder;
  Cache cache({.root = folder.path(), .size_limit = 100 * kBlockSize});
  const Store store = cache.public_store();
  add_module(cache, store, 1, 30 * kBlockSize, 3000);
  add_module(cache, store, 2, 30 * kBlockSize, 1000);
  add_module(cache, store, 3, 30 * kBlockSize, 2000);
  test::write_file(store.sources() + "/notes.txt", "mine");
  add_module(cache, store, 4, 30 * kBlockSize, 4000);
  for (const uint8_t number : {1, 2, 3, 4})
    CHECK(posix::exists(store.image_path({number}, {})) == (number != 2));
  CHECK(posix::exists(store.sources() + "/notes.txt"));
  CHECK_THROWS_WITH(cache.reserve(store, 60 * kBlockSize),
                    "245760 bytes at once is more than half of cache_size");
}

TEST_CASE("a user past their share loses their own images, not another's") {
  const test::ScratchFolder folder;
  Cache cache({.root = folder.path(), .system = true, .user_size_limit = 100 * kBlockSize});
  add_module(cache, cache.store_of(1), 1, 40 * kBlockSize, 1);
  for (uint8_t number = 1; number < 10; ++number)
    add_module(cache, cache.store_of(2), number, 40 * kBlockSize, 10 + number);
  CHECK(total_bytes(list_holdings({cache.store_of(1)})) == 40 * kBlockSize);
  CHECK(total_bytes(list_holdings({cache.store_of(2)})) == 80 * kBlockSize);
}

TEST_CASE("the memo of an earlier boot and links to nothing are removed") {
  const test::ScratchFolder folder;
  Cache cache({.root = folder.path()});
  const Store store = cache.public_store();
  add_module(cache, store, 1, 1, 1);
  const std::string earlier = store.images() + "/00000000-0000-0000";
  store.link(store.memo_path(abi::ModuleId{1}, {}), store, {1}, {});
  REQUIRE(rename(store.memo().c_str(), earlier.c_str()) == 0);
  store.create();
  for (const uint8_t number : {1, 2})
    store.link(store.memo_path(abi::ModuleId{number}, {}), store, {number}, {});
  remove_litter(store);
  CHECK(!posix::exists(earlier));
  CHECK(posix::list_directory(store.memo()) == std::vector{name_of({1}, {})});
}

}  // namespace
}  // namespace transom::cache
