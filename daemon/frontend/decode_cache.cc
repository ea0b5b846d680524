#include "daemon/frontend/decode_cache.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>

namespace transom::frontend {
namespace {

constexpr unsigned kLongestKey = 7;
constexpr unsigned kTableBits = 16;
constexpr unsigned kProbes = 4;

struct Known {
  uint64_t key;
  DecodeTemplate entry;
};

// A slot never changes once it is filled.
constinit std::array<std::atomic<const Known*>, (1 << kTableBits) + kProbes> table = {};

// Spares most of a search: by its first two bytes, how long the shortest known key is, or 0.
constinit std::array<std::atomic<uint8_t>, 1 << 16> least_sizes = {};

uint64_t word_at(std::span<const uint8_t> bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

// The key's bytes, with a set bit above them to tell how many there are, and the mode at the top.
uint64_t key_of(uint64_t first_bytes, unsigned size, abi::Mode mode) {
  const uint64_t end = uint64_t{1} << (8 * size);
  return (first_bytes & (end - 1)) | end | static_cast<uint64_t>(mode) << 62;
}

auto slots_for(uint64_t key) {
  return std::span(table).subspan((key * 0x9e37'79b9'7f4a'7c15) >> (64 - kTableBits)).first<kProbes>();
}

}  // namespace

const DecodeTemplate* find_template(std::span<const uint8_t> bytes, abi::Mode mode) {
  const uint64_t first_bytes = word_at(bytes, 0);
  const unsigned least = least_sizes[first_bytes & 0xffff].load(std::memory_order_relaxed);
  for (unsigned size = std::max(least, 1U); size <= kLongestKey; ++size) {
    const uint64_t key = key_of(first_bytes, size, mode);
    for (const auto& slot : slots_for(key)) {
      const Known* known = slot.load(std::memory_order_acquire);
      if (known == nullptr) break;
      if (known->key == key) return &known->entry;
    }
  }
  return nullptr;
}

void cache_template(std::span<const uint8_t> bytes, const DecodeTemplate& entry) {
  if (entry.key_size > kLongestKey) return;
  // If a race leaves this too high, the shorter instruction is decoded afresh and lowers it again.
  std::atomic<uint8_t>& least = least_sizes[word_at(bytes, 0) & 0xffff];
  if (const uint8_t known = least.load(std::memory_order_relaxed); known == 0 || known > entry.key_size)
    least.store(entry.key_size, std::memory_order_relaxed);
  const uint64_t key = key_of(word_at(bytes, 0), entry.key_size, entry.example.mode);
  auto fresh = std::make_unique<Known>(Known{key, entry});
  for (auto& slot : slots_for(key)) {
    const Known* other = nullptr;
    if (slot.compare_exchange_strong(other, fresh.get())) return static_cast<void>(fresh.release());
    if (other->key == key) return;
  }
}

void DecodeTemplate::decode(std::span<const uint8_t> bytes, uint64_t address, Instruction& instruction) const {
  instruction = example;
  instruction.address = address;
  for (const Field& field : fields) {
    if (field.bits == 0) break;
    const unsigned unused = 64 - field.bits;
    const uint64_t high = word_at(bytes, field.offset) << unused;
    const uint64_t value = field.is_signed ? static_cast<int64_t>(high) >> unused : high >> unused;
    instruction.operands[field.operand].value =
        static_cast<int64_t>(value + (field.is_relative ? instruction.next() : 0));
  }
}

}  // namespace transom::frontend
