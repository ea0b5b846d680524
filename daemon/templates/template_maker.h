// Translates generated code into a template: see loader/abi/code_template.h.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/translator/translator.h"
#include "loader/abi/code_template.h"

namespace transom::templates {

struct Template {
  translator::Unit unit;
  std::vector<uint8_t> trailer;
  bool is_reusable = true;        // false if it rests on where the window ends
  bool replaces_nearest = false;  // the two differ only in constants, which it leaves open
};

// The entry must lie in the window. `nearest` is the last template that the search for this code came to.
Template make_template(const abi::CodeWindow& window, abi::Variant variant, abi::Scope scope,
                       const std::optional<abi::TemplateView>& nearest = std::nullopt);

}  // namespace transom::templates
