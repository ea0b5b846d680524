// When a mapping is a module, and what becomes of its image.
#include <doctest/doctest.h>
#include <unistd.h>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/code/test_process.h"

namespace transom::code {
namespace {

// A library with a page of code, a page of data and another page of code.
struct Library : TestProcess {
  Library() {
    base = space.map_anywhere(3 * host.page_size, {}, {.slack = room_below(3 * host.page_size)});
    for (uint64_t i = 0; i < 3; ++i) {
      const uint64_t at = i * host.page_size;
      headers[i] = {PT_LOAD, static_cast<uint32_t>(i == 1 ? PF_R | PF_W : PF_R | PF_X), at, at, at, 64, 64, 0};
    }
  }

  [[nodiscard]] Range page(uint64_t index) const {
    return {base + (index * host.page_size), base + ((index + 1) * host.page_size)};
  }
  Module* notice(uint64_t index) {
    return modules.notice({}, false, headers, page(index), index * host.page_size);
  }
  Module& complete() {
    notice(0);
    return *notice(2);
  }

  bool offer_image(const Module& module, uint32_t signature) {
    abi::ImageHeader header = {};
    header.magic = abi::kImageMagic;
    header.room = module.layout.image_room();
    header.signature = signature;
    header.size = header.published_size = sizeof header;
    const Descriptor file(memfd_create("image", 0));
    REQUIRE(write(file.get(), &header, sizeof header) == sizeof header);
    return modules.use_image(module.serial, {file.get(), 0, 0});
  }
  Module& with_image() {
    Module& module = complete();
    REQUIRE(offer_image(module, module.layout.signature));
    return module;
  }

  uint64_t base = 0;
  Elf64_Phdr headers[3] = {};
};

TEST_CASE_FIXTURE(Library, "a module holds its code only while all of that is mapped") {
  CHECK(notice(0) == nullptr);
  CHECK(modules.at(base) == nullptr);
  const Module* module = notice(2);
  REQUIRE(module != nullptr);
  CHECK(modules.at(base) == module);
  CHECK(modules.at(page(1).begin) == nullptr);
  forget(page(1));
  CHECK(modules.at(base) == module);
  forget(page(2));
  CHECK(modules.at(base) == nullptr);
}

TEST_CASE_FIXTURE(Library, "code is doubted while it can be written, and afterwards only where it differs") {
  const RangeSet& doubted = complete().doubts.bytes();
  const auto write = [&](uint8_t byte) {
    reprotect(page(0), memory::kAllAccess);
    space.protect(page(0), memory::kAllAccess);
    CHECK(doubted.contains({base, base + 64}));
    *to_pointer<uint8_t>(base + 20) = byte;
    space.protect(page(0), PROT_READ | PROT_EXEC);
    welcome_back(page(0));
  };
  write(1);
  REQUIRE(doubted.ranges().size() == 1);
  CHECK(doubted.ranges()[0] == Range{base + 20, base + 21});
  write(0);
  CHECK(doubted.empty());

  // Too late to save the original.
  space.protect(page(0), memory::kAllAccess);
  *to_pointer<uint8_t>(base + 30) = 1;
  forget({base + 30, base + 31});
  write(0);
  CHECK(doubted.contains({base + 30, base + 31}));
}

TEST_CASE_FIXTURE(Library, "an image lies just below its module, and another module's is refused") {
  const Module& module = complete();
  CHECK_FALSE(offer_image(module, module.layout.signature + 1));
  CHECK(images.at(base - 1) == nullptr);
  CHECK(offer_image(module, module.layout.signature));
  REQUIRE(module.image != nullptr);
  CHECK(module.image->range.end == base);
}

TEST_CASE_FIXTURE(Library, "a module whose gap is taken is named, and wants its image once the gap is free") {
  const Range below = {base - host.page_size, base};
  REQUIRE(!failed(space.map_if_free(below, {})));
  const Module& module = with_image();
  CHECK(module.named);
  CHECK(module.image == nullptr);
  CHECK_FALSE(module.wants_image);
  modules.retry_images_near(below);
  CHECK(module.wants_image);
}

TEST_CASE_FIXTURE(Library, "an image outlives its module while another thread may be in it") {
  const uint64_t serial = with_image().serial;
  readers.add(other_thread);
  REQUIRE(other_thread.enter_guest());
  forget({base, page(2).end});
  CHECK(modules.by_serial(serial) == nullptr);
  REQUIRE(images.at(base - 1) != nullptr);
  CHECK(images.at(base - 1)->retired);
  other_thread.leave_guest();
  readers.dispose_of_unreachable();
  CHECK(images.at(base - 1) == nullptr);
  CHECK(space.regions.find(base - 1) == nullptr);
}

TEST_CASE_FIXTURE(Library, "the switch to ordered code leaves no solo code") {
  const Module& module = with_image();
  const uint64_t generated_code = map_page();
  REQUIRE(translate(generated_code) != 0);
  switch_to_ordered();
  CHECK(module.image == nullptr);
  CHECK(module.wants_image);
  CHECK(find(generated_code) == 0);
  CHECK_FALSE(own_thread.enter_guest());
  own_thread.leave_guest();
  CHECK_FALSE(offer_image(module, module.layout.signature));
}

}  // namespace
}  // namespace transom::code
