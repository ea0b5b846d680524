// Direct branches from the veneers of private units (see abi::Stubs::link).
#pragma once

#include <cstdint>

#include "loader/base/array.h"

namespace transom::code {

class Arena;

// Those that lead into one unit or image.
class Links {
 public:
  // The destination must be within the reach of a branch.
  void add(const Arena& arena, uint64_t veneer, uint64_t destination);
  // Sends them all through the lookup table again.
  void cut(const Arena& arena);

 private:
  struct Link {
    uint64_t veneer;
    uint32_t branch;

    // The veneer's unit may have gone since, and another have taken its place.
    [[nodiscard]] bool exists(const Arena& arena) const;
  };

  Array<Link> links_ = {};
};

}  // namespace transom::code
