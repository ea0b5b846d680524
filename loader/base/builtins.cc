// The library functions that the compiler and the standard headers call. A C library's versions would
// overwrite the guest's vector registers.
#include <cstddef>
#include <cstdint>

namespace {

using Word [[gnu::may_alias, gnu::aligned(1)]] = uint64_t;
using Pair [[gnu::may_alias, gnu::aligned(1)]] = unsigned __int128;

}  // namespace

extern "C" {

// It copies upwards, which memmove relies on.
void* memcpy(void* destination, const void* source, size_t size) {
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
  for (; size >= sizeof(Pair); size -= sizeof(Pair), to += sizeof(Pair), from += sizeof(Pair)) {
    *reinterpret_cast<Pair*>(to) = *reinterpret_cast<const Pair*>(from);
  }
  if (size >= sizeof(Word)) {
    *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
    size -= sizeof(Word), to += sizeof(Word), from += sizeof(Word);
  }
  for (size_t i = 0; i < size; ++i) to[i] = from[i];
  return destination;
}

void* memmove(void* destination, const void* source, size_t size) {
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
  if (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) >= size)
    return memcpy(to, from, size);
  while (size >= sizeof(Pair)) {
    size -= sizeof(Pair);
    *reinterpret_cast<Pair*>(to + size) = *reinterpret_cast<const Pair*>(from + size);
  }
  while (size-- != 0) to[size] = from[size];
  return destination;
}

void* memset(void* destination, int value, size_t size) {
  auto* to = static_cast<char*>(destination);
  const uint64_t word = static_cast<uint8_t>(value) * 0x0101'0101'0101'0101U;
  for (; size >= 4 * sizeof(Word); size -= 4 * sizeof(Word), to += 4 * sizeof(Word)) {
    auto* words = reinterpret_cast<Word*>(to);
    words[0] = words[1] = words[2] = words[3] = word;
  }
  for (; size >= sizeof(Word); size -= sizeof(Word), to += sizeof(Word)) *reinterpret_cast<Word*>(to) = word;
  for (size_t i = 0; i < size; ++i) to[i] = static_cast<char>(value);
  return destination;
}

int memcmp(const void* first, const void* second, size_t size) {
  const auto* left = static_cast<const uint8_t*>(first);
  const auto* right = static_cast<const uint8_t*>(second);
  constexpr size_t kBlock = 4 * sizeof(Pair);
  for (; size >= kBlock; size -= kBlock, left += kBlock, right += kBlock) {
    const auto* some = reinterpret_cast<const Pair*>(left);
    const auto* other = reinterpret_cast<const Pair*>(right);
    if (some[0] != other[0] || some[1] != other[1] || some[2] != other[2] || some[3] != other[3]) break;
  }
  size_t i = 0;
  while (i + sizeof(Word) <= size &&
         *reinterpret_cast<const Word*>(left + i) == *reinterpret_cast<const Word*>(right + i)) {
    i += sizeof(Word);
  }
  for (; i < size; ++i) {
    if (left[i] != right[i]) return left[i] - right[i];
  }
  return 0;
}

void* memchr(const void* bytes, int value, size_t size) {
  for (const auto* next = static_cast<const uint8_t*>(bytes); size != 0; --size, ++next) {
    if (*next == static_cast<uint8_t>(value)) return const_cast<uint8_t*>(next);
  }
  return nullptr;
}

size_t strlen(const char* text) {
  const char* next = text;
  for (; reinterpret_cast<uintptr_t>(next) % sizeof(Word) != 0; ++next) {
    if (*next == '\0') return next - text;
  }
  // An aligned word cannot reach into another page.
  for (;; next += sizeof(Word)) {
    const uint64_t word = *reinterpret_cast<const Word*>(next);
    const uint64_t zeros = (word - 0x0101'0101'0101'0101U) & ~word & 0x8080'8080'8080'8080U;
    if (zeros != 0) return next - text + __builtin_ctzll(zeros) / 8;
  }
}

int strcmp(const char* left, const char* right) {
  while (*left != '\0' && *left == *right) ++left, ++right;
  return static_cast<uint8_t>(*left) - static_cast<uint8_t>(*right);
}

// libgcc's goes through a vector register.
int __popcountdi2(uint64_t value) {
  value -= value >> 1 & 0x5555'5555'5555'5555;
  value = (value & 0x3333'3333'3333'3333) + (value >> 2 & 0x3333'3333'3333'3333);
  return static_cast<int>(((value + (value >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56);
}

}  // extern "C"
