// The reports of `transomctl inspect` that come as text or as JSON.
#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "daemon/ctl/guest_root.h"
#include "daemon/ctl/inspect.h"
#include "daemon/elf/guest_code.h"
#include "daemon/posix/files.h"
#include "daemon/translator/reference.h"
#include "daemon/translator/survey.h"

namespace transom::ctl {
namespace {

using Json = nlohmann::ordered_json;

void print(const Json& json) { fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace)); }

// The file itself, or the interpreter of a script.
std::string program_behind(const GuestRoot& root, std::string path) {
  constexpr int kMaxScripts = 5;
  constexpr size_t kLongestLine = 256;
  for (int depth = 0; depth <= kMaxScripts; ++depth) {
    const auto resolved = root.resolve(path);
    if (!resolved)
      throw std::runtime_error((depth == 0 ? "" : "interpreter ") + posix::printable(path) + ": no such file");
    const posix::Buffer start =
        posix::read_start(posix::open_file(root.on_host(*resolved), O_RDONLY | O_NONBLOCK), kLongestLine);
    std::string line(start.bytes().begin(), start.bytes().end());
    if (!line.starts_with("#!")) return *resolved;
    line.erase(0, line.find_first_not_of(" \t", 2));
    path = line.substr(0, line.find_first_of(" \t\n"));
    if (path.ends_with('\r')) throw std::runtime_error("the #! line ends in a carriage return");
  }
  throw std::runtime_error("too many levels of scripts");
}

}  // namespace

void print_json(const translator::Listing& listing, const std::vector<size_t>& stages) {
  Json json;
  for (const auto& line : listing.guest)
    json["guest"].push_back({{"address", line.address}, {"text", line.text}});
  for (const size_t stage : stages) json["ir"][listing.stages[stage].name] = listing.stages[stage].ir;
  for (const auto& line : listing.host) {
    json["host"].push_back({{"offset", line.address},
                            {"text", line.text},
                            {"guest", line.guest == 0 ? Json() : Json(line.guest)}});
  }
  print(json);
}

int list_opcodes(bool as_json) {
  if (!as_json) {
    fmt::print("{}", translator::reference_text());
    return 0;
  }
  Json json;
  for (const translator::ReferenceTable& table : translator::reference_tables()) {
    for (const auto& row : table.rows) {
      Json& object = json[table.key].emplace_back();
      for (size_t column = 0; column < row.size(); ++column) object[table.columns[column]] = row[column];
    }
  }
  print(json);
  return 0;
}

int check_program(const InspectOptions& options) {
  const GuestRoot root(options.root);
  const std::string program = program_behind(
      root, options.root == "/" ? std::filesystem::absolute(options.file).string() : options.file);
  Json report = {{"missing", Json::array()}, {"unsupported", Json::array()}};
  std::vector<std::string> modules = {program};
  std::set<std::string> seen = {program};
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string module = modules[i];
    const posix::Buffer contents = posix::read_file(root.on_host(module));
    const auto unsupported =
        translator::unsupported_instructions(elf::guest_code(elf::ElfFile(contents.bytes())));
    const GuestRoot::Dependencies dependencies = root.dependencies(module);
    for (const std::string& library : dependencies.found) {
      if (seen.insert(library).second) modules.push_back(library);
    }
    for (const std::string& library : dependencies.missing) {
      report["missing"].push_back({{"module", module}, {"library", library}});
      if (!options.json)
        fmt::print("{}: needs {}, which is missing\n", posix::printable(module), posix::printable(library));
    }
    std::string mnemonics;
    for (const auto& [mnemonic, count] : unsupported.counts) {
      report["unsupported"].push_back({{"module", module},
                                       {"mnemonic", mnemonic},
                                       {"count", count},
                                       {"module_uses_cpuid", unsupported.uses_cpuid}});
      mnemonics += fmt::format(" {} ({})", mnemonic, count);
    }
    if (options.json || mnemonics.empty()) continue;
    fmt::print("{}: has instructions outside the guest processor{}:{}\n", posix::printable(module),
               unsupported.uses_cpuid ? ", but asks cpuid what it may use" : "", mnemonics);
  }
  const bool is_complete = report["missing"].empty();
  if (options.json) {
    print(report);
  } else if (is_complete) {
    fmt::print("All {} modules are there. {}\n", modules.size(),
               report["unsupported"].empty()
                   ? "The guest processor has all their instructions."
                   : "An instruction listed above raises SIGILL, but only if it runs.");
  }
  return is_complete ? 0 : 1;
}

}  // namespace transom::ctl
