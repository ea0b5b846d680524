// Translated code is STOPPED by a `brk` over each of its state points. As every entry is one, and every loop
// has one, no thread gets far.
#pragma once

#include <cstdint>

#include "loader/abi/unit.h"
#include "loader/base/array.h"
#include "loader/base/bits.h"
#include "loader/base/function_ref.h"
#include "loader/code/readers.h"

namespace transom::code {

// Lets `change` write instructions in private pages that other threads may be running.
void rewrite_running_code(const Readers& readers, Range instructions, FunctionRef<void()> change);

// The instructions under the traps in one part of a unit. Like an Array, it must be reset().
class CoveredInstructions {
 public:
  void cover(abi::UnitView unit, Range code);
  void uncover(abi::UnitView unit, Range code);
  void reset() { words_.reset(); }

 private:
  Array<uint32_t> words_ = {};
};

}  // namespace transom::code
