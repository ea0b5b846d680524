// What the translator makes of a function, as text.
#pragma once

#include <string>
#include <vector>

#include "daemon/translator/translator.h"

namespace transom::translator {

struct Listing {
  struct Line {
    uint64_t address;
    std::string text;
    uint64_t guest = 0;  // for a host line, the guest instruction that it comes from, if any
  };
  struct Stage {
    std::string name;
    std::string ir;
    std::string graph;
  };

  std::vector<Line> guest;
  std::vector<Stage> stages;  // "lift", then each pass
  std::vector<Line> host;

  [[nodiscard]] std::string guest_text() const;
  // With each run of host instructions beside the guest instruction that it comes from.
  [[nodiscard]] std::string host_text() const;
};

// Also verifies the IR at every stage.
Listing list_function(const frontend::GuestCode& code, uint64_t address, abi::Variant variant,
                      abi::Scope scope = abi::Scope::kFunctions, bool optimise_addresses = true);

// The guest code, the final IR and the host code of each wanted function.
std::string listing(const frontend::GuestCode& code, const Request& request);

}  // namespace transom::translator
