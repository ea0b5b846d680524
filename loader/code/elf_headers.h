// The headers of an x86-64 or i386 executable or library, checked. Those of i386 are widened.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

#include "loader/abi/variant.h"
#include "loader/base/array.h"
#include "loader/base/bits.h"
#include "loader/base/function_ref.h"

namespace transom::code {

enum class ElfProblem : uint8_t {
  kNone,
  kUnreadable,
  kNotElf,
  kTruncated,
  kX32,
  kForeign,
  kNotExecutable,
  kMalformed,
};

const char* describe(ElfProblem problem);

class ElfHeaders {
 public:
  static constexpr size_t kFirstRead = 1024;
  static constexpr size_t kMaxSegments = 128;

  // Like pread: returns the number of bytes, or an error.
  using Reader = FunctionRef<long(void* to, size_t size, uint64_t offset)>;

  ElfHeaders() {}  // NOLINT: the buffer is large, and read() fills what is used
  ElfHeaders(const ElfHeaders&) = delete;
  ElfHeaders& operator=(const ElfHeaders&) = delete;
  ~ElfHeaders() { forget_segments(); }

  ElfProblem read(Reader reader);
  ElfProblem read(int fd);
  void forget_segments() {
    segments_ = {};
    copied_segments_.reset();
  }

  // The file's first bytes, whatever it is.
  [[nodiscard]] std::span<const char> start() const { return {first_.bytes, first_size_}; }
  [[nodiscard]] const Elf64_Ehdr& file() const { return is_32_bit() ? widened_ : first_.header; }
  [[nodiscard]] bool is_32_bit() const { return first_.header.e_ident[EI_CLASS] == ELFCLASS32; }
  [[nodiscard]] abi::Mode mode() const { return is_32_bit() ? abi::Mode::k32 : abi::Mode::k64; }
  [[nodiscard]] bool fixed() const { return file().e_type == ET_EXEC; }
  [[nodiscard]] std::span<const Elf64_Phdr> segments() const { return segments_; }
  [[nodiscard]] const Elf64_Phdr* find(uint32_t type) const;
  // Of all PT_LOAD segments, in whole guest pages.
  [[nodiscard]] Range extent() const { return extent_; }
  // How long the file must be to hold them.
  [[nodiscard]] uint64_t needed_size() const { return needed_size_; }

 private:
  ElfProblem check_segments();

  std::span<const Elf64_Phdr> segments_;
  Range extent_;
  uint64_t needed_size_ = 0;
  size_t first_size_ = 0;
  union {
    Elf64_Ehdr header;
    Elf32_Ehdr narrow_header;
    char bytes[kFirstRead];
  } first_;
  Elf64_Ehdr widened_;
  // Seldom needed, and on the stack it would spread a launch over more pages.
  Array<Elf64_Phdr> copied_segments_;
};

}  // namespace transom::code
