#include "loader/linux/proc_contents.h"

#include <unistd.h>

#include "loader/abi/guest_processor.h"
#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/helpers/time_stamp.h"
#include "loader/linux/line_reader.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

void write_processor(int out, std::string_view number, unsigned count) {
  const uint64_t megahertz = helpers::time_stamp_hertz() / 1'000'000;
  Text<2048> text("processor\t: ", number, "\nvendor_id\t: ", abi::kProcessorVendor,
                  "\ncpu family\t: ", abi::kProcessorFamily, "\nmodel\t\t: ", abi::kProcessorModel,
                  "\nmodel name\t: ", abi::kProcessorName, "\nstepping\t: ", abi::kProcessorStepping,
                  "\ncpu MHz\t\t: ", megahertz, ".000\ncache size\t: ", abi::kLevel2CacheKib,
                  " KB\nphysical id\t: 0\nsiblings\t: ", count, "\ncore id\t\t: ", number,
                  "\ncpu cores\t: ", count, "\napicid\t\t: ", number,
                  "\nfpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: ", abi::cpuid(0, 0).eax,
                  "\nwp\t\t: yes\nflags\t\t:");
  for (const abi::ProcessorFeature& feature : abi::kProcessorFeatures) {
    if (feature.name[0] != '\0') text.append(' ', feature.name);
  }
  text.append("\nbugs\t\t:\nbogomips\t: ", 2 * megahertz, ".00\nclflush size\t: ", abi::kCacheLineSize,
              "\ncache_alignment\t: ", abi::kCacheLineSize, "\naddress sizes\t: ", abi::kPhysicalAddressBits,
              " bits physical, ", abi::kVirtualAddressBits, " bits virtual\npower management:\n\n");
  write_all(out, text.view());
}

template <typename Visit>
void for_each_processor(int cpuinfo, Visit visit) {
  constexpr std::string_view kKey = "processor\t: ";
  sys(SYS_lseek, cpuinfo, 0, SEEK_SET);
  LineReader lines(cpuinfo);
  while (auto line = lines.next()) {
    if (!line->starts_with(kKey)) continue;
    line->remove_prefix(kKey.size());
    visit(*line);
  }
}

}  // namespace

std::string_view command_line() {
  Range text = runtime::process.arguments;
  // A program that has written its title over the last NUL gets that one string, running on into the
  // environment.
  if (!text.empty() && read_guest<char>(text.end - 1).value_or(0) != 0) {
    const Range environment = runtime::process.environment;
    const uint64_t limit =
        std::min(environment.begin == text.end ? environment.end : text.end, text.begin + kGuestPageSize);
    text.end = text.begin;
    while (text.end < limit && read_guest<char>(text.end++).value_or(0) != 0) {
    }
  }
  return {to_pointer<char>(text.begin), text.size()};
}

void write_auxv(int out) {
  const auto auxv = runtime::process.auxv;
  write_all(out, {reinterpret_cast<const char*>(auxv.data()), auxv.size_bytes()});
}

void write_cpuinfo(int out, int original) {
  unsigned count = 0;
  for_each_processor(original, [&](std::string_view) { ++count; });
  for_each_processor(original, [&](std::string_view number) { write_processor(out, number, count); });
}

}  // namespace transom::os
