// The types of values, and which of them each op takes and gives.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "ir/op.h"

namespace transom::ir {

enum class Type : uint8_t { kNone, kInteger, kVector, kFlags };

// A row's types, in the letters of ops.def. An argument that the op does not take is '-'.
struct Signature {
  char result = '-';
  std::array<char, 3> arguments = {'-', '-', '-'};
  uint8_t required = 0;  // the arguments after these may be absent
};

inline constexpr auto kSignatures = [] {
  std::array<Signature, std::size(kOps)> signatures;
  std::ranges::transform(kOps, signatures.begin(), [](const OpInfo& row) {
    Signature signature = {.result = row.result};
    std::ranges::remove_copy(row.arguments, signature.arguments.begin(), '?');
    signature.required = std::min(row.arguments.find('?'), row.arguments.size());
    return signature;
  });
  return signatures;
}();

constexpr const Signature& signature_of(Op op) { return kSignatures[static_cast<unsigned>(op)]; }

// `slot` decides for the letter '*'.
constexpr Type type_named(char letter, Slot slot) {
  if (letter == '*') letter = slot_type(slot);
  if (letter == 'i') return Type::kInteger;
  if (letter == 'v') return Type::kVector;
  return letter == 'f' ? Type::kFlags : Type::kNone;
}

constexpr Type result_type(Op op, uint8_t aux) { return type_named(signature_of(op).result, aux); }

}  // namespace transom::ir
