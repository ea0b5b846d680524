// Follows one byte of a vector back through the ops that only move it.
#pragma once

#include <optional>

#include "ir/vector.h"

namespace transom::ir {

struct ByteOf {
  Value source = kNoValue;
  unsigned byte = 0;

  bool operator==(const ByteOf&) const = default;
};

// The byte of an argument that a byte of a result is a copy of, if it is one.
template <typename Code>
std::optional<ByteOf> origin_of(const Code& code, const Instruction& result, unsigned byte) {
  const auto [a, b, c] = result.args;
  const unsigned shifted = result.aux / 8;
  switch (result.op) {
    case Op::kShuffle: {
      const unsigned index = pattern_of(code, result)[byte];
      return ByteOf{index < kVectorBytes ? b : c, index % kVectorBytes};
    }
    case Op::kVShl:
      if (result.aux % 8 == 0 && byte % result.size >= shifted) return ByteOf{a, byte - shifted};
      break;
    case Op::kVShr:
    case Op::kVSar:
      if (result.aux % 8 == 0 && byte % result.size + shifted < result.size) return ByteOf{a, byte + shifted};
      break;
    case Op::kVAnd:
      for (const auto& [mask, other] : {std::pair(a, b), {b, a}}) {
        if (bytes_of(vector_constant_of(code, mask).value_or(kAllZeros))[byte] == 0xff)
          return ByteOf{other, byte};
      }
      break;
    default: break;
  }
  return std::nullopt;
}

// The vector from which a result has `count` bytes in a row, if there is one.
template <typename Code>
Value source_of_bytes(const Code& code, const Instruction& result, unsigned to, unsigned from, unsigned count) {
  const Value source = origin_of(code, result, to).value_or(ByteOf{}).source;
  for (unsigned i = 0; i < count; ++i) {
    if (origin_of(code, result, to + i) != ByteOf{source, from + i}) return kNoValue;
  }
  return source;
}

}  // namespace transom::ir
