// Decodes guest code by address, and remembers how much of it was looked at.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "daemon/frontend/guest_code.h"
#include "daemon/frontend/instruction.h"

namespace transom::frontend {

// The bytes from an address to the end of its segment; empty if none holds it.
std::span<const uint8_t> bytes_at(std::span<const Segment> segments, uint64_t address);

class CodeReader {
 public:
  // With a `load_bias`, every address is that much higher than in `code`, as one process sees the module.
  explicit CodeReader(const GuestCode& code, std::optional<uint64_t> load_bias = std::nullopt)
      : code_(code),
        bias_(load_bias.value_or(0)),
        is_position_independent_(code.position_independent && !load_bias) {}

  [[nodiscard]] bool is_position_independent() const { return is_position_independent_; }
  [[nodiscard]] std::span<const uint8_t> code_at(uint64_t address) const {
    return bytes_at(code_.executable, address - bias_);
  }
  [[nodiscard]] std::span<const uint8_t> data_at(uint64_t address) const {
    return bytes_at(code_.data, address - bias_);
  }
  [[nodiscard]] bool is_executable(uint64_t address) const { return !code_at(address).empty(); }
  // The code pointers that lie in a function, other than to its start.
  [[nodiscard]] std::vector<uint64_t> pointers_into(const AddressRange& function) const;
  // The hinted function that holds an address, or null.
  [[nodiscard]] const AddressRange* function_around(uint64_t address) const;
  // Covers every byte that read() has depended on.
  [[nodiscard]] AddressRange extent() const { return extent_; }

  void read(uint64_t address, Instruction& instruction);

 private:
  const GuestCode& code_;
  uint64_t bias_;
  bool is_position_independent_;
  mutable std::map<uint64_t, AddressRange> moved_functions_;  // those asked for, if there is a bias
  AddressRange extent_ = {~uint64_t{0}, 0};
};

}  // namespace transom::frontend
