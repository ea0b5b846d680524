#include "loader/code/modules.h"

#include <algorithm>

#include "loader/abi/pe.h"
#include "loader/base/guest_copy.h"
#include "loader/base/statistics.h"
#include "loader/base/syscall.h"
#include "loader/code/elf_headers.h"

namespace transom::code {
namespace {

// Of code that becomes writable at once. The module ends instead.
constexpr uint64_t kMostSaved = 16 * kMiB;

static_assert(abi::PeHeaders::kMaxCodeSections <= Module::kMaxSegments);

bool is_code(const Elf64_Phdr& header) { return abi::Layout::holds_code(header) && header.p_filesz != 0; }

// The bias that `range`, mapped from `offset`, gives the first code that it holds.
std::optional<uint64_t> bias_of(std::span<const Elf64_Phdr> headers, Range range, uint64_t offset) {
  for (const Elf64_Phdr& header : headers) {
    if (is_code(header) && header.p_offset >= offset && header.p_filesz <= range.size() &&
        header.p_offset - offset <= range.size() - header.p_filesz) {
      return range.begin + header.p_offset - offset - header.p_vaddr;
    }
  }
  return std::nullopt;
}

}  // namespace

Module** Modules::first_ending_above(uint64_t address) const {
  return std::partition_point(modules_.begin(), modules_.end(),
                              [&](const Module* module) { return module->span.end <= address; });
}

void Modules::drop_image(Module& module) {
  if (module.image != nullptr) images_.retire(module.image);
  module.image = nullptr;
}

bool Modules::use_image(uint64_t serial, const cache::OpenImage& file) {
  Module* module = by_serial(serial);
  if (module == nullptr || !module->complete() || module->image != nullptr) return true;
  const uint64_t address = module->image_goes_anywhere() ? 0 : module->bias + module->layout.image_address();
  MappedImage* image = images_.map(file, address, module->layout, module->bias);

  // With no room for the image, the module's name still gets it private translations.
  abi::ImageHeader unmapped;
  if (image == nullptr && sys(SYS_pread64, file.fd, &unmapped, sizeof unmapped, 0) != sizeof unmapped)
    return false;
  const abi::ImageView view = image != nullptr ? image->view() : abi::ImageView(&unmapped);
  if (!view.matches(variant, module->layout)) {
    if (image != nullptr) images_.unmap(image);
    return false;
  }
  if (image != nullptr && PerfMap::wanted) perf_map_.add_image(*image);
  module->image = image;
  module->name = {view.header().module, file.ticket};
  module->named = true;
  return true;
}

Module* Modules::notice(const ModuleFile& file, bool fixed, std::span<const Elf64_Phdr> headers, Range range,
                        uint64_t offset, abi::Mode mode) {
  const std::optional<uint64_t> bias = bias_of(headers, range, offset);
  if (!bias || (fixed && *bias != 0) || *bias % kGuestPageSize != 0) return nullptr;
  auto* module = create<Module>(++last_serial_, file, *bias, fixed);
  module->mode = mode;
  module->span = {UINT64_MAX, 0};
  bool sound = true;
  for (const Elf64_Phdr& header : headers) {
    module->layout.add(header);
    if (!is_code(header)) continue;
    const Range code = {*bias + header.p_vaddr, *bias + header.p_vaddr + header.p_filesz};
    sound = sound && !code.empty() && module->segment_count < Module::kMaxSegments;
    if (!sound) break;
    module->segments[module->segment_count++] = {code, header.p_offset};
    module->span = {std::min(module->span.begin, code.begin), std::max(module->span.end, code.end)};
  }

  Module** position = first_ending_above(module->span.begin);
  if (sound && (position == modules_.end() || !(*position)->span.overlaps(module->span))) {
    modules_.insert(position, module);
  } else {
    const bool known = sound && (*position)->bias == *bias && (*position)->file.identity == file.identity;
    destroy(module);
    if (!known) return nullptr;
    module = *position;
  }
  for (unsigned i = 0; i < module->segment_count; ++i) {
    const Module::Segment& segment = module->segments[i];
    if (range.contains(segment.range) && segment.range.begin - range.begin == segment.offset - offset) {
      module->mapped_segments |= 1U << i;
    }
  }
  if (!module->complete()) return nullptr;
  count(statistics.modules);
  return module;
}

Module* Modules::notice_file(int fd, ModuleFile file, Range range, uint64_t offset, uint64_t header) {
  if (!file.is_known()) file.read(fd);
  if (!S_ISREG(file.mode) || notice_pe_code(file, range, offset)) return nullptr;
  // Headers that are in memory already save a call. The image vouches for them, as it holds their signature.
  ElfHeaders headers;
  const auto from_memory = [&](void* to, size_t size, uint64_t at) {
    return copy_from_guest(to, header + at, size) ? static_cast<long>(size) : -EFAULT;
  };
  const auto begins_at_header = [&] {
    const std::optional<uint64_t> bias = bias_of(headers.segments(), range, offset);
    return bias && *bias + headers.extent().begin == header;
  };
  if ((header == 0 || headers.read(from_memory) != ElfProblem::kNone || !begins_at_header()) &&
      headers.read(fd) != ElfProblem::kNone) {
    return nullptr;
  }
  return notice(file, headers.fixed(), headers.segments(), range, offset, headers.mode());
}

[[gnu::cold]] Module* Modules::notice_pe(const memory::Space& space, int fd, uint64_t address) {
  uint8_t start[abi::kPeHeaderBytes];
  if (!copy_from_guest(start, address, sizeof abi::kPeMagic) || std::memcmp(start, &abi::kPeMagic, 2) != 0)
    return nullptr;
  const long size = sys_retry(SYS_pread64, fd, start, sizeof start, 0);
  const auto headers = abi::PeHeaders::read({start, failed(size) ? 0 : to_word(size)});
  ModuleFile file;
  if (!headers || failed(file.read(fd)) || !S_ISREG(file.mode)) return nullptr;
  const Range whole = {address, address + headers->image_size()};
  if (space.regions.reach(whole, PROT_NONE) != whole.end) return nullptr;

  auto* module = create<Module>(++last_serial_, file, address, false, headers->layout());
  bool sound = true;
  for (unsigned index = 0; index < headers->section_count(); ++index) {
    const abi::PeSection section = headers->section(index);
    if (!section.holds_code()) continue;
    module->span = {address, address + section.address + section.size()};
    module->segments[module->segment_count++] = {{address + section.address, module->span.end}, section.offset};
    module->doubts.expect(module->code().back().range);
    sound = sound && uint64_t{section.offset} + section.size() <= file.identity.size;
  }
  module->mapped_segments = (1U << module->segment_count) - 1;
  Module** position = first_ending_above(address);
  const long originals = sound && (position == modules_.end() || !(*position)->span.overlaps(module->span))
                             ? map_for_loader(0, file.identity.size, PROT_READ, MAP_PRIVATE, fd)
                             : -EINVAL;
  if (failed(originals)) {
    destroy(module);
    return nullptr;
  }
  module->doubts.expect_from({to_word(originals), originals + file.identity.size});
  count(statistics.modules);
  return *modules_.insert(position, module);
}

// Says whether the range is in a PE module.
bool Modules::notice_pe_code(const ModuleFile& file, Range range, uint64_t offset) {
  Module** position = first_ending_above(range.begin);
  if (position == modules_.end() || !(*position)->is_pe() || !(*position)->span.overlaps(range)) return false;
  Module& module = **position;
  if (module.file.identity != file.identity) return false;
  for (const Module::Segment& segment : module.code()) {
    if (segment.range.begin - range.begin == segment.offset - offset)
      module.doubts.trust(segment.range.intersection(range));
  }
  act_on_doubts(module);
  return true;
}

[[gnu::cold]] bool Modules::may_run(const Module& module, uint64_t entry) {
  MappedImage& image = *module.image;
  return (entry - image.range.begin < image.examined || images_.hold_against(image, module.doubts.bytes())) &&
         !image.is_stopped(entry);
}

Module* Modules::at(uint64_t guest_address) const {
  if (recent_ == nullptr || !recent_->span.contains(guest_address)) [[unlikely]] {
    Module** position = first_ending_above(guest_address);
    if (position == modules_.end()) return nullptr;
    recent_ = *position;
  }
  if (!recent_->complete() || recent_->doubts.are_overwhelming()) return nullptr;
  for (const Module::Segment& segment : recent_->code()) {
    if (segment.range.contains(guest_address)) return recent_;
  }
  return nullptr;
}

Module* Modules::by_serial(uint64_t serial) const {
  Module** position = std::ranges::find(modules_, serial, &Module::serial);
  return position == modules_.end() ? nullptr : *position;
}

void Modules::act_on_doubts(Module& module) {
  MappedImage* image = module.image;
  if (image == nullptr) return;
  image->examined = 0;
  // Until a thread has been in the image, find() sees to it.
  if (!image->entered ||
      (!module.doubts.are_overwhelming() && images_.hold_against(*image, module.doubts.bytes())))
    return;
  drop_image(module);
  module.wants_image = true;
}

void Modules::doubt(Range range, bool lost, FunctionRef<void(Range)> changed) {
  Module** position = first_ending_above(range.begin);
  while (position != modules_.end() && (*position)->span.begin < range.end) {
    Module& module = **position;
    const bool was_complete = module.complete();
    bool concerned = false;
    for (unsigned i = 0; i < module.segment_count; ++i) {
      const Range segment = module.segments[i].range;
      const Range part = segment.intersection(range);
      if (part.empty()) continue;
      concerned = true;
      // What is left of an ELF module that is being unmapped would be in the way of the next.
      const bool ends =
          lost ? part.size() >= std::min(segment.size() / 2, kMostSaved) : part.size() > kMostSaved;
      if (!module.is_pe() && (ends || !was_complete)) {
        module.mapped_segments &= ~(1U << i);
      } else if (lost || part.size() > kMostSaved) {
        module.doubts.lose(segment, part);
      } else {
        module.doubts.suspect(segment, part);
      }
    }
    if (module.is_pe() && lost && range.contains(module.bias)) module.mapped_segments = 0;
    if (was_complete && !module.complete()) {
      drop_image(module);
      changed(module.span);
    } else if (was_complete && concerned) {
      act_on_doubts(module);
      changed(module.span);
    }
    if (module.mapped_segments == 0) {
      recent_ = nullptr;
      destroy(&module);
      position = modules_.erase(position);
    } else {
      ++position;
    }
  }
}

void Modules::lose(Range range, FunctionRef<void(Range)> changed) { doubt(range, true, changed); }

void Modules::suspect(Range range, FunctionRef<void(Range)> changed) { doubt(range, false, changed); }

void Modules::review(const memory::Space& space, Range range) {
  for (Module** next = first_ending_above(range.begin);
       next != modules_.end() && (*next)->span.begin < range.end; ++next) {
    Module& module = **next;
    if (!module.complete() || !module.doubts.bytes().overlaps(range)) continue;
    for (const Module::Segment& segment : module.code()) {
      const Range part = segment.range.intersection(range);
      if (part.empty()) continue;
      for (const memory::Region& region : space.regions.overlapping(part)) {
        if (!region.shared && region.allows(PROT_EXEC) && !region.allows(PROT_WRITE))
          module.doubts.review(segment.range, segment.offset, part.intersection(region.range));
      }
    }
    act_on_doubts(module);
  }
}

void Modules::evict_images(Range range) {
  for (Module* module : modules_) {
    if (module->image == nullptr || !module->image->room().overlaps(range)) continue;
    drop_image(*module);
    module->wants_image = module->image_goes_anywhere();
  }
}

void Modules::drop_all_images() {
  for (Module* module : modules_) {
    module->wants_image = module->wants_image || module->named;
    drop_image(*module);
  }
}

void Modules::retry_images_near(Range range) {
  Module** position = first_ending_above(range.end);
  if (position == modules_.end()) return;
  Module& module = **position;
  const uint64_t first_page = module.bias + module.layout.first_page;
  if (module.named && !module.is_pe() && module.image == nullptr &&
      first_page - range.end < module.layout.image_room()) {
    module.wants_image = true;
  }
}

}  // namespace transom::code
