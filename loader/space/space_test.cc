// The guest's 4 KiB pages on kernels with other page sizes and address widths. The stand-in for such a kernel
// holds each call to its rules, and lets the real one do the work.
#include "loader/space/space.h"

#include <doctest/doctest.h>

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <vector>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/space/large_pages.h"
#include "loader/space/resizing.h"

namespace transom {
namespace {

uint64_t host_limit = 0;
uint64_t next_free = 0;  // the stand-in chooses addresses downwards from the top, and never twice

long real(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f) {
  const long result = syscall(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}

uint64_t choose(uint64_t size) { return next_free -= size; }

}  // namespace

long mock_system_call(long number, const uint64_t (&words)[6]) {
  auto [address, size, third, fourth, fifth, sixth] = std::to_array(words);
  if (number == SYS_pread64) return real(number, address, size, third, fourth, 0, 0);
  size = align_up(size, host.page_size);
  if (address % host.page_size != 0) return -EINVAL;
  if (address + size > host_limit) return -ENOMEM;
  if (number == SYS_mmap) {
    if (sixth % host.page_size != 0) return -EINVAL;
    if (address == 0)
      return real(number, choose(size), size, third, fourth | MAP_FIXED_NOREPLACE, fifth, sixth);
  } else if (number == SYS_mremap) {
    third = align_up(third, host.page_size);
    if ((fourth & (MREMAP_MAYMOVE | MREMAP_FIXED)) == MREMAP_MAYMOVE) fifth = choose(third);
    if ((fourth & MREMAP_MAYMOVE) != 0) fourth |= MREMAP_FIXED;
    if (fifth % host.page_size != 0) return -EINVAL;
  }
  return real(number, address, size, third, fourth, fifth, sixth);
}

void assertion_failed(const char* file, int line, const char* condition) {
  FAIL(file, ":", line, ": ", condition);
  std::abort();
}

void* allocate(size_t size) { return std::malloc(size); }
void release(void* block, size_t /*size*/) { std::free(block); }

long map_for_loader(uint64_t address, size_t size, int protection, int flags, int fd, uint64_t offset) {
  return sys(SYS_mmap, address, size, protection, flags, fd, offset);
}

// Through a file, so that the kernel says which bytes cannot be read.
extern "C" long transom_guarded_copy(void* to, const void* from, size_t size) {
  static const int scratch = memfd_create("scratch", 0);
  const ssize_t count = pwrite(scratch, from, size, 0);
  return count > 0 && pread(scratch, to, count, 0) == static_cast<ssize_t>(size) ? 0 : -EFAULT;
}

namespace memory {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kFilePages = 192;
constexpr int kFirstFileByte = 64;  // each page of the file is filled with its number plus this

Space space;

class Kernel {
 public:
  Kernel(uint64_t page_size, unsigned address_bits) {
    host.page_size = std::max<uint64_t>(page_size, getpagesize());
    // The test's own memory lies higher.
    host_limit = uint64_t{1} << address_bits;
    host.stack = host_limit - kMiB;
    next_free = host_limit / 8 * 7;
    space.lay_out();
    for (int page = 0; page < kFilePages; ++page) {
      const std::vector<uint8_t> bytes(kGuestPageSize, kFirstFileByte + page);
      REQUIRE(write(file, bytes.data(), bytes.size()) == kGuestPageSize);
    }
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() {
    space.unmap({0, host_limit});
    close(file);
  }

  [[nodiscard]] Source from_file(uint64_t page, int flags = MAP_PRIVATE) const {
    return {kReadWrite, flags, file, page * kGuestPageSize};
  }

  const int file = memfd_create("pages", 0);
};

bool file_is_mapped() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find("memfd:pages") != std::string::npos;
}

// Random calls on a few host pages, beside a record of what each guest page must hold.
class Trial {
 public:
  explicit Trial(const Kernel& kernel) : kernel_(kernel) {}

  void step() {
    const Span span = any_span();
    switch (random_() % 8) {
      case 0: return map(span, kAnonymous);
      case 1: return map(span, static_cast<int>(random_() % kPages));
      case 2: return map(span, span.first);
      case 3: return remove(span);
      case 4: return scribble(mapped_part(span));
      case 5: return discard(mapped_part(span));
      case 6: return grow(one_region(span));
      default: return move(one_region(span), any_span());
    }
  }

