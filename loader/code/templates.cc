#include "loader/code/templates.h"

#include <bit>

#include "loader/base/syscall.h"

namespace transom::code {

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
  *this = {};
}

std::optional<abi::TemplateView> Templates::find(const abi::CodeWindow& code, abi::Scope scope) const {
  return address_ == 0 ? std::nullopt : abi::find_template(view(), code, scope).found;
}

void Templates::note_request() {
  constexpr uint32_t kFewestUnseen = 32;
  const uint32_t size = address_ == 0 ? 0 : view().size();
  if (std::exchange(last_size_, size) != size) return;
  // Ever less often, as some daemons can only give out copies.
  if (++unseen_requests_ >= kFewestUnseen && std::has_single_bit(unseen_requests_)) opened_ = false;
}

void instantiate(GeneratedCode& generated, const abi::TemplateView& from, const abi::CodeWindow& code,
                 abi::Scope scope, abi::Mode mode) {
  Array<uint8_t> unit;
  unit.resize(from.unit().size());
  std::memcpy(unit.begin(), from.unit().data(), unit.size());
  from.relocate({unit.begin(), unit.size()}, code);
  RangeSet dependencies;
  for (const abi::Piece& piece : from.pieces())
    dependencies.add({code.entry + piece.offset, code.entry + piece.offset + piece.size()});
  generated.add_unit({unit.begin(), unit.size()}, code.entry,
                     {{code.address, code.address + code.bytes.size()}, scope, mode}, code.bytes.data(),
                     dependencies);
  unit.reset();
}

}  // namespace transom::code
