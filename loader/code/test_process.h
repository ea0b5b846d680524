// A process for the unit tests: a ProcessMemory of its own on the real kernel, with stand-ins for the clock,
// the other threads and the daemon's units. Nothing here runs the host code.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "loader/code/process_memory.h"

namespace transom::code {

inline constexpr uint32_t kLoad = 0xf940'0020;  // ldr x0, [x1]

// The translation of three guest bytes: a load, which is an entry and a state point, and then a veneer.
struct SmallUnit {
  static constexpr uint32_t kGuestSize = 3;

  explicit SmallUnit(uint64_t guest_address);
  [[nodiscard]] std::span<const uint8_t> bytes() const {
    return {reinterpret_cast<const uint8_t*>(this), sizeof *this};
  }

  abi::UnitHeader header;
  abi::Entry entry;
  uint32_t slices[2] = {0, 1};
  abi::MapRegion region;
  uint8_t map[4] = {};
  uint32_t load = kLoad;
  uint32_t veneer = kNop;
};

class TestProcess : public ProcessMemory {
 public:
  TestProcess();
  ~TestProcess();

  // One host page. By default it is private, and allows everything.
  uint64_t map_page(const memory::Source& source = {memory::kAllAccess});
  void add_unit(uint64_t guest_address, const uint8_t* source);
  // Does what a lookup does with the daemon's answer, and gives the entry.
  uint64_t translate(uint64_t guest_address);
  uint64_t find(uint64_t guest_address) { return generated.find(guest_address, abi::Scope::kFunctions); }
  [[nodiscard]] bool is_checked(uint64_t guest_address) const {
    return !is_optimised(generated.choose_window(guest_address, abi::Scope::kFunctions).scope);
  }

  Reader own_thread;
  Reader other_thread;       // for a test to add
  uint64_t now = 1'000'000;  // in milliseconds
  Range kernel_buffer;       // of a system call in progress
  int summonses = 0;
  std::function<void()> on_pause = [] {};
  // Sees each mprotect first, and may give its result.
  std::function<std::optional<long>(Range, int protection)> on_mprotect;
};

// Whether the host's page can be written. It keeps its contents.
bool host_allows_write(uint64_t address);

}  // namespace transom::code
