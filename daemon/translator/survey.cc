#include "daemon/translator/survey.h"

#include <algorithm>
#include <functional>
#include <set>

#include "daemon/frontend/code_reader.h"
#include "daemon/frontend/zydis_mode.h"
#include "daemon/opdispatcher/dispatcher.h"

namespace transom::translator {

Identity identify(std::span<const uint8_t> bytes, abi::Mode mode) {
  const ZydisDecoder decoder = frontend::zydis_decoder(mode);
  ZydisDecodedInstruction decoded;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &decoded)))
    return {};
  return {ZydisMnemonicGetString(decoded.mnemonic), decoded.length};
}

namespace {

using frontend::AddressRange;
using frontend::Flow;
using frontend::Instruction;

// Something that a function does, and where.
template <typename What>
struct Use {
  uint64_t at;
  What what;
};

struct Function {
  AddressRange range;
  bool has_cpuid = false;
  std::vector<uint64_t> branches = {};  // conditional ones
  std::vector<Use<uint64_t>> targets = {};
  std::vector<Use<uint64_t>> addresses = {};  // that it takes, of code or data
  std::vector<Use<uint64_t>> variables = {};  // that it reads or writes
  std::vector<uint64_t> stored = {};
  std::vector<Use<std::string_view>> unsupported = {};
  uint64_t first_question = UINT64_MAX;  // about the processor
};

// The C and C++ libraries use these only where a mutex's kind or a shadow stack shows that the processor has
// them.
bool is_guarded_by_state(std::string_view mnemonic) {
  constexpr std::string_view kPrefixes[] = {"xbegin", "xend",     "xabort",     "xtest",
                                            "incssp", "rstorssp", "saveprevssp"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return mnemonic.starts_with(prefix); });
}

void note_operands(const Instruction& instruction, bool position_independent, Function& function) {
  const uint64_t at = instruction.address;
  const bool stores = instruction.mnemonic != ZYDIS_MNEMONIC_CMP && instruction.mnemonic != ZYDIS_MNEMONIC_TEST;
  for (const frontend::Operand& operand : std::span(instruction.operands).first(instruction.operand_count)) {
    const auto value = static_cast<uint64_t>(operand.value);
    if (operand.rip_relative && instruction.mnemonic != ZYDIS_MNEMONIC_LEA) {
      function.variables.push_back({at, value});
      if (stores && &operand == instruction.operands.data() && instruction.flow == Flow::kNext)
        function.stored.push_back(value);
    } else if (operand.is_immediate() && instruction.flow != Flow::kNext) {
      if (value < function.range.begin || value >= function.range.end) function.targets.push_back({at, value});
    } else if (operand.rip_relative || (operand.is_immediate() && !position_independent)) {
      function.addresses.push_back({at, value});
    }
  }
}

Function read_function(const frontend::GuestCode& code, const AddressRange& range) {
  Function function = {range};
  Instruction instruction;
  for (uint64_t address = range.begin; address < range.end; address += instruction.length) {
    const auto bytes = frontend::bytes_at(code.executable, address);
    if (bytes.empty()) break;
    frontend::decode(bytes, address, code.mode, instruction);
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CPUID || instruction.mnemonic == ZYDIS_MNEMONIC_XGETBV) {
      function.has_cpuid = true;
      function.first_question = std::min(function.first_question, address);
    }
    if (instruction.flow == Flow::kBranch) function.branches.push_back(address);
    const bool transfers = instruction.flow != Flow::kNext && instruction.flow != Flow::kStop;
    if (transfers || instruction.is_string || opdispatcher::handlers()[instruction.mnemonic] != nullptr) {
      note_operands(instruction, code.position_independent, function);
    } else if (const Identity foreign = identify(bytes, code.mode); !foreign.mnemonic.empty()) {
      function.unsupported.push_back({address, foreign.mnemonic});
      instruction.length = foreign.length;
    }
  }
  return function;
}

class CallGraph {
 public:
  explicit CallGraph(const frontend::GuestCode& code) {
    for (const AddressRange& range : code.functions) functions_.push_back(read_function(code, range));
    for (const frontend::Segment& segment : code.executable) {
      if (code.functions.empty())
        functions_.push_back(read_function(code, {segment.address, segment.address + segment.bytes.size()}));
    }
    find_questions();
  }

