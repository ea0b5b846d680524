#include "loader/elf/load.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "loader/base/message.h"
#include "loader/code/lookup.h"
#include "loader/memory/memory.h"
#include "loader/space/large_pages.h"

namespace transom::elf {
namespace {

using memory::Source;

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

class Mapper {
 public:
  Mapper(memory::Space& space, code::Modules& modules, const ElfFile& file)
      : space_(space), modules_(modules), file_(file), headers_(file.headers) {}

  // One mapping of the file reserves all the addresses, and serves as it is for the read-only segments that lie
  // in it where they should: the host never runs guest code, so their protections need differ only in the
  // table.
  void reserve(uint64_t hint) {
    const Range extent = headers_.extent();
    const Elf64_Phdr& first = *headers_.find(PT_LOAD);
    const Source source = {PROT_READ | PROT_EXEC, MAP_PRIVATE, file_.fd.get(),
                           align_down(first.p_offset, kGuestPageSize)};
    uint64_t alignment = 0;
    for (const Elf64_Phdr& segment : headers_.segments()) {
      if (segment.p_type == PT_LOAD && std::has_single_bit(segment.p_align)) {
        alignment = std::max(alignment, std::min(segment.p_align, kGiB));
      }
    }
    const long address =
        headers_.fixed()
            ? space_.map_if_free(extent, source)
            : space_.map_anywhere(extent.size(), source, {hint, code::room_below(extent.size()), alignment});
    check(address);
    bias_ = address - extent.begin;
    file_start_ = address - source.offset;
    done_ = address;
  }

  void map(const Elf64_Phdr& segment) {
    const uint64_t begin = bias_ + segment.p_vaddr;
    const Range pages = Range{begin, begin + segment.p_memsz}.widened(kGuestPageSize);
    const uint64_t file_end = begin + segment.p_filesz;
    const Range from_file = {pages.begin,
                             segment.p_filesz == 0 ? pages.begin : align_up(file_end, kGuestPageSize)};
    const uint64_t offset = align_down(segment.p_offset, kGuestPageSize);
    const int protection = memory::with_implied(protection_of(segment));
    if (pages.begin > done_) check(space_.unmap({done_, pages.begin}));

    if (!from_file.empty()) {
      const bool in_place = pages.begin >= done_ && pages.begin - file_start_ == offset;
      if (in_place && (protection & ~PROT_EXEC) == PROT_READ) {
        space_.regions.protect(from_file, protection);
      } else {
        check(space_.map_over(from_file, {protection, MAP_PRIVATE, file_.fd.get(), offset}));
      }
      if (segment.p_memsz > segment.p_filesz && (protection & PROT_WRITE) != 0) {
        std::memset(to_pointer(file_end), 0, from_file.end - file_end);
      }
      if (abi::Layout::holds_code(segment)) {
        module_ = modules_.notice(file_.status, headers_.fixed(), headers_.segments(), from_file, offset,
                                  headers_.mode());
      }
    }
    if (pages.end > from_file.end)
      check(space_.map_over({from_file.end, pages.end}, {.protection = protection}));
    done_ = std::max(done_, pages.end);
  }

  [[nodiscard]] uint64_t bias() const { return bias_; }
  [[nodiscard]] const code::Module* module() const { return module_; }

 private:
  void check(long result) const {
    if (failed(result)) fatal(kCannotRun, file_.path, ": cannot map it: ", error_text(result));
  }

  memory::Space& space_;
  code::Modules& modules_;
  const ElfFile& file_;
  const code::ElfHeaders& headers_;
  uint64_t bias_ = 0;
  uint64_t file_start_ = 0;  // where the first mapping has, or would have, the file's first byte
  uint64_t done_ = 0;
  const code::Module* module_ = nullptr;
};

}  // namespace

Loaded load(const ElfFile& file, uint64_t hint) {
  const code::ElfHeaders& headers = file.headers;
  code::LockedMemory memory(code::process_memory);
  Mapper mapper(memory->space, memory->modules, file);
  mapper.reserve(hint);
  uint64_t program_headers = 0;
  for (const Elf64_Phdr& segment : headers.segments()) {
    if (segment.p_type != PT_LOAD || segment.p_memsz == 0) continue;
    mapper.map(segment);
    const uint64_t within = headers.file().e_phoff - segment.p_offset;
    if (within < segment.p_filesz) program_headers = segment.p_vaddr + within;
  }
  if (const code::Module* module = mapper.module()) code::attach_image(memory, *module, file.fd.get());
  const uint64_t bias = mapper.bias();
  return {bias, bias + headers.file().e_entry, bias + program_headers, bias + headers.extent().end};
}

}  // namespace transom::elf
