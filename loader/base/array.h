#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "loader/base/assert.h"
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
  T& operator[](size_t index) const {
    TRANSOM_ASSERT(index < size_);
    return items_[index];
  }
  T& back() const { return (*this)[size_ - 1]; }

  T* insert(T* position, T item) {
    const size_t index = position - items_;
    TRANSOM_ASSERT(index <= size_);
    reserve(size_ + 1);
    if (index != size_) std::memmove(items_ + index + 1, items_ + index, (size_ - index) * kItemSize);
    items_[index] = item;
    ++size_;
    return items_ + index;
  }
  void push_back(T item) { insert(end(), item); }
  T* erase(T* first, T* last) {
    TRANSOM_ASSERT(begin() <= first && first <= last && last <= end());
    if (first != last) std::memmove(first, last, (end() - last) * kItemSize);
    size_ -= last - first;
    return first;
  }
  T* erase(T* position) { return erase(position, position + 1); }
  // These two move the items on the shorter side, so no pointer into the array survives them.
  void insert_at(size_t index, T item) {
    if (2 * index >= size_) return static_cast<void>(insert(items_ + index, item));
    if (spare_ == 0) reallocate(size_, std::min(capacity_, 2 * size_));
    --items_, --spare_, ++size_, ++capacity_;
    std::memmove(items_, items_ + 1, index * kItemSize);
    items_[index] = item;
  }
  void erase_at(size_t first, size_t last) {
    const size_t count = last - first;
    if (count == 0 || first >= size_ - last) return static_cast<void>(erase(items_ + first, items_ + last));
    std::memmove(items_ + count, items_, first * kItemSize);
    items_ += count, spare_ += count, size_ -= count, capacity_ -= count;
  }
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
    release(items_ - spare_, (spare_ + capacity_) * kItemSize);
    *this = {};
  }

 private:
  static constexpr size_t kItemSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

  static constexpr size_t kLeastRoom = 8;

  void reserve(size_t wanted) {
    if (wanted > capacity_) reallocate(std::min(spare_, size_), std::max({wanted, 2 * capacity_, kLeastRoom}));
  }

  void reallocate(size_t spare, size_t capacity) {
    T* items = static_cast<T*>(allocate((spare + capacity) * kItemSize)) + spare;
    if (size_ != 0) std::memcpy(items, items_, size_ * kItemSize);
    release(items_ - spare_, (spare_ + capacity_) * kItemSize);
    items_ = items;
    spare_ = spare;
    capacity_ = capacity;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;  // from items_ on
  size_t spare_ = 0;     // room before items_
};

}  // namespace transom
