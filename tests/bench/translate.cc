// Translates whole modules and nothing else, so that a counter or a profiler sees only the translator.
// Usage: translate [--ordered] FILE...
#include <fmt/core.h>

#include "daemon/elf/guest_code.h"
#include "daemon/posix/files.h"
#include "daemon/translator/translator.h"

int main(int count, char** words) try {
  using transom::abi::Ordering;
  const bool ordered = count > 1 && std::string_view(words[1]) == "--ordered";
  const transom::abi::Variant variant = {transom::abi::FeatureLevel::kV85,
                                         ordered ? Ordering::kOrdered : Ordering::kSolo};
  for (const char* path : std::span(words, count).subspan(ordered ? 2 : 1)) {
    const transom::posix::Buffer contents = transom::posix::read_file(path);
    const transom::frontend::GuestCode code = transom::elf::guest_code(transom::elf::ElfFile(contents.bytes()));
    const transom::translator::Unit unit =
        transom::translator::translate(code, {.variant = variant, .whole_module = true});
    size_t guest_bytes = 0;
    for (const auto& segment : code.executable) guest_bytes += segment.bytes.size();
    fmt::print("{}: {} functions, {} instructions, {} bytes of code, {} of image ({:.2f} x)\n", path,
               unit.functions, unit.guest_instructions, guest_bytes, unit.bytes.size(),
               static_cast<double>(unit.bytes.size()) / static_cast<double>(guest_bytes));
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
