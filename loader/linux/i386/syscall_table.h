// i386/syscalls.def as tables, indexed by i386 call number.
#pragma once

#include "loader/linux/i386/layout.h"
#include "loader/linux/syscall_table.h"

namespace transom::os::i386 {

// How an argument of the x86-64 call is made.
struct Argument {
  enum Kind : uint8_t {
    kPlain,   // from the next register, with zeros above
    kSigned,  // from a long
    kPair,    // from two registers, the low half first
    kZero,    // from none
    kOldId,   // from a 16-bit user or group id
    kVector,  // from an array of iovec, whose length comes next
    // The rest point to a structure, or are null.
    kIn,
    kOut,
    kBoth,
    kTimeout,  // which gets the time left, whatever the result, unless it is read-only
  };

  constexpr Argument(Kind kind = kPlain, Layout layout = {})  // NOLINT(google-explicit-constructor): for rows
      : kind(kind), layout(layout) {}

  // ORDER
  [[nodiscard]] constexpr bool is_structure() const { return kind >= kIn; }

  Kind kind;
  Layout layout;
};
static_assert(!Argument(Argument::kVector).is_structure() && Argument(Argument::kTimeout).is_structure());

constexpr Argument in(Layout layout) { return {Argument::kIn, layout}; }
constexpr Argument out(Layout layout) { return {Argument::kOut, layout}; }
constexpr Argument both(Layout layout) { return {Argument::kBoth, layout}; }
constexpr Argument timeout(Layout layout) { return {Argument::kTimeout, layout}; }

struct Row {
  enum Kind : uint8_t { kMissing, kSame, kWidened, kConverted, kRecast };

  Kind kind = kMissing;
  uint16_t like = kSyscallLimit;  // an x86-64 number
  std::array<Argument, 6> arguments = {};
};

inline constexpr auto kRows = [] {
  using enum Argument::Kind;
  constexpr Argument _;
  std::array<Row, kSyscallLimit> table = {};
#define SAME(number, name) table[number] = {Row::kSame, os::number_of(#name)};
#define WIDEN(number, name, like, ...) table[number] = {Row::kWidened, os::number_of(#like), {__VA_ARGS__}};
#define CONVERT(number, name, like, ...) table[number] = {Row::kConverted, os::number_of(#like), {__VA_ARGS__}};
#define RECAST(number, name, like, letters) table[number] = {Row::kRecast, os::number_of(#like)};
#define REFUSE(...)
#include "loader/linux/i386/syscalls.def"
  return table;
}();

struct Name {
  char text[29];    // empty for a number that Linux does not use
  char letters[7];  // of a RECAST row
};

inline constexpr auto kNames = [] {
  std::array<Name, kSyscallLimit> table = {};
#define SAME(number, name, ...) table[number] = {#name, ""};
#define WIDEN SAME
#define CONVERT SAME
#define RECAST(number, name, like, letters) table[number] = {#name, letters};
#define REFUSE SAME
#include "loader/linux/i386/syscalls.def"
  return table;
}();

consteval uint32_t number_of(std::string_view name) {
  uint32_t number = 0;
  while (kNames[number].text != name) ++number;
  return number;
}

}  // namespace transom::os::i386
