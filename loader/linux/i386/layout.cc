#include "loader/linux/i386/layout.h"

#include <algorithm>
#include <cstring>

#include "loader/base/bits.h"

namespace transom::os::i386 {
namespace {

constexpr char kFields[][16] = {
#define STRUCTURE(name, fields) fields,
#include "loader/linux/i386/structures.def"
};

constexpr Sizes sizes_of_field(char letter) {
  switch (letter) {
    case 'b': return {1, 1};
    case 'h': return {2, 2};
    case 'g': return {2, 4};
    case 'i': return {4, 4};
    case 'q':
    case 'n': return {8, 8};
    default: return {4, 8};
  }
}

// Calls visit(letter, offsets) for each field, and returns the whole structure's sizes.
template <typename Visit>
constexpr Sizes for_each_field(const char* fields, Visit visit) {
  constexpr size_t kStrictestOnI386 = 4;
  Sizes offsets = {0, 0};
  Sizes strictest = {1, 1};
  for (; *fields != '\0'; ++fields) {
    unsigned count = 0;
    for (; *fields <= '9'; ++fields) count = (10 * count) + (*fields - '0');
    const Sizes sizes = sizes_of_field(*fields);
    const Sizes alignment = {std::min(sizes.narrow, kStrictestOnI386), sizes.wide};
    strictest = {std::max(strictest.narrow, alignment.narrow), std::max(strictest.wide, alignment.wide)};
    offsets = {align_up(offsets.narrow, alignment.narrow), align_up(offsets.wide, alignment.wide)};
    for (unsigned left = std::max(count, 1U); left != 0; --left) {
      visit(*fields, offsets);
      offsets = {offsets.narrow + sizes.narrow, offsets.wide + sizes.wide};
    }
  }
  return {align_up(offsets.narrow, strictest.narrow), align_up(offsets.wide, strictest.wide)};
}

struct ShortSizes {
  uint16_t narrow;
  uint16_t wide;
};

constexpr ShortSizes measure(const char* fields) {
  const Sizes sizes = for_each_field(fields, [](char, Sizes) {});
  return {static_cast<uint16_t>(sizes.narrow), static_cast<uint16_t>(sizes.wide)};
}

constexpr ShortSizes kSizes[] = {
#define STRUCTURE(name, fields) measure(fields),
#include "loader/linux/i386/structures.def"
};
static_assert(std::ranges::max(kSizes, {}, &ShortSizes::wide).wide == kLargestStructure);

uint64_t load(const void* structure, size_t offset, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, static_cast<const char*>(structure) + offset, size);
  return value;
}

void store(void* structure, size_t offset, size_t size, uint64_t value) {
  std::memcpy(static_cast<char*>(structure) + offset, &value, size);
}

uint64_t widen_field(char letter, uint64_t value) {
  switch (letter) {
    case 'l': return static_cast<int32_t>(value);
    case 'm': return value == UINT32_MAX ? UINT64_MAX : value;
    case 'n': return static_cast<uint32_t>(value);
    case 'g': return widen_id(value);
    default: return value;
  }
}

uint64_t narrow_field(char letter, uint64_t value) {
  switch (letter) {
    case 'l':
    case 'u': return static_cast<uint32_t>(value);
    case 'm': return std::min<uint64_t>(value, UINT32_MAX);
    case 'g': return narrow_id(value);
    default: return value;
  }
}

}  // namespace

Sizes sizes_of(Layout layout) { return {kSizes[layout].narrow, kSizes[layout].wide}; }

void widen(Layout layout, const void* narrow, void* wide) {
  for_each_field(kFields[layout], [&](char letter, Sizes offsets) {
    const Sizes sizes = sizes_of_field(letter);
    store(wide, offsets.wide, sizes.wide, widen_field(letter, load(narrow, offsets.narrow, sizes.narrow)));
  });
}

bool narrow(Layout layout, const void* wide, void* narrow) {
  bool fits = true;
  for_each_field(kFields[layout], [&](char letter, Sizes offsets) {
    const Sizes sizes = sizes_of_field(letter);
    const uint64_t value = load(wide, offsets.wide, sizes.wide);
    const uint64_t cut = narrow_field(letter, value);
    store(narrow, offsets.narrow, sizes.narrow, cut);
    fits = fits && (value == UINT64_MAX || value == widen_field(letter, cut));
  });
  return fits;
}

}  // namespace transom::os::i386
