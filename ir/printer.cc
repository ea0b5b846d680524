#include "ir/printer.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "ir/trees.h"

namespace transom::ir {
namespace {

std::string slot_name(Slot slot) {
  constexpr const char* kFirstEight[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"};
  constexpr const char* kLast[] = {"fs", "gs", "direction"};
  if (slot < std::size(kFirstEight)) return kFirstEight[slot];
  if (slot < vector_slot(0)) return fmt::format("r{}", slot);
  if (slot < kFlagsSlot) return fmt::format("xmm{}", slot - vector_slot(0));
  if (slot == kFlagsSlot) return "flags";
  return slot < kFsSlot ? fmt::format("upper{}", slot - upper_slot(0)) : kLast[slot - kFsSlot];
}

std::string flag_names(FlagMask mask) {
  std::string names;
  for (unsigned flag = 0; flag < 6; ++flag) {
    if ((mask >> flag & 1) != 0) names += "OCZSPA"[flag];
  }
  return "{" + names + "}";
}

constexpr const char* kConditionNames[] = {"o",  "no", "b",  "ae", "e",  "ne", "be", "a",      "s",
                                           "ns", "p",  "np", "l",  "ge", "le", "g",  "adjust", "no-adjust"};

constexpr const char* kAccessNames[] = {"", "stack", "frame", "string", "return-address"};

class Printer {
 public:
  explicit Printer(const Function& function)
      : f_(function), names_(function.instructions.size()), outgoing_(function.blocks.size()) {
    unsigned count = 0;
    walk_trees<Bindings>(f_, [&](BlockId id, Bindings& bound) {
      for (const Value value : values_of(id)) {
        const Instruction& instruction = f_[value];
        if (info(instruction.op).result != '-') names_[value] = count++;
        if (instruction.op == Op::kPhi) bound[instruction.aux] = value;
        if (instruction.op == Op::kStoreFlags) bound[kFlagsSlot] = value;
        if (instruction.op == Op::kStoreContext) bound[instruction.aux] = instruction.args[0];
      }
      outgoing_[id] = bound;
    });
  }

  [[nodiscard]] std::string block(BlockId id, std::string_view end_of_line) const {
    const Block& block = f_.blocks[id];
    constexpr const char* kEntryNames[] = {"", " entry", " inner entry", " return site"};
    std::string text =
        fmt::format("b{}:{}{}", id, kEntryNames[static_cast<unsigned>(block.entry)], end_of_line);
    for (const Value value : values_of(id)) {
      const Instruction& instruction = f_[value];
      std::string line = info(instruction.op).result == '-' ? "" : name(value) + " = ";
      line += operation(instruction);
      if (value == block.terminator()) line += successors(id);
      text += fmt::format("  {:>6x}  {}{}", f_.address + instruction.guest, line, end_of_line);
    }
    return text;
  }

 private:
  using Bindings = std::array<Value, kSlots>;

  [[nodiscard]] std::vector<Value> phis_of(BlockId id) const {
    std::vector<Value> phis;
    for (Value phi = f_.blocks[id].last_phi; phi != kNoValue; phi = Value(f_[phi].imm))
      phis.insert(phis.begin(), phi);
    return phis;
  }

  [[nodiscard]] std::vector<Value> values_of(BlockId id) const {
    std::vector<Value> values = phis_of(id);
    for (auto value = Value(f_.blocks[id].begin); value < f_.blocks[id].end; value = Value(value + 1)) {
      if (belongs_to_block(f_[value].op)) values.push_back(value);
    }
    return values;
  }

  [[nodiscard]] std::string name(Value value) const {
    while (f_[value].op == Op::kAlias) value = f_[value].args[0];
    if (f_[value].op == Op::kAddress) return fmt::format("@{:#x}", f_[value].imm);
    if (f_[value].op != Op::kConstant) return fmt::format("v{}", names_[value]);
    const auto number = static_cast<int64_t>(f_[value].imm);
    return number > -10 && number < 10 ? fmt::format("{}", number) : fmt::format("{:#x}", number);
  }

  static std::string attributes(const Instruction& instruction) {
    switch (instruction.op) {
      case Op::kLoadContext:
        return slot_name(instruction.aux) + (instruction.aux == kFlagsSlot ? flag_names(instruction.imm) : "");
      case Op::kPhi:
      case Op::kStoreContext: return slot_name(instruction.aux);
      case Op::kStoreFlags: return flag_names(instruction.aux);
      case Op::kLoad:
      case Op::kStore:
      case Op::kLoadVector:
      case Op::kStoreVector: return kAccessNames[instruction.aux];
      case Op::kTest: return kConditionNames[instruction.aux];
      case Op::kExtract:
      case Op::kExtractSigned:
      case Op::kInsert:
        return fmt::format("bits {}-{}", instruction.aux, instruction.aux + instruction.imm - 1);
      default: break;
    }
    std::string text;
    if (has(instruction.op, kLeaves)) {
      text = flag_names(instruction.aux);
    } else if (instruction.aux != 0) {
      text = fmt::format("aux={}", instruction.aux);
    }
    if (instruction.imm != 0) text += fmt::format("{}imm={:#x}", text.empty() ? "" : " ", instruction.imm);
    return text;
  }

  [[nodiscard]] std::string operation(const Instruction& instruction) const {
    std::string text(info(instruction.op).name);
    if (instruction.size != 0 && !has(instruction.op, kEnds)) text += fmt::format(".{}", instruction.size);
    const std::string extra = attributes(instruction);
    if (!extra.empty()) text += " " + extra;
    const char* separator = extra.empty() ? " " : ", ";
    for (const Value argument : instruction.args) {
      if (argument != kNoValue) text += std::exchange(separator, ", ") + name(argument);
    }
    if (instruction.is_lane_access) text += " (lanes)";
    return instruction.replay ? text + " (replay)" : text;
  }

  [[nodiscard]] std::string successors(BlockId id) const {
    const bool passes_values = !has(f_[f_.blocks[id].terminator()].op, kLeaves);
    std::string text;
    for (const BlockId successor : f_.blocks[id].successors) {
      if (successor == kNoBlock) continue;
      std::string arguments;
      for (const Value phi : phis_of(successor)) {
        const Value value = outgoing_[id][f_[phi].aux];
        if (!passes_values || value == kNoValue) continue;
        arguments += fmt::format("{}{}={}", arguments.empty() ? "" : ", ", slot_name(f_[phi].aux), name(value));
      }
      text += fmt::format("{}b{}", text.empty() ? " -> " : ", ", successor);
      if (!arguments.empty()) text += "(" + arguments + ")";
    }
    return text;
  }

  const Function& f_;
  std::vector<unsigned> names_;
  std::vector<Bindings> outgoing_;
};

}  // namespace

std::string print(const Function& function) {
  const Printer printer(function);
  std::string text;
  for (const BlockId id : function.layout) text += printer.block(id, "\n");
  return text;
}

std::string print_graph(const Function& function) {
  const Printer printer(function);
  std::string text =
      fmt::format("digraph \"{:#x}\" {{\n  node [shape=box fontname=monospace];\n", function.address);
  for (const BlockId id : function.layout) {
    text += fmt::format("  b{} [label=\"{}\"];\n", id, printer.block(id, "\\l"));
    for (const BlockId successor : function.blocks[id].successors) {
      if (successor != kNoBlock) text += fmt::format("  b{} -> b{};\n", id, successor);
    }
  }
  return text + "}\n";
}

}  // namespace transom::ir
