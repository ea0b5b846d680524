// Optimised IR in, one unit of AArch64 code out.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/aarch64/machine.h"
#include "ir/function.h"

namespace transom::aarch64 {

struct HostLine {
  uint32_t offset;
  uint64_t guest;  // the instruction that it comes from; 0 for a cold path or a stub
  std::string text;
};

class Backend {
 public:
  explicit Backend(const Target& target);
  ~Backend();
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // If this throws, nothing of the function remains.
  void add(const ir::Function& function, std::vector<HostLine>* listing = nullptr);
  [[nodiscard]] size_t code_size() const;
  // The unit's bytes; see unit_writer.h for the page references.
  std::vector<uint8_t> finish(uint64_t guest_begin, uint64_t guest_end, bool position_independent,
                              std::vector<uint32_t>& page_references);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

// One instruction as vixl disassembles it, with branch targets relative to `offset`.
std::string disassemble(uint32_t word, uint32_t offset);

}  // namespace transom::aarch64
