#include "loader/code/doubts.h"

#include <algorithm>
#include <cstring>

#include "loader/base/function_ref.h"
#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

constexpr uint64_t kMostDoubted = 256 * kKiB;
// Changes this close together count as one.
constexpr uint64_t kLeastGap = 8;

void for_each_page(Range segment, Range range, FunctionRef<void(Range part)> visit) {
  const Range pages = range.widened(kGuestPageSize);
  for (uint64_t page = pages.begin; page < pages.end; page += kGuestPageSize)
    visit(segment.intersection({page, page + kGuestPageSize}));
}

// A file's mapping may reach past its end.
bool is_readable(uint64_t address) {
  uint8_t byte = 0;
  return copy_from_guest(&byte, address, 1);
}

}  // namespace

Doubts::~Doubts() {
  for (const Original& original : originals_) release(original.bytes, original.range.size());
  originals_.reset();
  doubted_.reset();
  awaited_.reset();
  conclude();
}

Doubts::Original* Doubts::position_of(Range part) const {
  return std::ranges::lower_bound(originals_, part.begin, {},
                                  [](const Original& some) { return some.range.begin; });
}

bool Doubts::is_known(Range part) const {
  const Original* position = position_of(part);
  return position != originals_.end() && position->range == part;
}

// `from` is 0 if it is too late.
void Doubts::save(Range part, uint64_t from) {
  auto* bytes = from == 0 ? nullptr : static_cast<uint8_t*>(allocate(part.size()));
  if (bytes != nullptr && !copy_from_guest(bytes, from, part.size()))
    release(std::exchange(bytes, nullptr), part.size());
  originals_.insert(position_of(part), {part, bytes});
}

void Doubts::conclude() {
  uint64_t size = 0;
  for (const Range range : doubted_.ranges()) size += range.size();
  overwhelming_ = size > kMostDoubted;
  if (awaited_.empty() && !file_.empty()) {
    sys(SYS_munmap, file_.begin, file_.size());
    file_ = {};
  }
}

void Doubts::expect_from(Range file) { file_ = file; }

void Doubts::expect(Range segment) {
  awaited_.add(segment);
  doubted_.add(segment);
  conclude();
}

void Doubts::suspect(Range segment, Range range) {
  for_each_page(segment, range, [&](Range part) {
    if (!awaited_.overlaps(part) && !is_known(part)) save(part, part.begin);
  });
  doubted_.add(range);
  conclude();
}

void Doubts::lose(Range segment, Range range) {
  for_each_page(segment, range, [&](Range part) {
    if (!awaited_.overlaps(part) && !is_known(part)) save(part, 0);
  });
  doubted_.add(range);
  conclude();
}

void Doubts::trust(Range range) {
  originals_.erase_if([&](const Original& original) {
    if (range.contains(original.range)) release(original.bytes, original.range.size());
    return range.contains(original.range);
  });
  awaited_.remove(range);
  doubted_.remove(range);
  conclude();
}

void Doubts::compare(Range part, uint64_t in_file) {
  if (awaited_.overlaps(part)) {
    if (!is_readable(in_file) || !is_readable(in_file + part.size() - 1)) return;
    awaited_.remove(part);
    if (std::memcmp(to_pointer(in_file), to_pointer(part.begin), part.size()) == 0)
      return doubted_.remove(part);
    save(part, in_file);
  }
  if (!is_known(part) || position_of(part)->bytes == nullptr) return;
  Original* original = position_of(part);
  doubted_.remove(part);
  if (std::memcmp(original->bytes, to_pointer(part.begin), part.size()) == 0) {
    release(original->bytes, part.size());
    originals_.erase(original);
    return;
  }
  uint64_t last = 0;
  for (uint64_t address = part.begin; address < part.end; ++address) {
    if (*to_pointer<uint8_t>(address) == original->bytes[address - part.begin]) continue;
    doubted_.add({address - last < kLeastGap ? last : address, address + 1});
    last = address;
  }
}

void Doubts::review(Range segment, uint64_t offset, Range range) {
  if (!doubted_.overlaps(range)) return;
  has_compared_ = true;
  for_each_page(segment, range, [&](Range part) {
    if (doubted_.overlaps(part) && is_readable(part.begin))
      compare(part, file_.begin + offset + (part.begin - segment.begin));
  });
  conclude();
}

}  // namespace transom::code
