#include "daemon/translator/reference.h"

#include <span>

#include "backends/aarch64/machine.h"
#include "ir/passes/passes.h"

namespace transom::translator {
namespace {

struct TraitName {
  unsigned trait;
  const char* name;
};

constexpr TraitName kEffectNames[] = {{ir::kCommutative, "commutative"}, {ir::kVolatile, "volatile"},
                                      {ir::kEffect, "effect"},           {ir::kFaults, "faults"},
                                      {ir::kWrites, "writes"},           {ir::kSeesState, "sees state"},
                                      {ir::kEnds, "ends block"},         {ir::kLeaves, "leaves"}};
constexpr TraitName kKindNames[] = {{ir::kPlaceholder, "placeholder"},
                                    {ir::kLiteral, "literal"},
                                    {ir::kReadsSlot, "reads slot"},
                                    {ir::kShift, "shift"},
                                    {ir::kFlagsOfResult, "flags of result"},
                                    {ir::kVectorFamily, "vector"},
                                    {ir::kFloatFamily, "float"},
                                    {ir::kUnderMxcsr, "under MXCSR"},
                                    {ir::kArithmetic, "arithmetic"},
                                    {ir::kComparison, "comparison"},
                                    {ir::kPlainAccess, "plain access"},
                                    {ir::kCarriesDependency, "carries dependency"}};
constexpr TraitName kOpcodeTraitNames[] = {{aarch64::kEffect, "effect"},
                                           {aarch64::kTied, "tied"},
                                           {aarch64::kEarlyResult, "early result"},
                                           {aarch64::kReadsNzcv, "reads NZCV"},
                                           {aarch64::kSetsNzcv, "sets NZCV"},
                                           {aarch64::kLoads, "loads"},
                                           {aarch64::kStores, "stores"},
                                           {aarch64::kBranches, "branches"},
                                           {aarch64::kMacro, "macro"},
                                           {aarch64::kToBlock, "to block"},
                                           {aarch64::kConditional, "conditional"},
                                           {aarch64::kAtomicSequence, "atomic sequence"}};

const char* name_of(aarch64::Latency latency) {
  using enum aarch64::Latency;
  switch (latency) {
    case kSimple: return "simple";
    case kMultiply: return "multiply";
    case kDivide: return "divide";
    case kLoad: return "load";
    case kStore: return "store";
    case kBranch: return "branch";
    case kVector: return "vector";
    case kFloat: return "float";
    case kSystem: return "system";
    case kNone: break;
  }
  return "";
}

std::string names_of(unsigned traits, std::span<const TraitName> names) {
  std::string text;
  for (const auto& [trait, name] : names) {
    if ((traits & trait) != 0) text += (text.empty() ? "" : ", ") + std::string(name);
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
  ReferenceTable ops = {
      "ir", "IR ops", {"op", "result", "arguments", "effects", "traits", "aux", "imm", "meaning"}, {}};
  for (const ir::OpInfo& op : ir::kOps) {
    ops.rows.push_back({std::string(op.name),
                        {op.result},
                        std::string(op.arguments),
                        names_of(op.traits, kEffectNames),
                        names_of(op.traits, kKindNames),
                        std::string(op.aux),
                        std::string(op.imm),
                        std::string(op.meaning)});
  }
  ReferenceTable opcodes = {"aarch64", "AArch64 opcodes", {"opcode", "mnemonic", "traits", "latency"}, {}};
  for (const aarch64::OpcodeInfo& opcode : aarch64::kOpcodes) {
    opcodes.rows.push_back({std::string(opcode.name), std::string(opcode.mnemonic),
                            names_of(opcode.traits, kOpcodeTraitNames), name_of(opcode.latency)});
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
