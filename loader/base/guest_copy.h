// Access to memory at addresses that the guest chose. Each function fails where the kernel would say EFAULT.
// They work once the host's fault handlers are installed, and a handler may call them only with SIGSEGV and
// SIGBUS unblocked. Only reads may be made with code::process_memory locked, unless the runtime has been told
// to repair nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "loader/base/bits.h"

extern "C" {
long transom_guarded_copy(void* to, const void* from, size_t size);
long transom_guarded_copy_string(char* to, const char* from, size_t capacity);
// A compare-and-swap of 16 aligned bytes, as a full barrier. Gives 0, kSwapMismatch or -EFAULT.
long transom_guarded_swap(unsigned __int128 expected, unsigned __int128 desired, void* block);
// A fault between the first of these routines and this label goes on here, and returns -EFAULT.
void transom_guarded_fault();
}

namespace transom {

inline constexpr long kSwapMismatch = 1;

[[nodiscard]] inline bool copy_from_guest(void* to, uint64_t from, size_t size) {
  return transom_guarded_copy(to, to_pointer(from), size) == 0;
}

[[nodiscard]] inline bool copy_to_guest(uint64_t to, const void* from, size_t size) {
  return transom_guarded_copy(to_pointer(to), from, size) == 0;
}

// The string's length; -EFAULT; or -ENAMETOOLONG if it and its NUL need more than `capacity` bytes.
[[nodiscard]] inline long copy_string_from_guest(char* to, uint64_t from, size_t capacity) {
  return transom_guarded_copy_string(to, to_pointer<char>(from), capacity);
}

template <typename T>
[[nodiscard]] std::optional<T> read_guest(uint64_t address) {
  T value;
  if (!copy_from_guest(&value, address, sizeof value)) return std::nullopt;
  return value;
}

template <typename T>
[[nodiscard]] bool write_guest(uint64_t address, const T& value) {
  return copy_to_guest(address, &value, sizeof value);
}

}  // namespace transom
