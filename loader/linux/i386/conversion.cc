#include "loader/linux/i386/conversion.h"

#include <algorithm>
#include <cstring>

#include "loader/base/heap.h"

namespace transom::os::i386 {
namespace {

// Fills a structure that is for the call to write. No result consists of it alone.
constexpr char kUntouched = '\xa5';
// What x86-64 has beyond a layout's fields is a union's room, as in sigevent and ifreq.
constexpr size_t kLargestUnion = 64;

size_t size_to_copy(Address guest, uint64_t bits) {
  constexpr uint64_t kMoreThanAnyKernelUses = uint64_t{1} << 24;
  const size_t size = align_up(bits, 32) / 8;
  return guest != 0 && size % sizeof(uint64_t) != 0 && bits < kMoreThanAnyKernelUses ? size : 0;
}

}  // namespace

Scratch::Scratch(size_t size) : size_(size), bytes_(size <= sizeof small_ ? small_ : allocate(size)) {}

Scratch::~Scratch() {
  if (bytes_ != small_) release(bytes_, size_);
}

Structure::Structure(Argument argument, Address guest) : argument_(argument), guest_(guest) {
  if (guest == 0) return;
  address_ = to_address(wide_);
  const Sizes sizes = sizes_of(argument.layout);
  if (argument.kind == Argument::kOut) {
    std::memset(wide_, kUntouched, sizes.wide);
    return;
  }
  std::memset(wide_, 0, std::max(sizes.wide, kLargestUnion));
  char given[kLargestStructure];
  if (copy_from_guest(given, guest, sizes.narrow)) {
    widen(argument.layout, given, wide_);
  } else {
    address_ = kBadAddress;
  }
}

bool Structure::is_for_guest(long result) const {
  if (!is_sound()) return false;
  switch (argument_.kind) {
    case Argument::kOut:
      return std::ranges::any_of(wide_, wide_ + sizes_of(argument_.layout).wide,
                                 [](char byte) { return byte != kUntouched; });
    case Argument::kBoth: return result >= 0;
    default: return argument_.kind == Argument::kTimeout;
  }
}

long Structure::finish(long result) const {
  if (!is_for_guest(result)) return result;
  const size_t size = sizes_of(argument_.layout).narrow;
  char given[kLargestStructure];
  std::memset(given, 0, size);
  narrow(argument_.layout, wide_, given);
  return copy_to_guest(guest_, given, size) || argument_.kind == Argument::kTimeout ? result : -EFAULT;
}

long Structure::finish_exactly(long result) const {
  char given[kLargestStructure];
  return is_for_guest(result) && !narrow(argument_.layout, wide_, given) ? -EOVERFLOW : finish(result);
}

long with_copy(Argument argument, uint64_t word, FunctionRef<long(uint64_t)> call) {
  if (!argument.is_structure()) return call(word);
  const Structure structure(argument, word);
  return structure.finish(call(structure.address()));
}

Elements::Elements(Layout layout, Address guest, uint32_t count, uint32_t most)
    : wide_(count <= most ? count * sizes_of(layout).wide : 0), address_(guest == 0 ? 0 : kBadAddress) {
  if (guest == 0 || count > most) return;
  const Sizes sizes = sizes_of(layout);
  const Scratch given(count * sizes.narrow);
  if (!copy_from_guest(given.get(), guest, count * sizes.narrow)) return;
  for (uint32_t i = 0; i < count; ++i)
    widen(layout, given.get() + (i * sizes.narrow), wide_.get() + (i * sizes.wide));
  address_ = wide_.address();
}

Bitmap::Bitmap(Address guest, uint64_t bits)
    : guest_(guest),
      copied_size_(size_to_copy(guest, bits)),
      wide_(copied_size_ + sizeof(uint32_t)),
      address_(guest) {
  if (copied_size_ == 0) return;
  std::memset(wide_.get() + copied_size_, 0, sizeof(uint32_t));
  address_ = copy_from_guest(wide_.get(), guest, copied_size_) ? wide_.address() : kBadAddress;
}

long Bitmap::finish(long result) const {
  return result < 0 || copy_to_guest(guest_, wide_.get(), copied_size_) ? result : -EFAULT;
}

}  // namespace transom::os::i386
