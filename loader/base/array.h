#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "loader/base/heap.h"

namespace transom {

// A growing array of plain values. It has no destructor, so that it can be a global: call reset() when done.
template <typename T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  [[nodiscard]] T* begin() const { return items_; }
  [[nodiscard]] T* end() const { return items_ + size_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return items_[index]; }
  T& back() const { return items_[size_ - 1]; }

  T* insert(T* position, T item) {
    const size_t index = position - items_;
    reserve(size_ + 1);
    if (index != size_) std::memmove(items_ + index + 1, items_ + index, (size_ - index) * kItemSize);
    items_[index] = item;
    ++size_;
    return items_ + index;
  }
  void push_back(T item) { insert(end(), item); }
  T* erase(T* first, T* last) {
    if (first != last) std::memmove(first, last, (end() - last) * kItemSize);
    size_ -= last - first;
    return first;
  }
  T* erase(T* position) { return erase(position, position + 1); }
  template <typename Predicate>
  void erase_if(Predicate predicate) {
    size_ = std::remove_if(begin(), end(), predicate) - begin();
  }
  // New items are not cleared.
  void resize(size_t size) {
    reserve(size);
    size_ = size;
  }
  void reset() {
    release(items_, capacity_ * kItemSize);
    *this = {};
  }

 private:
  static constexpr size_t kItemSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

  void reserve(size_t wanted) {
    if (wanted <= capacity_) return;
    const size_t capacity = std::max({wanted, 2 * capacity_, size_t{8}});
    auto* items = static_cast<T*>(allocate(capacity * kItemSize));
    if (size_ != 0) std::memcpy(items, items_, size_ * kItemSize);
    release(items_, capacity_ * kItemSize);
    items_ = items;
    capacity_ = capacity;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace transom