  void check() const {
    for (int i = 0; i < kPages; ++i) {
      const Range page = range_of({i, 1});
      const bool right = (space.regions.find(page.begin) != nullptr) == pages_[i].mapped &&
                         (!pages_[i].mapped || (read_guest<uint8_t>(page.begin) == pages_[i].byte &&
                                                read_guest<uint8_t>(page.end - 1) == pages_[i].byte));
      if (!right) FAIL("page ", i, " is wrong");
    }
  }

 private:
  static constexpr int kPages = 64;
  static constexpr int kAnonymous = -1;

  struct Span {
    int first;
    int count;
  };
  struct Page {
    bool mapped = false;
    int file_page = kAnonymous;
    int byte = 0;
  };

  static Page fresh(int first_file_page, int index) {
    if (first_file_page == kAnonymous) return {true};
    return {true, first_file_page + index, kFirstFileByte + first_file_page + index};
  }

  static Range range_of(Span span) {
    const uint64_t begin = (8 * kGiB) + (span.first * kGuestPageSize);
    return {begin, begin + (span.count * kGuestPageSize)};
  }

  // Half of them begin a host page, where the host can do more of the work.
  Span any_span() {
    const int first = static_cast<int>(align_down(random_() % kPages, random_() % 2 == 0 ? 1 : 16));
    return {first, static_cast<int>(1 + (random_() % std::min(kPages - first, 36)))};
  }

  [[nodiscard]] Span mapped_part(Span span) const {
    int count = 0;
    while (count < span.count && pages_[span.first + count].mapped) ++count;
    return {span.first, count};
  }

  // Short enough that it can grow without leaving the file.
  [[nodiscard]] Span one_region(Span span) const {
    const Range range = range_of(span);
    const Region* region = space.regions.find(range.begin);
    if (region == nullptr || pages_[span.first].file_page + kPages > kFilePages) return {span.first, 0};
    return {span.first, static_cast<int>(region->range.intersection(range).size() / kGuestPageSize)};
  }

  void map(Span span, int file_page) {
    REQUIRE(!failed(
        space.map_over(range_of(span), file_page == kAnonymous ? Source{} : kernel_.from_file(file_page))));
    for (int i = 0; i < span.count; ++i) pages_[span.first + i] = fresh(file_page, i);
  }

  void remove(Span span) {
    REQUIRE(space.unmap(range_of(span)) == 0);
    std::fill_n(&pages_[span.first], span.count, Page{});
  }

  void scribble(Span span) {
    if (span.count == 0) return;
    const Range range = range_of(span);
    const int byte = static_cast<int>(1 + (random_() % (kFirstFileByte - 1)));
    REQUIRE(space.protect(range, kReadWrite) == 0);
    std::memset(to_pointer(range.begin), byte, range.size());
    REQUIRE(space.protect(range, random_() % 2 == 0 ? PROT_READ : kReadWrite) == 0);
    for (int i = 0; i < span.count; ++i) pages_[span.first + i].byte = byte;
  }

  void discard(Span span) {
    if (span.count == 0) return;
    REQUIRE(discard_in_large_pages(space, range_of(span), MADV_DONTNEED) == 0);
    for (Page& page : std::span(pages_).subspan(span.first, span.count)) page = fresh(page.file_page, 0);
  }

  void grow(Span span) {
    const Span grown = {span.first,
                        std::min(span.count + static_cast<int>(1 + (random_() % 20)), kPages - span.first)};
    if (span.count == 0 || grown.count == span.count) return;
    const bool room = std::none_of(&pages_[span.first + span.count], &pages_[span.first] + grown.count,
                                   [](const Page& page) { return page.mapped; });
    REQUIRE(grow_in_place(space, range_of(span), range_of(grown)) ==
            (room ? static_cast<long>(range_of(span).begin) : -ENOMEM));
    for (int i = span.count; room && i < grown.count; ++i)
      pages_[span.first + i] = fresh(pages_[span.first].file_page, i);
  }

  void move(Span from, Span to) {
    if (from.count == 0 || range_of(from).overlaps(range_of(to))) return;
    REQUIRE(move_over(space, range_of(from), range_of(to), MREMAP_MAYMOVE) == range_of(to).begin);
    for (int i = 0; i < to.count; ++i) {
      pages_[to.first + i] = i < from.count ? pages_[from.first + i] : fresh(pages_[from.first].file_page, i);
    }
    std::fill_n(&pages_[from.first], from.count, Page{});
  }

