#include "loader/code/elf_headers.h"

#include <algorithm>
#include <cstring>

#include "loader/base/syscall.h"

namespace transom::code {

const char* describe(ElfProblem problem) {
  switch (problem) {
    case ElfProblem::kNone: break;
    case ElfProblem::kUnreadable: return "cannot be read";
    case ElfProblem::kNotElf: return "not an ELF executable or a #! script";
    case ElfProblem::kTruncated: return "truncated ELF file";
    case ElfProblem::k32Bit: return "32-bit program; only x86-64 is supported";
    case ElfProblem::kForeign: return "not an x86-64 program";
    case ElfProblem::kNotExecutable: return "ELF file, but not an executable";
    case ElfProblem::kMalformed: return "malformed ELF program headers";
  }
  return "";
}

ElfProblem ElfHeaders::read(Reader reader) {
  const long size = reader(first_.bytes, kFirstRead, 0);
  first_size_ = std::max(size, 0L);
  if (size < 0) return ElfProblem::kUnreadable;
  const Elf64_Ehdr& header = file();
  if (size < SELFMAG || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return ElfProblem::kNotElf;
  if (size > EI_CLASS && header.e_ident[EI_CLASS] == ELFCLASS32) return ElfProblem::k32Bit;
  if (first_size_ < sizeof header) return ElfProblem::kTruncated;
  if (header.e_machine != EM_X86_64) return ElfProblem::kForeign;
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) return ElfProblem::kNotExecutable;
  if (header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > kMaxSegments) return ElfProblem::kMalformed;

  const size_t table_size = header.e_phnum * sizeof(Elf64_Phdr);
  if (header.e_phoff == sizeof header && sizeof header + table_size <= first_size_) {
    segments_ = {reinterpret_cast<const Elf64_Phdr*>(first_.bytes + sizeof header), header.e_phnum};
  } else if (reader(distant_, table_size, header.e_phoff) == static_cast<long>(table_size)) {
    segments_ = {distant_, header.e_phnum};
  } else {
    return ElfProblem::kTruncated;
  }
  return check_segments();
}

ElfProblem ElfHeaders::read(int fd) {
  return read(
      [fd](void* to, size_t size, uint64_t offset) { return sys_retry(SYS_pread64, fd, to, size, offset); });
}

const Elf64_Phdr* ElfHeaders::find(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

ElfProblem ElfHeaders::check_segments() {
  extent_ = {UINT64_MAX, 0};
  needed_size_ = 0;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_filesz > segment.p_memsz || segment.p_memsz > kGuestAddressLimit ||
        segment.p_vaddr > kGuestAddressLimit - segment.p_memsz || segment.p_offset > kGuestAddressLimit ||
        (segment.p_filesz != 0 && (segment.p_vaddr - segment.p_offset) % kGuestPageSize != 0)) {
      return ElfProblem::kMalformed;
    }
    extent_ = {std::min(extent_.begin, segment.p_vaddr),
               std::max(extent_.end, segment.p_vaddr + segment.p_memsz)};
    if (segment.p_filesz != 0) needed_size_ = std::max(needed_size_, segment.p_offset + segment.p_filesz);
  }
  if (extent_.empty()) return ElfProblem::kMalformed;
  extent_ = extent_.widened(kGuestPageSize);
  return ElfProblem::kNone;
}

}  // namespace transom::code
