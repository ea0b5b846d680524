// Translates generated code into a template: see loader/abi/code_template.h.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/translator/translator.h"
#include "loader/abi/code_template.h"

namespace transom::templates {

struct Template {
  translator::Unit unit;
  std::vector<uint8_t> trailer;
  bool is_reusable = true;  // false if it rests on where the window ends
};

// The entry must lie in the window.
Template make_template(const abi::CodeWindow& window, abi::Variant variant, abi::Scope scope);

}  // namespace transom::templates
