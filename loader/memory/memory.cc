// What the rest of the loader asks of the address space, beside the system calls.
#include "loader/memory/memory.h"

#include <algorithm>
#include <cstring>

#include "loader/base/syscall.h"
#include "loader/cache/access.h"
#include "loader/code/elf_headers.h"
#include "loader/code/lookup.h"
#include "loader/memory/library.h"

namespace transom::memory {

long memfd_create(uint64_t name, unsigned flags) {
  code::LockedMemory memory(code::process_memory);
  const long fd = sys(SYS_memfd_create, name, flags);
  if (!failed(fd)) memory->aliases.notice_memory_file(static_cast<int>(fd));
  return fd;
}

void end_solitude() {
  code::LockedMemory memory(code::process_memory);
  memory->switch_to_ordered();
  if (!memory->readers.are_several() && !cache::held().shared) code::reattach_known_images(memory);
}

void forget_withheld() {
  code::LockedMemory memory(code::process_memory);
  if (!std::exchange(memory->space.may_withhold, false)) return;
  for (uint64_t address = 0;;) {
    const auto above = memory->space.regions.from(address);
    const auto withheld = std::ranges::find(above, true, &Region::not_inherited);
    if (withheld == above.end()) return;
    const Range range = withheld->range;
    memory->forget(range);
    memory->space.unmap(range);
    address = range.end;
  }
}

void after_vfork() {
  library_mapping = {};  // the child's, if it was killed
  code::catch_up_with_ordering();
}

void allow_kernel_access(uint64_t address) {
  if (!may_grow_to(address)) return;
  code::LockedMemory memory(code::process_memory);
  grow_stack(memory->space, address);
}

Range writable_part(const Space& space, Range buffer) {
  return buffer.begin == 0 ? buffer : Range{buffer.begin, space.regions.reach(buffer, PROT_WRITE)};
}

void allow_kernel_writes(Range buffer) {
  allow_kernel_access(buffer.begin);
  if (code::protected_pages == 0) return;
  code::LockedMemory memory(code::process_memory);
  if (const Range part = writable_part(memory->space, buffer); !part.empty())
    memory->generated.allow_writes(part);
}

void lend_to_kernel(Range buffer) {
  allow_kernel_access(buffer.begin);
  code::LockedMemory memory(code::process_memory);
  if (const Range part = writable_part(memory->space, buffer); !part.empty())
    memory->generated.keep_writable(part);
}

void code_changed(Range range) {
  code::LockedMemory memory(code::process_memory);
  if (range.empty()) return;
  memory->forget(range);
  memory->generated.suspend(range);
}

uint64_t map_builtin(std::span<const uint8_t> image, const abi::ModuleId& sha256) {
  const uint64_t size = align_up(image.size(), kGuestPageSize);
  code::LockedMemory memory(code::process_memory);
  const long address =
      memory->space.map_anywhere(size, {.role = Role::kBuiltin}, {.slack = code::room_below(size)});
  if (failed(address)) return 0;
  const Range range = {to_word(address), address + size};
  std::memcpy(to_pointer(address), image.data(), image.size());
  // Only the table learns this, which saves a call: a guest that writes here harms only itself.
  memory->space.regions.protect(range, PROT_READ | PROT_EXEC);

  code::ElfHeaders headers;
  headers.read([&](void* to, size_t wanted, uint64_t offset) {
    // That takes in its few program headers.
    wanted = std::min<size_t>(wanted, 256);
    std::memcpy(to, image.data() + offset, wanted);
    return static_cast<long>(wanted);
  });
  // Few programs call it, so its image waits until one does.
  if (code::Module* module = memory->modules.notice({}, false, headers.segments(), range, 0, headers.mode())) {
    module->builtin = image;
    module->name.id = sha256;
    module->wants_image = true;
  }
  return address;
}

Mapping next_mapping(uint64_t address) {
  code::LockedMemory memory(code::process_memory);
  for (const Region& region : memory->space.regions.from(address)) {
    if (region.role != Role::kImage) return {region.range, region.protection, region.role};
  }
  return {};
}

}  // namespace transom::memory
