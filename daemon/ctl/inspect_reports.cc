// The reports of `transomctl inspect` that come as text or as JSON.
#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "daemon/ctl/guest_root.h"
#include "daemon/ctl/inspect.h"
#include "daemon/ctl/linkage.h"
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
  Json report = {{"missing", Json::array()}, {"unsupported", Json::array()}, {"guarded", 0}};
  const auto say = [&](const std::string& module, const std::string& finding) {
    if (!options.json) fmt::print("{}: {}\n", posix::printable(module), posix::printable(finding));
  };
  std::vector<std::string> modules = {program};
  std::vector<Linkage> linkages;
  std::set<std::string> seen = {program};
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string module = modules[i];
    linkages.push_back(linkage_of(elf::ElfFile(posix::read_file(root.on_host(module)).bytes())));
    const GuestRoot::Dependencies dependencies = root.dependencies(module);
    for (const std::string& library : dependencies.found) {
      if (seen.insert(library).second) modules.push_back(library);
    }
    for (const std::string& library : dependencies.missing) {
      report["missing"].push_back({{"module", module}, {"library", library}});
      say(module, fmt::format("needs {}, which is missing", library));
    }
  }

  unsigned guarded = 0;
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string& module = modules[i];
    for (const auto& [library, version] : missing_versions(linkages[i], linkages)) {
      report["missing"].push_back({{"module", module}, {"library", library}, {"version", version}});
      say(module, fmt::format("needs version {} of {}, which is missing", version, library));
    }
    const posix::Buffer contents = posix::read_file(root.on_host(module));
    const elf::ElfFile file(contents.bytes());
    const bool is_program = i == 0 && linkages[i].name.empty();
    const auto found = translator::unsupported_instructions(elf::guest_code(file),
                                                            entries_of(linkages[i], linkages), is_program);
    guarded += found.others;
    std::string mnemonics;
    for (const auto& [mnemonic, count] : found.unguarded) {
      report["unsupported"].push_back({{"module", module},
                                       {"mnemonic", mnemonic},
                                       {"count", count},
                                       {"module_uses_cpuid", found.uses_cpuid}});
      mnemonics += fmt::format(" {} ({})", mnemonic, count);
    }
    if (!mnemonics.empty())
      say(module, "uses instructions outside the guest processor, with no test before them:" + mnemonics);
    if (linkages[i].needs_level_4 && modules.size() > 1) {
      report["unsupported"].push_back({{"module", module}, {"level", "x86-64-v4"}});
      say(module, "is marked as needing x86-64-v4, so the dynamic linker will refuse it");
    }
  }
  report["guarded"] = guarded;
  const bool is_fit = report["missing"].empty() && report["unsupported"].empty();
  if (options.json) {
    print(report);
  } else if (is_fit) {
    fmt::print("All {} modules are there, and nothing in them should stop the program.\n", modules.size());
  }
  return is_fit ? 0 : 1;
}

}  // namespace transom::ctl
