// Decodes guest code by address, and remembers how much of it was looked at.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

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
  [[nodiscard]] uint32_t table_pages() const { return code_.table_pages; }
  [[nodiscard]] bool is_template() const { return code_.is_template; }
  [[nodiscard]] abi::Mode mode() const { return code_.mode; }
  // See GuestCode.
  [[nodiscard]] uint64_t global_offset_table() const { return code_.global_offset_table + bias_; }
  [[nodiscard]] std::span<const uint8_t> code_at(uint64_t address) const {
    return bytes_at(code_.executable, address - bias_);
  }
  [[nodiscard]] std::span<const uint8_t> data_at(uint64_t address) const {
    return bytes_at(code_.data, address - bias_);
  }
  [[nodiscard]] bool is_executable(uint64_t address) const { return !code_at(address).empty(); }
  // The code pointers that lie in a function, other than to its start.
  [[nodiscard]] std::vector<uint64_t> pointers_into(const AddressRange& function) const;
  [[nodiscard]] std::optional<uint64_t> likely_pointer_at(uint64_t address) const;
  // The hinted function that holds an address, or null.
  [[nodiscard]] const AddressRange* function_around(uint64_t address) const;
  // Covers every byte that read() has depended on.
  [[nodiscard]] AddressRange extent() const { return extent_; }

  void read(uint64_t address, Instruction& instruction);

  // The DEPENDENCIES are the bytes that the function at hand is being translated from, in the order in which
  // they were come to. The loader stops its code if any of them changes. read() adds to them, and so must
  // whoever uses what an earlier function's reads have shown: see Findings.
  [[nodiscard]] std::span<const AddressRange> dependencies() const { return dependencies_; }
  void depend_on(AddressRange range);
  // The index at which those added from now on will start.
  size_t mark_dependencies() { return marked_ = dependencies_.size(); }
  void forget_dependencies() {
    dependencies_.clear();
    marked_ = 0;
  }

 private:
  const GuestCode& code_;
  uint64_t bias_;
  bool is_position_independent_;
  mutable std::map<uint64_t, AddressRange> moved_functions_;  // those asked for, if there is a bias
  AddressRange extent_ = {~uint64_t{0}, 0};
  std::vector<AddressRange> dependencies_;
  size_t marked_ = 0;
};

// What has been found out about the code at each address. Each use depends on the bytes that the finding did.
template <typename T>
class Findings {
 public:
  template <typename Find>
  const T& at(CodeReader& reader, uint64_t address, Find find) {
    const auto known = findings_.find(address);
    if (known != findings_.end()) {
      for (size_t i = known->second.begin; i < known->second.end; ++i) reader.depend_on(ranges_[i]);
      return known->second.value;
    }
    const size_t mark = reader.mark_dependencies();
    T value = find();
    const size_t begin = ranges_.size();
    for (const AddressRange& range : reader.dependencies().subspan(mark)) ranges_.push_back(range);
    return findings_.try_emplace(address, Finding{std::move(value), begin, ranges_.size()}).first->second.value;
  }

 private:
  struct Finding {
    T value;
    size_t begin;  // in ranges_
    size_t end;
  };

  std::unordered_map<uint64_t, Finding> findings_;
  std::vector<AddressRange> ranges_;
};

}  // namespace transom::frontend
