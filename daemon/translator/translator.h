// x86-64 code in, a unit out. Deterministic, the same on every host, and safe to call from many threads.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "daemon/frontend/guest_code.h"
#include "loader/abi/image.h"
#include "loader/abi/variant.h"

namespace transom::ir {
struct Function;
}

namespace transom::translator {

using Observer = std::function<void(std::string_view stage, const ir::Function&)>;

enum class Tier : uint8_t {
  kQuick,     // for a guest that waits
  kThorough,  // also inlines, calls past the PLT and hoists from loops
};

struct Request {
  abi::Variant variant;
  abi::Scope scope = abi::Scope::kFunctions;
  Tier tier = Tier::kQuick;  // a whole module is always translated thoroughly
  // Each of these becomes an entry of the unit, if it lies in the executable bytes. Of a whole module they are
  // the code that is known to run, which is laid out together and may take more room.
  std::span<const uint64_t> wanted = {};
  // If set, the unit is for one process, which has the code this much higher: `wanted` and the unit have its
  // addresses. Not with whole_module.
  std::optional<uint64_t> load_bias = std::nullopt;
  // Translate every function that the hints name, and all that those reach.
  bool whole_module = false;
  // Otherwise, go on to likely callees until this many guest instructions are done...
  uint32_t callee_budget = 0;
  // ...passing over those for which this says that a translation exists.
  std::function<bool(uint64_t address)> is_translated = nullptr;
  // Whether a function includes the parts that its compiler split off as unlikely to run.
  bool with_cold_parts = true;
  // Ascending: guest instructions whose accesses are to be ordered in a way that suits any address.
  std::span<const uint64_t> misaligned_sites = {};
  // Asked between functions; if it says yes, the unit ends there. It may also block, to give way to other work.
  std::function<bool()> should_stop = nullptr;
  // Sees the IR of each function as it is first built, and after each pass.
  Observer observer = nullptr;
  // Work ends with UnitTooLarge once the host code has outgrown this.
  uint32_t max_code_size = 1 << 30;
};

struct UnitTooLarge : std::runtime_error {
  UnitTooLarge() : std::runtime_error("the translation is too large") {}
};

struct Unit {
  std::vector<uint8_t> bytes;             // as loader/abi/unit.h describes
  std::vector<uint32_t> page_references;  // offsets of the `adrp` instructions that place() adjusts
  std::vector<abi::Extent> dependencies;  // the trailer of its record
  uint32_t functions = 0;
  uint32_t guest_instructions = 0;

  // Fixes a unit of position-independent code at `address`, counted from the load bias like the guest's own
  // addresses (so negative below the module, and within 2 GiB of it). Call it once. Other units go anywhere.
  void place(int64_t address);
};

// Any bytes are acceptable: what is no instruction traps when it is reached. Apart from UnitTooLarge, it
// throws only for a fault in the translator itself, and then only if a wanted address is affected.
Unit translate(const frontend::GuestCode& code, const Request& request);

}  // namespace transom::translator
