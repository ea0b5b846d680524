// Strings of bounded size, built without a heap.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace transom {

// Lower-case hexadecimal, padded with zeros to `digits` and with no prefix.
struct Hex {
  uint64_t value;
  unsigned digits = 1;
};

// Always NUL-terminated. What does not fit is dropped, and overflowed() says so.
template <size_t Capacity>
class Text {
 public:
  Text() { bytes_[0] = '\0'; }
  template <typename... Parts>
  explicit Text(const Parts&... parts) : Text() {
    append(parts...);
  }

  // Each part is a string, a character, an integer (written in decimal) or a Hex.
  template <typename... Parts>
  Text& append(const Parts&... parts) {
    (put(parts), ...);
    return *this;
  }
  void truncate(size_t size) {
    size_ = size;
    bytes_[size] = '\0';
    overflowed_ = false;
  }

  [[nodiscard]] const char* c_str() const { return bytes_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool overflowed() const { return overflowed_; }
  [[nodiscard]] std::string_view view() const { return {bytes_, size_}; }

 private:
  [[gnu::noinline]] void put(std::string_view part) {
    size_t size = part.size();
    if (size > Capacity - 1 - size_) {
      size = Capacity - 1 - size_;
      overflowed_ = true;
    }
    std::memcpy(bytes_ + size_, part.data(), size);
    size_ += size;
    bytes_[size_] = '\0';
  }
  void put(char character) { put(std::string_view(&character, 1)); }
  void put(Hex number) { put_number(number.value, 16, number.digits); }
  template <size_t Other>
  void put(const Text<Other>& text) {
    put(text.view());
  }
  template <std::integral Integer>
  void put(Integer number) {
    auto magnitude = static_cast<uint64_t>(number);
    if constexpr (std::signed_integral<Integer>) {
      if (number < 0) {
        put('-');
        magnitude = -magnitude;
      }
    }
    put_number(magnitude, 10, 1);
  }
  [[gnu::noinline]] void put_number(uint64_t value, unsigned base, unsigned width) {
    char digits[24];
    size_t count = 0;
    for (; (value != 0 || count < width) && count < sizeof digits; value /= base) {
      digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    }
    put(std::string_view(digits + sizeof digits - count, count));
  }

  size_t size_ = 0;
  bool overflowed_ = false;
  char bytes_[Capacity];
};

using Path = Text<4096>;

// What follows `prefix` in a NUL-terminated string, or null if it starts otherwise.
constexpr const char* after_prefix(const char* text, std::string_view prefix) {
  for (const char expected : prefix) {
    if (*text++ != expected) return nullptr;
  }
  return text;
}

constexpr std::optional<uint64_t> parse_decimal(std::string_view digits) {
  if (digits.empty()) return std::nullopt;
  uint64_t value = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9' || __builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, digit - '0', &value)) {
      return std::nullopt;
    }
  }
  return value;
}

}  // namespace transom
