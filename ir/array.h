// The translator's std::vector, for plain data. Appending takes only a few instructions, because there is
// always room for one more element and growing comes afterwards. A short Scratch array costs no allocation.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

namespace transom::ir {

// The first `kInlineBytes` lie in the object itself.
template <typename T, size_t kInlineBytes = 0>
class Array {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));

 public:
  Array() {
    if (capacity_ == 0) grow(0);
  }
  explicit Array(uint32_t count) : Array() { resize(count); }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    if (is_on_heap()) std::free(data_);
  }

  void swap(Array& other) noexcept
    requires(kInlineBytes == 0)
  {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  T& back() { return data_[size_ - 1]; }
  T& operator[](size_t index) { return data_[index]; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] const T* begin() const { return data_; }
  [[nodiscard]] const T* end() const { return data_ + size_; }
  const T& operator[](size_t index) const { return data_[index]; }

  // The elements stay where they are until there are more than `count`.
  void reserve(uint32_t count) {
    if (count >= capacity_) [[unlikely]]
      grow(count);
  }
  // Appends what a function gives, which spares a copy.
  template <typename Make>
  [[gnu::always_inline]] T& push_made(Make make) {
    const uint32_t index = size_;
    new (data_ + index) T(make());
    reserve(size_ = index + 1);
    return data_[index];
  }
  [[gnu::always_inline]] T& push_back(const T& element) {
    return push_made([&] { return element; });
  }
  T pop_back() { return data_[--size_]; }
  void truncate(uint32_t count) { size_ = count; }
  void clear() { size_ = 0; }
  // The bytes of the new elements are zero.
  void resize(uint32_t count) {
    reserve(count);
    if (count > size_) std::memset(static_cast<void*>(end()), 0, sizeof(T) * (count - size_));
    size_ = count;
  }
  void assign(uint32_t count, T element) {
    reserve(count);
    size_ = count;
    std::fill_n(data_, count, element);
  }

 private:
  static constexpr uint32_t kInlineCount = kInlineBytes / sizeof(T);

  [[nodiscard]] bool is_on_heap() const { return capacity_ > kInlineCount; }

  [[gnu::noinline, gnu::cold]] void grow(size_t count) {
    constexpr size_t kLeastCapacity = 64;
    const size_t capacity = std::max({count + 1, size_t{2} * capacity_, kLeastCapacity});
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    void* const grown = std::realloc(is_on_heap() ? data_ : nullptr, sizeof(T) * capacity);
    if (grown == nullptr) throw std::bad_alloc();
    if (!is_on_heap()) std::memcpy(grown, data_, sizeof(T) * size_);
    data_ = static_cast<T*>(grown);
    capacity_ = capacity;
  }

  T* data_ = reinterpret_cast<T*>(&inline_);
  uint32_t size_ = 0;
  uint32_t capacity_ = kInlineCount;
  alignas(T) std::array<std::byte, kInlineBytes> inline_;
};

// For what a pass keeps on the stack.
template <typename T>
using Scratch = Array<T, 2048>;

}  // namespace transom::ir
