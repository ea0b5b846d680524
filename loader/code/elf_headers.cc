#include "loader/code/elf_headers.h"

#include <algorithm>
#include <cstring>

#include "loader/abi/elf32.h"
#include "loader/base/syscall.h"

namespace transom::code {

const char* describe(ElfProblem problem) {
  switch (problem) {
    case ElfProblem::kNone: break;
    case ElfProblem::kUnreadable: return "cannot be read";
    case ElfProblem::kNotElf: return "not an ELF executable or a #! script";
    case ElfProblem::kTruncated: return "truncated ELF file";
    case ElfProblem::kX32: return "x32 program; only x86-64 and i386 are supported";
    case ElfProblem::kForeign: return "not an x86-64 or i386 program";
    case ElfProblem::kNotExecutable: return "ELF file, but not an executable";
    case ElfProblem::kMalformed: return "malformed ELF program headers";
  }
  return "";
}

ElfProblem ElfHeaders::read(Reader reader) {
  const long size = reader(first_.bytes, kFirstRead, 0);
  first_size_ = std::max(size, 0L);
  if (size < 0) return ElfProblem::kUnreadable;
  if (size < SELFMAG || std::memcmp(first_.bytes, ELFMAG, SELFMAG) != 0) return ElfProblem::kNotElf;
  if (first_size_ < sizeof(Elf64_Ehdr)) return ElfProblem::kTruncated;
  if (is_32_bit()) widened_ = abi::widen(first_.narrow_header);
  const Elf64_Ehdr& header = file();
  if (is_32_bit() && header.e_machine == EM_X86_64) return ElfProblem::kX32;
  if (header.e_machine != (is_32_bit() ? EM_386 : EM_X86_64)) return ElfProblem::kForeign;
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) return ElfProblem::kNotExecutable;
  if (header.e_phentsize != abi::record_size<Elf64_Phdr>(is_32_bit()) || header.e_phnum > kMaxSegments)
    return ElfProblem::kMalformed;

  const size_t table_size = size_t{header.e_phnum} * header.e_phentsize;
  const bool is_read = header.e_phoff <= first_size_ && table_size <= first_size_ - header.e_phoff;
  if (is_read && !is_32_bit() && header.e_phoff == sizeof header) {
    segments_ = {reinterpret_cast<const Elf64_Phdr*>(first_.bytes + sizeof header), header.e_phnum};
    return check_segments();
  }
  copied_segments_.resize(header.e_phnum);
  Elf64_Phdr* copy = copied_segments_.begin();
  if (is_read) {
    std::memcpy(copy, first_.bytes + header.e_phoff, table_size);
  } else if (reader(copy, table_size, header.e_phoff) != static_cast<long>(table_size)) {
    return ElfProblem::kTruncated;
  }
  if (is_32_bit()) abi::widen_in_place(copy, header.e_phnum);
  segments_ = {copy, header.e_phnum};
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
