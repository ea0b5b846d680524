// `transomctl inspect`: what the translator makes of a function.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/inspect.h"
#include "daemon/modules/module_file.h"
#include "daemon/posix/files.h"
#include "daemon/translator/listing.h"

namespace transom::ctl {
namespace {

using translator::Listing;

template <typename Number>
std::optional<Number> parse_hexadecimal(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Pairs of digits, as objdump, a debugger or a C array shows them.
std::vector<uint8_t> parse_bytes(std::string_view text) {
  std::vector<uint8_t> bytes;
  for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n,", at)) != std::string_view::npos; at += 2) {
    const std::string_view pair = text.substr(at, 2);
    if (pair == "0x" || pair == "\\x") continue;
    const auto byte = parse_hexadecimal<uint8_t>(pair);
    if (!byte || pair.size() < 2) {
      throw std::runtime_error(
          fmt::format("--bytes: '{}' is not two hexadecimal digits", posix::printable(pair)));
    }
    bytes.push_back(*byte);
  }
  if (bytes.empty()) throw std::runtime_error("--bytes: no bytes are given");
  return bytes;
}

uint64_t find_address(const modules::ModuleFile& file, const std::string& name) {
  if (name.empty()) return file.entry();
  for (const elf::Symbol& symbol : file.function_symbols()) {
    if (symbol.name == name) return symbol.address;
  }
  const auto address =
      parse_hexadecimal<uint64_t>(std::string_view(name).substr(name.starts_with("0x") ? 2 : 0));
  if (!address) throw std::runtime_error(fmt::format("no function is named '{}'", posix::printable(name)));
  return *address;
}

std::vector<size_t> chosen_stages(const Listing& listing, const InspectOptions& options) {
  const auto index_of = [&](const std::string& pass) -> size_t {
    return std::ranges::find(listing.stages, pass, &Listing::Stage::name) - listing.stages.begin();
  };
  std::vector<size_t> stages;
  for (const std::string& pass : options.before) stages.push_back(index_of(pass) - 1);
  for (const std::string& pass : options.after) stages.push_back(index_of(pass));
  if (stages.empty()) stages = {0, listing.stages.size() - 1};
  std::ranges::sort(stages);
  stages.erase(std::ranges::unique(stages).begin(), stages.end());
  return stages;
}

int show(const frontend::GuestCode& code, uint64_t address, const InspectOptions& options) {
  const abi::Variant variant = {options.level.value_or(host_level().value_or(abi::FeatureLevel::kV85)),
                                options.ordering};
  const Listing listing =
      translator::list_function(code, address, variant, abi::Scope::kFunctions, !options.no_address_pass);
  const std::vector<size_t> stages = chosen_stages(listing, options);
  if (options.dot) {
    fmt::print("{}", listing.stages[stages.back()].graph);
  } else if (options.json) {
    print_json(listing, stages);
  } else {
    fmt::print("{}, {} instructions:\n{}", code.mode == abi::Mode::k64 ? "x86-64" : "i386",
               listing.guest.size(), listing.guest_text());
    for (const size_t stage : stages)
      fmt::print("\nIR after {}:\n{}", listing.stages[stage].name, listing.stages[stage].ir);
    fmt::print("\nAArch64 ({}), {} instructions:\n{}", describe(variant), listing.host.size(),
               listing.host_text());
  }
  return 0;
}

int inspect_file(const InspectOptions& options) {
  const posix::Buffer contents = posix::read_file(options.file);
  const modules::ModuleFile file(contents.bytes());
  const frontend::GuestCode code = file.guest_code();
  const uint64_t address = find_address(file, options.function);
  if (std::ranges::none_of(code.executable, [&](const auto& segment) {
        return address - segment.address < segment.bytes.size();
      })) {
    throw std::runtime_error(
        fmt::format("{} has no code at {:#x}; name a function", posix::printable(options.file), address));
  }
  return show(code, address, options);
}

}  // namespace

int inspect(const InspectOptions& options) {
  if (options.opcodes) return list_opcodes(options.json);
  if (options.bytes) {
    constexpr uint64_t kSnippetAddress = 0x1000;
    const std::vector<uint8_t> bytes = parse_bytes(*options.bytes);
    frontend::GuestCode code;
    code.executable = {{kSnippetAddress, bytes}};
    code.mode = options.is_32_bit ? abi::Mode::k32 : abi::Mode::k64;
    return show(code, kSnippetAddress, options);
  }
  try {
    return options.check ? check_program(options) : inspect_file(options);
  } catch (const elf::FormatError& error) {
    throw std::runtime_error(posix::printable(options.file) + ": " + error.what());
  }
}

}  // namespace transom::ctl