  const Kernel& kernel_;
  std::mt19937 random_{1};
  std::array<Page, kPages> pages_ = {};
};

TEST_CASE("with 16 and 64 KiB pages, each guest page holds what it would with 4 KiB") {
  for (const uint64_t page_size : {16 * kKiB, 64 * kKiB}) {
    const Kernel kernel(page_size, 39);
    Trial trial(kernel);
    for (int step = 0; step < 2000; ++step) {
      INFO("page size ", page_size, ", step ", step);
      trial.step();
      trial.check();
    }
    space.unmap({0, host_limit});
    CHECK_FALSE(file_is_mapped());
  }
}

TEST_CASE("a shared mapping that 64 KiB pages cannot hold is refused, and changes nothing") {
  const Kernel kernel(64 * kKiB, 39);
  const Range page = {8 * kGiB, (8 * kGiB) + host.page_size};
  const Range second = {page.begin + kGuestPageSize, page.begin + (2 * kGuestPageSize)};
  CHECK(space.map_over(page, kernel.from_file(1, MAP_SHARED)) == -EINVAL);
  REQUIRE(!failed(space.map_over(page, kernel.from_file(0))));
  CHECK(space.map_over(second, kernel.from_file(1, MAP_SHARED)) == -EINVAL);
  REQUIRE(!failed(space.map_over(page, kernel.from_file(0, MAP_SHARED))));
  CHECK(space.map_over(second, {}) == -EINVAL);
  CHECK(discard_in_large_pages(space, second, MADV_REMOVE) == -EINVAL);
  CHECK(move_anywhere(space, second, 2 * kGuestPageSize, MREMAP_MAYMOVE) == -EINVAL);
  CHECK(read_guest<uint8_t>(second.begin) == kFirstFileByte + 1);
}

TEST_CASE("a shared mapping that may go anywhere writes to the file at any 4 KiB offset") {
  const Kernel kernel(64 * kKiB, 39);
  const long address = space.map_anywhere(kGuestPageSize, kernel.from_file(5, MAP_SHARED), {});
  REQUIRE(!failed(address));
  *to_pointer<uint8_t>(address) = 7;
  uint8_t byte = 0;
  CHECK(pread(kernel.file, &byte, 1, 5 * kGuestPageSize) == 1);
  CHECK(byte == 7);
}

TEST_CASE("a host page denies what all its guest pages deny") {
  const Kernel kernel(64 * kKiB, 39);
  const uint64_t begin = space.map_anywhere(2 * kGuestPageSize, {}, {});
  REQUIRE(space.protect({begin, begin + kGuestPageSize}, PROT_NONE) == 0);
  CHECK(read_guest<uint8_t>(begin + kGuestPageSize));
  REQUIRE(space.unmap({begin + kGuestPageSize, begin + (2 * kGuestPageSize)}) == 0);
  CHECK_FALSE(read_guest<uint8_t>(begin));
}

TEST_CASE("in 47 bits, the guest has the layout that sanitizers insist on, below the host's own memory") {
  host.stack = (uint64_t{1} << 47) - kMiB;
  Space fresh;
  fresh.lay_out();
  CHECK(Range{0x7f80'0000'0000, host.stack - (64 * kGiB)}.contains(fresh.top));
}

TEST_CASE("in 39 bits, mappings fill the lower half and then the rest, and a hint beyond them is passed over") {
  for (const uint64_t page_size : {4 * kKiB, 64 * kKiB}) {
    const Kernel kernel(page_size, 39);
    const Source reserved = {PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE};
    CHECK(space.top < uint64_t{1} << 38);
    CHECK(space.area.contains(space.map_anywhere(kMiB, {}, {.hint = uint64_t{0xc0} << 32})));
    CHECK(Range{kGiB, 2 * kGiB}.contains(space.map_anywhere(kMiB, {}, {.low = true})));
    CHECK(space.map_over({host_limit, host_limit + kMiB}, {}) == -ENOMEM);
    CHECK(space.area.contains(space.map_anywhere(128 * kGiB, reserved, {})));
    CHECK(Range{space.top, host_limit}.contains(space.map_anywhere(128 * kGiB, reserved, {})));
  }
}

}  // namespace
}  // namespace memory
}  // namespace transom
