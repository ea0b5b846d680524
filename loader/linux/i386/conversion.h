// What an i386 call is made of: x86-64 calls, and x86-64 copies of the memory that its arguments point to.
//
// Each copy has an address() to pass on. That is null for a null pointer, and a bad one if the guest's memory
// cannot be read, so the x86-64 call reports errors in its own order.
#pragma once

#include "loader/base/function_ref.h"
#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/linux/calls.h"
#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/interception.h"

namespace transom::os::i386 {

inline constexpr Address kBadAddress = 1;

struct WideName {
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval WideName(const char* name) : number(os::number_of(name)) {}

  uint32_t number;
};

// wide("close", fd) does all that the guest's own x86-64 call would, past any tracer or filter.
template <typename... Words>
long wide(WideName name, Words... words) {
  return perform_widened({name.number, {to_word(words)...}});
}

// Gives `result`, or EFAULT if that is a success and the value cannot be written.
template <typename T>
long answer(long result, Address address, const T& value) {
  return result < 0 || write_guest(address, value) ? result : -EFAULT;
}

// Memory for the length of a call. It is not cleared.
class Scratch {
 public:
  explicit Scratch(size_t size);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <typename T = char>
  [[nodiscard]] T* get() const {
    return static_cast<T*>(bytes_);
  }
  [[nodiscard]] Address address() const { return to_address(bytes_); }

 private:
  size_t size_;
  void* bytes_;
  alignas(16) char small_[64];
};

class Structure {
 public:
  Structure(Argument argument, Address guest);
  Structure(const Structure&) = delete;
  Structure& operator=(const Structure&) = delete;
  ~Structure() = default;

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] bool is_sound() const { return address_ > kBadAddress; }
  template <typename T>
  [[nodiscard]] T& as() {
    static_assert(sizeof(T) <= sizeof wide_);
    return *reinterpret_cast<T*>(wide_);
  }

  // Gives the guest what the call has written, and returns the call's result or EFAULT.
  [[nodiscard]] long finish(long result) const;
  // The same, but a value that does not fit is EOVERFLOW.
  [[nodiscard]] long finish_exactly(long result) const;

 private:
  [[nodiscard]] bool is_for_guest(long result) const;

  Argument argument_;
  Address guest_;
  Address address_ = 0;
  alignas(8) char wide_[kLargestStructure];
};

// Runs call(word), with the address of a copy if the argument is a structure.
long with_copy(Argument argument, uint64_t word, FunctionRef<long(uint64_t)> call);

// An array that the kernel only reads. One that is longer than `most` is for the call to refuse.
class Elements {
 public:
  static constexpr uint32_t kMostVectors = 1024;

  Elements(Layout layout, Address guest, uint32_t count, uint32_t most);

  [[nodiscard]] Address address() const { return address_; }

 private:
  Scratch wide_;
  Address address_;
};

// A set of descriptors, nodes or processors, which is whole 4-byte words on i386 and 8-byte ones on x86-64.
class Bitmap {
 public:
  Bitmap(Address guest, uint64_t bits);

  [[nodiscard]] Address address() const { return address_; }
  // For one that a successful call has written.
  [[nodiscard]] long finish(long result) const;

 private:
  Address guest_;
  size_t copied_size_;  // 0 if the guest's own will do
  Scratch wide_;
  Address address_;
};

}  // namespace transom::os::i386
