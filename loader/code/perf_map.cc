#include "loader/code/perf_map.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/symbols.h"

namespace transom::code {

struct NamedModule {
  Range span;
  uint64_t bias;
  Text<256> name;
  Symbols symbols;
};

namespace {

Text<32> map_path() { return Text<32>("/tmp/perf-", sys(SYS_getpid), ".map"); }

// Anyone may have put something under that name.
Descriptor open_map() {
  Descriptor map(sys_retry(SYS_openat, AT_FDCWD, map_path().c_str(),
                           O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  struct stat status = {};
  if (!map.valid() || failed(sys(SYS_fstat, map.get(), &status))) return map;
  const bool ours = S_ISREG(status.st_mode) && status.st_nlink == 1 && status.st_uid == sys(SYS_geteuid);
  return ours ? std::move(map) : Descriptor(-EPERM);
}

struct Function {
  const NamedModule* module = nullptr;
  const Elf64_Sym* symbol = nullptr;
  uint64_t address = 0;  // in the module, or else in the process

  friend bool operator==(const Function&, const Function&) = default;
};

// With no symbol, a function is taken to begin at the nearest entry that a call may use.
Function function_at(const Array<NamedModule*>& modules, const abi::UnitView& unit, uint64_t bias,
                     uint32_t guest_offset) {
  const uint64_t base = bias + unit.header().guest_base;
  Function function;
  for (const NamedModule* module : modules) {
    if (module->span.contains(base + guest_offset)) function.module = module;
  }
  const uint64_t own_base = base - (function.module != nullptr ? function.module->bias : 0);
  if (function.module != nullptr) function.symbol = function.module->symbols.find(own_base + guest_offset);
  if (function.symbol != nullptr) return function;
  const auto entries = unit.entries();
  auto above = std::ranges::upper_bound(entries, guest_offset, {}, &abi::Entry::guest_offset);
  while (above != entries.begin() && above[-1].inner()) --above;
  function.address = own_base + (above != entries.begin() ? above[-1].guest_offset : 0);
  return function;
}

void write_line(int map, Range code, const Function& function) {
  Text<1024> name;
  if (function.symbol != nullptr) {
    name.append(function.module->symbols.name_of(*function.symbol));
  } else {
    name.append(function.module != nullptr ? function.module->name.view() : "generated", "+0x",
                Hex{function.address});
  }
  Message line(Hex{code.begin}, ' ', Hex{code.size()}, ' ');
  for (const char character : name.view()) line.append(static_cast<uint8_t>(character) < ' ' ? '?' : character);
  write_all(map, line.append('\n').view());
}

void write_unit(const Array<NamedModule*>& modules, int map, const abi::UnitHeader& header, uint64_t bias) {
  const abi::UnitView unit(&header);
  const uint64_t base = to_address(&header);
  uint64_t begin = base + header.code_offset;
  std::optional<Function> current;
  unit.for_each_state_point(0, [&](uint32_t offset, abi::StatePoint point) {
    const Function function = function_at(modules, unit, bias, point.guest_offset);
    if (current && function != *current && base + offset > begin) {
      write_line(map, {std::exchange(begin, base + offset), base + offset}, *current);
    }
    current = function;
    return true;
  });
  if (current) write_line(map, {begin, base + header.size}, *current);
}

// Later translations then come as private units.
bool replace_by_copy(MappedImage& image) {
  const abi::ImageHeader& shared = image.view().header();
  abi::ImageHeader header = shared;
  // Read last, so that it covers all that the rest of the header leads to.
  std::atomic_thread_fence(std::memory_order_acquire);
  header.size = image.view().size();
  const uint64_t size = align_up(header.size, host.page_size);
  const long copy = map_for_loader(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (failed(copy)) return false;
  std::memcpy(to_pointer(copy), &shared, header.size);
  *to_pointer<abi::ImageHeader>(copy) = header;
  if (failed(sys(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, image.range.begin))) {
    sys(SYS_munmap, copy, size);
    return false;
  }
  // It is from this call that perf learns of the memory.
  const long result = sys(SYS_mprotect, image.range.begin, size, PROT_READ | PROT_EXEC);
  if (failed(result)) fatal(kCannotRun, "--perf-map needs executable memory: ", error_text(result));
  publish_instructions({image.range.begin, image.range.begin + header.size});
  image.limit = image.watermark = header.size;
  return true;
}

}  // namespace

void PerfMap::start_afresh() {
  const Descriptor map = open_map();
  if (!map.valid()) fatal(kCannotRun, map_path(), ": ", error_text(map.get()));
  sys(SYS_ftruncate, map.get(), 0);
}

void PerfMap::add_module(Range span, uint64_t bias, int fd) {
  modules_.erase_if([&](NamedModule* old) {
    if (!old->span.overlaps(span)) return false;
    old->symbols.reset();
    destroy(old);
    return true;
  });
  Path path;
  read_link(Text<32>("/proc/self/fd/", fd).c_str(), path);
  auto* named =
      create<NamedModule>(span, bias, Text<256>(path.c_str() + (path.view().rfind('/') + 1)), Symbols{});
  named->symbols.read(fd);
  modules_.push_back(named);
}

void PerfMap::add_image(MappedImage& image) const {
  const Descriptor map = open_map();
  if (!map.valid() || !replace_by_copy(image)) return;
  const abi::ImageView view = image.view();
  for (uint32_t record = sizeof(abi::ImageHeader); record < view.size();
       record += view.at<abi::RecordHeader>(record).size) {
    write_unit(modules_, map.get(), view.unit_of(record), image.bias);
  }
}

void PerfMap::add_unit(const abi::UnitHeader& unit) const {
  cache::with_own_descriptors(-1, [&] {
    if (const Descriptor map = open_map(); map.valid()) write_unit(modules_, map.get(), unit, 0);
    return 0L;
  });
}

}  // namespace transom::code
