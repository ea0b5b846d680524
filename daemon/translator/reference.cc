#include "daemon/translator/reference.h"

#include <span>

#include "backends/aarch64/machine.h"
#include "ir/passes/passes.h"

namespace transom::translator {
namespace {

constexpr const char* kEffectNames[] = {"commutative", "volatile",   "effect",     "faults",
                                        "writes",      "sees state", "ends block", "leaves"};
constexpr const char* kTraitNames[] = {"effect", "tied",   "early result", "reads NZCV", "sets NZCV",
                                       "loads",  "stores", "branches",     "macro"};
constexpr const char* kLatencyNames[] = {"",      "simple", "multiply", "divide", "load",
                                         "store", "branch", "vector",   "float",  "system"};

std::string names_of(unsigned bits, std::span<const char* const> names) {
  std::string text;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((bits >> bit & 1) != 0) text += (text.empty() ? "" : ", ") + std::string(names[bit]);
  }
  return text;
}

std::string markdown_row(const std::vector<std::string>& cells) {
  std::string text = "|";
  for (const std::string& cell : cells) text += " " + cell + " |";
  return text + "\n";
}

}  // namespace

std::vector<ReferenceTable> reference_tables() {
  ReferenceTable ops = {"ir", "IR ops", {"op", "result", "arguments", "effects", "meaning"}, {}};
  for (const ir::OpInfo& op : ir::kOps) {
    ops.rows.push_back({std::string(op.name),
                        {op.result},
                        std::string(op.arguments),
                        names_of(op.effects, kEffectNames),
                        std::string(op.meaning)});
  }
  ReferenceTable opcodes = {"aarch64", "AArch64 opcodes", {"opcode", "mnemonic", "traits", "latency"}, {}};
  for (const aarch64::OpcodeInfo& opcode : aarch64::kOpcodes) {
    opcodes.rows.push_back({std::string(opcode.name), std::string(opcode.mnemonic),
                            names_of(opcode.traits, kTraitNames),
                            kLatencyNames[static_cast<unsigned>(opcode.latency)]});
  }
  return {ops, opcodes};
}

std::string reference_text() {
  std::string text =
      "# Op reference\n\nThis is the output of `transomctl inspect --opcodes`. [The IR](ir.md) explains the "
      "notation.\n";
  for (const ReferenceTable& table : reference_tables()) {
    text += "\n## " + table.title + "\n\n" + markdown_row(table.columns);
    text += markdown_row(std::vector<std::string>(table.columns.size(), "---"));
    for (const auto& row : table.rows) text += markdown_row(row);
  }
  return text;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const ir::Pass& pass : ir::kPasses) names.emplace_back(pass.name);
  return names;
}

}  // namespace transom::translator
