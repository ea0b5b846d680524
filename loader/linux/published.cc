#include "loader/linux/published.h"

#include <elf.h>
#include <linux/prctl.h>

#include <algorithm>
#include <bit>

#include "loader/abi/guest_processor.h"
#include "loader/base/descriptor.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/line_reader.h"
#include "loader/memory/memory.h"
#include "loader/runtime/os.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

template <typename Pairs>
std::optional<uint64_t> guests_entry(const Pairs& pairs) {
  const auto value_of = [&](uint64_t type) -> uint64_t {
    const auto* pair = std::ranges::find_if(pairs, [&](const auto& each) { return each.a_type == type; });
    return pair != std::end(pairs) ? pair->a_un.a_val : 0;
  };
  // No AArch64 process has these capabilities, which would mean floating point without SIMD.
  return value_of(AT_HWCAP) == abi::kGuestHwcap ? std::optional(value_of(AT_ENTRY)) : std::nullopt;
}

}  // namespace

// So ps and pgrep show the guest's own arguments, and its changes to them. This needs no privilege, but a
// kernel with CONFIG_CHECKPOINT_RESTORE; without, only the guest itself sees them.
void publish_program(Range image, uint64_t stack_pointer) {
  const runtime::Process& process = runtime::process;
  const uint64_t heap = memory::brk(0);
  const prctl_mm_map map = {.start_code = image.begin,
                            .end_code = image.end,
                            .start_data = image.end,
                            .end_data = image.end,
                            .start_brk = heap,
                            .brk = heap,
                            .start_stack = stack_pointer,
                            .arg_start = process.arguments.begin,
                            .arg_end = process.arguments.end,
                            .env_start = process.environment.begin,
                            .env_end = process.environment.end,
                            .auxv = to_pointer<__u64>(to_address(process.auxv.data())),
                            .auxv_size = static_cast<uint32_t>(process.auxv.size_bytes()),
                            .exe_fd = -1U};
  sys(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map);
}

void for_each_host_mapping(int directory, std::string_view folder, FunctionRef<bool(const MapsLine&)> visit) {
  cache::with_own_descriptors(directory, [&]() -> long {
    const Descriptor maps = Descriptor::open(Path(folder, "maps").c_str(), O_RDONLY, directory);
    LineReader lines(maps.get());
    while (const auto text = lines.next()) {
      const auto line = parse_maps_line(*text);
      if (line && !visit(*line)) break;
    }
    return maps.get();
  });
}

std::optional<FileMapping> find_mapped_file(int directory, std::string_view folder, uint64_t address,
                                            Path& name) {
  std::optional<FileMapping> found;
  for_each_host_mapping(directory, folder, [&](const MapsLine& line) {
    if (!line.range.contains(address) || !line.name.starts_with('/')) return true;
    name.append(line.name);
    found = FileMapping{line.range, line.offset + (address - line.range.begin)};
    return false;
  });
  return found;
}

std::optional<uint64_t> published_entry(int directory, std::string_view folder) {
  Elf64_auxv_t pairs[32] = {};
  cache::with_own_descriptors(directory, [&] {
    const Descriptor auxv = Descriptor::open(Path(folder, "auxv").c_str(), O_RDONLY, directory);
    return auxv.valid() ? sys_retry(SYS_read, auxv.get(), pairs, sizeof pairs) : auxv.get();
  });
  // An i386 program's first pair is one word, which is too large for a type.
  const bool is_32_bit = pairs[0].a_type > UINT32_MAX;
  return is_32_bit ? guests_entry(std::bit_cast<std::array<Elf32_auxv_t, 64>>(pairs)) : guests_entry(pairs);
}

bool published_program(int directory, std::string_view folder, Path& name) {
  const std::optional<uint64_t> entry = published_entry(directory, folder);
  return entry && find_mapped_file(directory, folder, *entry, name);
}

}  // namespace transom::os
