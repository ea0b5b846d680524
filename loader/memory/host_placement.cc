#include "loader/memory/host_placement.h"

#include <bit>

#include "loader/base/array.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"

namespace transom::memory {
namespace {

// The kernel chooses the highest gap that fits. So while this lives, there is none beyond the guest's
// addresses.
class Plugs {
 public:
  Plugs() {
    for (uint64_t size = std::bit_floor(kGuestAddressLimit); size >= host.page_size;) {
      const long plug = map_for_loader(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
      if (!failed(plug) && to_word(plug) >= align_down(kGuestAddressLimit, host.page_size)) {
        plugs_.push_back({to_word(plug), plug + size});
        continue;
      }
      if (!failed(plug)) sys(SYS_munmap, plug, size);
      size /= 2;
    }
  }
  Plugs(const Plugs&) = delete;
  Plugs& operator=(const Plugs&) = delete;
  ~Plugs() {
    for (const Range plug : plugs_) sys(SYS_munmap, plug.begin, plug.size());
    plugs_.reset();
  }

 private:
  Array<Range> plugs_;
};

}  // namespace

long map_where_host_chooses(Space& space, uint64_t size, const Source& source) {
  const auto attempt = [&]() -> long {
    const long result =
        sys(SYS_mmap, 0, size, host_protection(source.protection), source.flags, source.fd, source.offset);
    if (failed(result)) return result;
    const Range range = {to_word(result), result + size};
    if (range.end <= address_limit && space.regions.is_free(range)) {
      space.regions.assign(source.region(range));
      return result;
    }
    sys(SYS_munmap, result, size);
    return -ENOMEM;
  };
  if (const long result = attempt(); result != -ENOMEM) return result;
  const Plugs plugs;
  return attempt();
}

}  // namespace transom::memory
