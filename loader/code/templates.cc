#include "loader/code/templates.h"

#include <algorithm>
#include <bit>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

uint64_t end_of_use(Range window, uint64_t entry) {
  constexpr uint64_t kStep = 512;
  constexpr uint64_t kZeroWords = 8;
  for (uint64_t next = window.begin; next < window.end;) {
    // A mapping may reach past the end of its file.
    if ((next == window.begin || next % kGuestPageSize == 0) && !read_guest<uint8_t>(next)) return next;
    next = align_down(next, kStep) + kStep;
    if (next > window.end || next < entry + (kZeroWords * sizeof(uint64_t))) continue;
    const std::span last(to_pointer<const uint64_t>(next) - kZeroWords, kZeroWords);
    if (std::ranges::all_of(last, [](uint64_t word) { return word == 0; })) return next;
  }
  return window.end;
}

}  // namespace

bool Templates::map(const cache::OpenImage& file, abi::Variant variant) {
  const long address = map_for_loader(0, abi::kTemplateRoom, PROT_READ, MAP_SHARED, file.fd);
  if (failed(address)) return true;
  const abi::ImageHeader& header = *to_pointer<abi::ImageHeader>(address);
  const bool fits =
      header.magic == abi::kImageMagic && header.variant == variant && header.room == abi::kTemplateRoom;
  const uint64_t unwanted = fits ? std::exchange(address_, address) : address;
  if (unwanted != 0) sys(SYS_munmap, unwanted, abi::kTemplateRoom);
  return fits;
}

void Templates::unmap() {
  if (address_ != 0) sys(SYS_munmap, address_, abi::kTemplateRoom);
  code_.reset();
  unit_.reset();
  *this = {};
}

bool Templates::use_known(GeneratedCode& generated, uint64_t entry, const Window& window) {
  if (address_ == 0 || window.range.empty()) return false;
  const abi::CodeWindow in_place = {
      window.range.begin, {to_pointer<const uint8_t>(window.range.begin), window.range.size()}, entry};
  const std::optional<abi::TemplateView> found = abi::find_template(view(), in_place, window.scope).found;
  if (!found) return false;
  const uint64_t begin = entry + found->header().guest_base;
  const Range guest = {begin, begin + abi::UnitView(found->unit().data()).header().guest_size};
  abi::CodeWindow code = in_place;
  if (!is_optimised(window.scope) || !generated.is_closed(guest)) {
    // Another thread may have been writing there, so only a copy can show that it suits.
    code = copy_code(guest.intersection(window.range), entry, code_);
    if (found->first_difference(code)) return false;
  }
  instantiate(generated, *found, code, window);
  return true;
}

void Templates::use_sent(GeneratedCode& generated, const abi::TemplateView& made, const abi::CodeWindow& code,
                         const Window& window) {
  instantiate(generated, made, code, window);
  note_request();
}

void Templates::note_request() {
  constexpr uint32_t kFewestUnseen = 32;
  const uint32_t size = address_ == 0 ? 0 : view().size();
  if (std::exchange(last_size_, size) != size) return;
  // Ever less often, as some daemons can only give out copies.
  if (++unseen_requests_ >= kFewestUnseen && std::has_single_bit(unseen_requests_)) opened_ = false;
}

void Templates::instantiate(GeneratedCode& generated, const abi::TemplateView& from,
                            const abi::CodeWindow& code, Window window) {
  unit_.resize(from.unit().size());
  std::memcpy(unit_.begin(), from.unit().data(), unit_.size());
  from.relocate({unit_.begin(), unit_.size()}, code);
  RangeSet dependencies;
  Range run;
  for (const abi::Piece& piece : from.pieces()) {
    const uint64_t begin = code.entry + piece.offset;
    if (begin != run.end) dependencies.add(std::exchange(run, {begin, begin}));
    run.end += piece.size();
  }
  dependencies.add(run);
  window.range = {code.address, code.address + code.bytes.size()};
  generated.add_unit({unit_.begin(), unit_.size()}, code.entry, window, code.bytes.data(), dependencies);
}

Window window_in_use(const GeneratedCode& generated, uint64_t entry, abi::Scope scope, abi::Mode mode) {
  Window window = generated.choose_window(entry, scope);
  window.mode = mode;
  // The page before may be of another mapping, past the end of its file.
  const uint64_t page = align_down(entry, kGuestPageSize);
  if (window.range.begin < page && !read_guest<uint8_t>(window.range.begin)) window.range.begin = page;
  window.range.end = end_of_use(window.range, entry);
  if (!window.range.contains(entry)) window.range = {};
  return window;
}

abi::CodeWindow copy_code(Range range, uint64_t entry, Array<uint8_t>& storage) {
  storage.resize(range.size());
  std::memcpy(storage.begin(), to_pointer(range.begin), range.size());
  return {range.begin, {storage.begin(), storage.size()}, entry};
}

}  // namespace transom::code
