// Chooses the parts of a function's instructions that its template leaves open, as holes.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "daemon/frontend/function_finder.h"
#include "loader/abi/code_template.h"

namespace transom::templates {

struct Field {
  const frontend::Instruction* instruction;
  uint64_t place;
  abi::Piece::Hole hole;
  uint8_t tail;
  // What the translation knows it by. A field that may change by itself has a number that no other has.
  uint64_t name;

  [[nodiscard]] uint64_t end() const { return place + abi::Piece::size_of(hole); }
};

struct Fields {
  std::vector<Field> all;            // in the order of the function's instructions, and then of their places
  std::set<uint64_t> short_targets;  // of branches that have no room for a hole
  bool covers_changes = false;       // there were `changed_bytes`, and each is in a field
};

// Gives the operands their names. A 32-bit constant becomes a field only if the changes are to nothing else.
Fields open_fields(frontend::GuestFunction& function, const abi::CodeWindow& window,
                   const std::set<uint64_t>& changed_bytes);

// The addresses at which the code differs from a template's, or has one of its constants. None if the two are
// not much the same.
std::set<uint64_t> changes_from(const abi::TemplateView& other, const abi::CodeWindow& window);

}  // namespace transom::templates
