// A file that code ran from: an AArch64 program or library, or one of Transom's images.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/abi/variant.h"

namespace transom::bench {

class CodeFile {
 public:
  explicit CodeFile(const std::string& path);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] abi::Mode mode() const { return mode_; }
  // For an image, the guest's function.
  [[nodiscard]] std::string function_at(uint64_t offset) const;
  // The address of the guest instruction before which `offset` is a state point.
  [[nodiscard]] std::optional<uint64_t> state_point(uint64_t offset) const;
  [[nodiscard]] std::span<const uint8_t> guest_code(uint64_t address) const;

 private:
  struct Symbol {
    uint64_t end;
    std::string name;
  };
  struct Segment {
    uint64_t offset;
    uint64_t address;
    uint64_t size;
  };

  void read_elf(const std::string& path);
  template <typename Ehdr, typename Phdr>
  void read_segments();

  std::string name_;
  abi::Mode mode_ = abi::Mode::k64;
  std::string image_;
  std::string elf_;  // the file itself, or the image's module
  std::vector<Segment> segments_;
  std::map<uint64_t, Symbol> symbols_;
};

}  // namespace transom::bench
