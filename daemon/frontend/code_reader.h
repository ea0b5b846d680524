// Decodes guest code by address, and remembers how much of it was looked at.
#pragma once

#include <cstdint>

#include "daemon/frontend/guest_code.h"
#include "daemon/frontend/instruction.h"

namespace transom::frontend {

// The bytes from an address to the end of its segment; empty if none holds it.
std::span<const uint8_t> bytes_at(std::span<const Segment> segments, uint64_t address);

class CodeReader {
 public:
  explicit CodeReader(const GuestCode& code) : code_(code) {}

  [[nodiscard]] const GuestCode& code() const { return code_; }
  [[nodiscard]] bool is_executable(uint64_t address) const {
    return !bytes_at(code_.executable, address).empty();
  }
  // The hinted function that holds an address, or null.
  [[nodiscard]] const AddressRange* function_around(uint64_t address) const;
  // Covers every byte that read() has depended on.
  [[nodiscard]] AddressRange extent() const { return extent_; }

  void read(uint64_t address, Instruction& instruction);

 private:
  const GuestCode& code_;
  AddressRange extent_ = {~uint64_t{0}, 0};
};

}  // namespace transom::frontend
