// Direct branches from the veneers of private units (see abi::Stubs::link). Hold space.mutex.
#pragma once

#include <cstdint>

#include "loader/base/array.h"

namespace transom::code {

// Those that lead into one unit or image.
class Links {
 public:
  // The destination must be within the reach of a branch.
  void add(uint64_t veneer, uint64_t destination);
  // Sends them all through the lookup table again.
  void cut();

 private:
  struct Link {
    uint64_t veneer;
    uint32_t branch;

    // The veneer's unit may have gone since, and another have taken its place.
    [[nodiscard]] bool exists() const;
  };

  Array<Link> links_ = {};
};

}  // namespace transom::code
