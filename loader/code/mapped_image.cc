#include "loader/code/mapped_image.h"

#include "loader/base/assert.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/code/code_memory.h"

namespace transom::code {
namespace {

constexpr int kPrivateMemory = MAP_PRIVATE | MAP_ANONYMOUS;

// Says whether the hint was taken.
bool landed(long result, Range wanted) {
  if (!failed(result) && to_word(result) != wanted.begin) sys(SYS_munmap, result, wanted.size());
  return to_word(result) == wanted.begin;
}

MappedImage::Stopped* first_ending_above(const Array<MappedImage::Stopped>& stopped, uint64_t host_address) {
  return std::partition_point(stopped.begin(), stopped.end(),
                              [&](const MappedImage::Stopped& some) { return some.code.end <= host_address; });
}

// In place of the end of the image's mapping.
bool make_page_table(MappedImage& image, uint32_t pages) {
  const Range table = image.page_table;
  if (failed(map_for_loader(table.begin, table.size(), PROT_READ | PROT_WRITE, kPrivateMemory | MAP_FIXED)))
    return false;
  for (uint64_t page = 0; page < pages; ++page)
    to_pointer<uint64_t>(table.begin)[page] = image.bias + (page * kGuestPageSize);
  return true;
}

// Enough for what the daemon may append while the image is being mapped, or for a private page.
constexpr uint64_t kMargin = 256 * kKiB;

uint64_t size_with_margin(int fd) {
  uint32_t size = 0;
  sys(SYS_pread64, fd, &size, sizeof size, offsetof(abi::ImageHeader, size));
  return align_up(size + kMargin, host.page_size);
}

}  // namespace

uint64_t MappedImage::find(uint64_t guest_address, abi::Scope scope) {
  const auto found = view().find(guest_address - bias, scope, limit);
  if (!found) return 0;
  if (to_address(found.unit) - range.begin >= watermark) {
    const uint32_t size = std::min(view().size(), limit);
    publish_instructions({range.begin + watermark, range.begin + size});
    watermark = size;
  }
  entered = true;
  return to_address(found.unit) + found.entry->host_and_kind;
}

Thunks* MappedImage::open_thunks() {
  if (thunks.is_full()) {
    const uint64_t end = range.begin - thunks.area.size();
    const Range more = {end - Thunks::kAreaSize, end};
    if (!room().contains(more) || !landed(map_code_memory(more.begin, more.size()), more)) return nullptr;
    thunks.area = {more.begin, range.begin};
  }
  return &thunks;
}

bool MappedImage::replace_instruction(const Readers& readers, uint64_t site, Replacement replacement) {
  const uint32_t branch = open_thunks() == nullptr ? 0 : thunks.add(site, replacement);
  if (branch == 0) return false;
  // Swapping the page is safe while other threads run in it, as writing the instruction would not be.
  return copy_pages(Range{site, site + 1}.widened(host.page_size), [&](uint64_t distance) {
    instruction_at(site + distance) = branch;
    // Other threads will get to the thunk without passing through the loader.
    readers.synchronise();
  });
}

bool MappedImage::copy_pages(Range pages, FunctionRef<void(uint64_t distance)> edit) {
  const long copy = map_code_memory(0, pages.size());
  if (failed(copy)) return false;
  const uint32_t size = std::min(view().size(), limit);
  const Range written = pages.intersection({range.begin, range.begin + size});
  if (written != pages || pages.begin == range.begin) limit = size;
  {
    const CodeEdit writing({to_word(copy), copy + pages.size()});
    std::memcpy(to_pointer(copy), to_pointer(pages.begin), written.size());
    edit(copy - pages.begin);
    publish_instructions({to_word(copy), copy + pages.size()});
  }
  if (failed(sys(SYS_mremap, copy, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.begin))) {
    sys(SYS_munmap, copy, pages.size());
    return false;
  }
  publish_instructions(pages);
  private_pages.add(pages);
  return true;
}

bool MappedImage::trim(uint64_t mapped_end) {
  // The copy's index may lead to any record that there is by the time it is complete.
  uint64_t end = 0;
  const auto measure = [&](uint64_t /*distance*/) {
    end = align_up(range.begin + view().size(), host.page_size);
  };
  if (!copy_pages({range.begin, range.begin + host.page_size}, measure) || end > mapped_end) return false;
  if (end != range.end) sys(SYS_munmap, end, range.end - end);
  return trimmed = true;
}

bool MappedImage::is_stopped(uint64_t host_address) const {
  const Stopped* next = first_ending_above(stopped, host_address);
  return next != stopped.end() && next->code.contains(host_address);
}

void MappedImage::redirect(const Readers& readers, uint64_t host_address, uint64_t guest_address) {
  // A lookup table that still led here would make it a loop.
  if (retired || unseen_stops != 0 || open_thunks() == nullptr) return;
  const abi::UnitView unit(view().unit_at(host_address - range.begin));
  const abi::Entry* entry = unit.find_entry(guest_address - bias);
  if (entry == nullptr || to_address(&unit.header()) + entry->host_and_kind != host_address) return;
  if (const uint32_t branch = thunks.redirect(host_address, guest_address)) {
    readers.synchronise();
    const CodeEdit edit({host_address, host_address + kInstructionSize});
    instruction_at(host_address) = branch;
    publish_instructions({host_address, host_address + kInstructionSize});
  }
}

bool Images::set_stopped(MappedImage& image, abi::UnitView unit, Range code, bool stop) {
  if (code.empty() || image.is_stopped(code.begin) == stop) return true;
  MappedImage::Stopped* position = first_ending_above(image.stopped, code.begin);
  if (!stop) {
    rewrite_running_code(readers_, code, [&] { position->covered.uncover(unit, code); });
    image.stopped.erase(position);
    return true;
  }
  const Range pages = code.widened(host.page_size);
  if (!image.private_pages.contains(pages) && !image.copy_pages(pages, [](uint64_t) {})) return false;
  position = image.stopped.insert(position, {code, {}});
  rewrite_running_code(readers_, code, [&] { position->covered.cover(unit, code); });
  return true;
}

void Images::note_stop_seen(MappedImage* image) { --image->unseen_stops; }

bool Images::hold_against(MappedImage& image, const RangeSet& doubted) {
  const abi::ImageView view = image.view();
  bool any_stopped = false;
  bool succeeded = true;
  uint32_t record = std::max<uint32_t>(image.examined, sizeof(abi::ImageHeader));
  for (; succeeded && record < std::min(view.size(), image.limit);
       record += view.at<abi::RecordHeader>(record).size) {
    const abi::UnitView unit(&view.unit_of(record));
    const uint64_t guest_base = image.bias + unit.header().guest_base;
    const std::span<const uint8_t> trailer = abi::trailer_of(view.at<abi::RecordHeader>(record));
    const auto* next = reinterpret_cast<const abi::Extent*>(trailer.data());
    for (const abi::Extent* end = next + (trailer.size() / sizeof *next); succeeded && next != end;) {
      const uint64_t begin = to_address(&unit.header()) + next->offset;
      const Range code = {begin, begin + next->size()};
      bool depends = false;
      for (++next; next != end && !next->is_host(); ++next) {
        const uint64_t guest = guest_base + next->offset;
        depends = depends || (next->size() != 0 && doubted.overlaps({guest, guest + next->size()}));
      }
      any_stopped = any_stopped || (depends && !image.is_stopped(begin));
      succeeded = set_stopped(image, unit, code, depends);
    }
  }
  if (succeeded) image.examined = record;
  if (any_stopped) {
    ++image.unseen_stops;
    readers_.synchronise();
    readers_.retire<&Images::note_stop_seen>(*this, &image);
  }
  return succeeded;
}

MappedImage* Images::map(const cache::OpenImage& file, uint64_t address, const abi::Layout& layout,
                         uint64_t bias) {
  const uint64_t size = layout.image_room() + layout.table_room();
  uint64_t mapped = size;
  const auto attempt = [&](uint64_t hint) {
    const int flags = MAP_SHARED | memory::insist_on(hint);
    const long result = map_for_loader(hint, mapped, PROT_READ | PROT_EXEC, flags, file.fd);
    if (result != -ENOMEM) return result;
    trim_all();
    mapped = std::min(size, size_with_margin(file.fd));
    return map_for_loader(hint, mapped, PROT_READ | PROT_EXEC, flags, file.fd);
  };
  const uint64_t below = room_for_thunks(layout.image_room());
  if (address == 0) {
    const long result = space_.place(size, {.slack = below, .is_for_loader = true}, attempt);
    if (failed(result)) return nullptr;
    address = result;
  } else if (address < below || address > kGuestAddressLimit || address % host.page_size != 0 ||
             !space_.regions.is_free({address - below, address + size}) ||
             !landed(attempt(address), {address, address + size})) {
    return nullptr;
  }
  auto* image =
      create<MappedImage>(Range{address, address + layout.image_room()}, bias, file.device, file.inode);
  image->page_table = {image->range.end, address + size};
  image->watermark = image->view().header().published_size;
  if ((mapped != size && !image->trim(address + mapped)) ||
      (layout.table_pages != 0 && !make_page_table(*image, layout.table_pages))) {
    sys(SYS_munmap, address, size);
    destroy(image);
    return nullptr;
  }
  space_.regions.assign({.range = image->room(), .role = memory::Role::kImage});
  images_.push_back(image);
  return image;
}

bool Images::trim_all() {
  bool any = false;
  for (MappedImage* image : images_) {
    const Range range = image->range;
    if (image->trimmed || image->retired || image->view().size() + (2 * kMargin) > range.size()) continue;
    // The private page needs room too.
    if (!any) sys(SYS_munmap, range.end - kMargin, kMargin);
    any = image->trim(range.end) || any;
  }
  return any;
}

void Images::unmap(MappedImage* image) {
  const Range mapped = {image->range.begin - image->thunks.area.size(), image->room().end};
  sys(SYS_munmap, mapped.begin, mapped.size());
  for (MappedImage::Stopped& stopped : image->stopped) stopped.covered.reset();
  image->stopped.reset();
  image->private_pages.reset();
  space_.regions.erase(image->room());
  images_.erase(std::ranges::find(images_, image));
  destroy(image);
}

void Images::retire(MappedImage* image) {
  TRANSOM_ASSERT(!image->retired);
  image->retired = true;
  image->links.cut(arena_);
  if (readers_.are_several()) sys(SYS_mprotect, image->range.begin, image->range.size(), PROT_READ);
  readers_.retire<&Images::unmap>(*this, image);
}

MappedImage* Images::at(uint64_t host_address) const {
  for (MappedImage* image : images_) {
    if (image->room().contains(host_address)) return image;
  }
  return nullptr;
}

}  // namespace transom::code
