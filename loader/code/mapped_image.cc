#include "loader/code/mapped_image.h"

#include "loader/base/assert.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

constexpr int kPrivateMemory = MAP_PRIVATE | MAP_ANONYMOUS;

// Says whether the hint was taken.
bool landed(long result, Range wanted) {
  if (!failed(result) && to_word(result) != wanted.begin) sys(SYS_munmap, result, wanted.size());
  return to_word(result) == wanted.begin;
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
  return to_address(found.unit) + found.entry->host_and_kind;
}

Thunks* MappedImage::open_thunks() {
  if (thunks.is_full()) {
    const uint64_t end = range.begin - thunks.area.size();
    const Range more = {end - Thunks::kAreaSize, end};
    if (!room().contains(more) ||
        !landed(map_for_loader(more.begin, more.size(), memory::kAllAccess, kPrivateMemory), more))
      return nullptr;
    thunks.area = {more.begin, range.begin};
  }
  return &thunks;
}

bool MappedImage::replace_instruction(const Readers& readers, uint64_t site, Replacement replacement) {
  const uint32_t branch = open_thunks() == nullptr ? 0 : thunks.add(site, replacement);
  if (branch == 0) return false;
  const long copy = map_for_loader(0, host.page_size, memory::kAllAccess, kPrivateMemory);
  if (failed(copy)) return false;

  const Range page = Range{site, site + 1}.widened(host.page_size);
  const uint32_t size = std::min(view().size(), limit);
  const Range written = page.intersection({range.begin, range.begin + size});
  if (written != page || page.begin == range.begin) limit = size;
  std::memcpy(to_pointer(copy), to_pointer(page.begin), written.size());
  instruction_at(copy + site - page.begin) = branch;
  // Other threads will get to the thunk without passing through the loader.
  readers.synchronise();
  // Swapping the page is safe while other threads run in it, as writing the instruction would not be.
  publish_instructions({to_word(copy), copy + page.size()});
  if (failed(sys(SYS_mremap, copy, page.size(), page.size(), MREMAP_MAYMOVE | MREMAP_FIXED, page.begin))) {
    sys(SYS_munmap, copy, page.size());
    return false;
  }
  publish_instructions(page);
  return true;
}

MappedImage* Images::map(const cache::OpenImage& file, uint64_t address, uint64_t size, uint64_t bias) {
  const auto attempt = [&](uint64_t hint) {
    return map_for_loader(hint, size, PROT_READ | PROT_EXEC, MAP_SHARED | memory::insist_on(hint), file.fd);
  };
  const uint64_t below = room_for_thunks(size);
  if (address == 0) {
    const long result = space_.place(size, {.slack = below}, attempt);
    if (failed(result)) return nullptr;
    address = result;
  } else if (address < below || address > kGuestAddressLimit || address % host.page_size != 0 ||
             !space_.regions.is_free({address - below, address + size}) ||
             !landed(attempt(address), {address, address + size})) {
    return nullptr;
  }
  auto* image = create<MappedImage>(Range{address, address + size}, bias, file.device, file.inode);
  image->watermark = image->view().header().published_size;
  space_.regions.assign({.range = image->room(), .role = memory::Role::kImage});
  images_.push_back(image);
  return image;
}

void Images::unmap(MappedImage* image) {
  const Range mapped = {image->range.begin - image->thunks.area.size(), image->range.end};
  sys(SYS_munmap, mapped.begin, mapped.size());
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