  [[nodiscard]] const std::vector<Function>& functions() const { return functions_; }

  // Or null.
  [[nodiscard]] const Function* around(uint64_t address) const {
    const auto found =
        std::ranges::upper_bound(functions_, address, {}, [](const Function& f) { return f.range.end; });
    return found != functions_.end() && found->range.begin <= address ? &*found : nullptr;
  }

 private:
  // A function asks by cpuid, by a variable in which the answers may be kept, or through a callee that does
  // little else.
  void find_questions() {
    const auto calls = [&](const Use<uint64_t>& target, auto is_wanted) {
      const Function* callee = around(target.what);
      return callee != nullptr && is_wanted(*callee);
    };
    std::set<uint64_t> answers;
    for (const Function& function : functions_) {
      const auto calls_cpuid = [&](const auto& target) {
        return calls(target, std::mem_fn(&Function::has_cpuid));
      };
      if (!function.has_cpuid && std::ranges::none_of(function.targets, calls_cpuid)) continue;
      answers.insert(function.stored.begin(), function.stored.end());
      for (const auto& [at, address] : function.addresses) {
        if (address >= functions_.back().range.end) answers.insert(address);
      }
    }
    const auto is_answer = [&](const Use<uint64_t>& variable) {
      constexpr uint64_t kRecordSize = 32;
      const auto near = answers.lower_bound(variable.what - kRecordSize);
      return near != answers.end() && *near <= variable.what + kRecordSize;
    };
    const auto ask_at_first = [](Function& function, const auto& uses, auto asks) {
      const auto first = std::ranges::find_if(uses, asks);
      if (first != uses.end()) function.first_question = std::min(function.first_question, first->at);
    };
    for (Function& function : functions_) {
      ask_at_first(function, function.variables, is_answer);
      ask_at_first(function, function.addresses, is_answer);
    }
    const auto is_query = [](const Function& callee) {
      constexpr uint64_t kSmallFunction = 256;
      return callee.has_cpuid ||
             (callee.first_question != UINT64_MAX && callee.range.end - callee.range.begin <= kSmallFunction);
    };
    for (Function& function : functions_)
      ask_at_first(function, function.targets, [&](const auto& target) { return calls(target, is_query); });
  }

  std::vector<Function> functions_;  // ascending
};

}  // namespace

UnsupportedInstructions unsupported_instructions(const frontend::GuestCode& code,
                                                 std::span<const uint64_t> entries, bool is_program) {
  const CallGraph graph(code);
  UnsupportedInstructions found;
  for (const Function& function : graph.functions()) {
    found.uses_cpuid |= function.has_cpuid;
    found.others += function.unsupported.size();
  }
  std::set<const Function*> reached;
  std::vector<const Function*> pending;
  const auto reach = [&](uint64_t address) {
    const Function* function = graph.around(address);
    if (function != nullptr && reached.insert(function).second) pending.push_back(function);
  };
  std::ranges::for_each(entries, reach);
  const std::set<const Function*> roots = reached;
  while (!pending.empty()) {
    const Function& function = *pending.back();
    pending.pop_back();
    const auto guard = std::ranges::upper_bound(function.branches, function.first_question);
    const uint64_t unguarded_end = guard != function.branches.end() ? *guard : UINT64_MAX;
    for (const auto& [at, target] : function.targets) {
      if (at < unguarded_end) reach(target);
    }
    // Code that knows about processors takes a function's address to choose it, but a program's start takes
    // main's.
    for (const auto& [at, address] : function.addresses) {
      if (at < unguarded_end && is_program && (!found.uses_cpuid || roots.contains(&function))) reach(address);
    }
    for (const auto& [at, mnemonic] : function.unsupported) {
      if (at >= unguarded_end || is_guarded_by_state(mnemonic)) continue;
      ++found.unguarded[std::string(mnemonic)];
      --found.others;
    }
  }
  return found;
}

}  // namespace transom::translator
