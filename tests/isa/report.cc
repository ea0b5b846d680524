#include "tests/isa/report.h"

#include <fmt/format.h>

#include "daemon/translator/listing.h"
#include "tests/isa/verified.h"

namespace transom::isa {
namespace {

struct Field {
  std::string name;
  size_t offset;
  size_t size;
  unsigned parts;  // any of which brings it; 0 for always
};

const std::vector<Field>& fields() {
  static const std::vector<Field> all = [] {
    std::vector<Field> result;
    State state = {};
    const auto add = [&](std::string name, Bytes place, unsigned parts = 0) {
      result.push_back(
          {std::move(name), static_cast<size_t>(place.data() - bytes_of(state).data()), place.size(), parts});
    };
    for (int i = 0; i < 16; ++i)
      add(ZydisRegisterGetString(ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, i)), bytes_of(state.gpr[i]));
    add("rflags", bytes_of(state.rflags));
    add("fs base", bytes_of(state.fs_base), PART_SEGMENTS);
    add("gs base", bytes_of(state.gs_base), PART_SEGMENTS);
    add("exit", bytes_of(state.exit));
    add("signal", bytes_of(state.signal));
    add("si_code", bytes_of(state.signal_code));
    add("signal rip", bytes_of(state.signal_rip));
    add("si_addr", bytes_of(state.signal_address));
    add("x87 control", bytes_of(state.x87_control), PART_X87);
    add("x87 status", bytes_of(state.x87_status), PART_X87);
    add("x87 in use", bytes_of(state.x87_in_use), PART_X87);
    add("mxcsr", bytes_of(state.mxcsr), PART_VECTOR);
    for (int i = 0; i < 8; ++i) add(fmt::format("st{}", i), state.st[i], PART_X87);
    for (int i = 0; i < 16; ++i) add(fmt::format("ymm{}", i), state.ymm[i], PART_VECTOR);
    for (uint64_t at = ARENA_END - kMaxMemory; at < ARENA_END; at += 16)
      add(fmt::format("[{:#x}]", at), state.at(at, 16));
    return result;
  }();
  return all;
}

// The most significant digit first, in groups of four bytes.
std::string hex(const State& state, const Field& field) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&state) + field.offset;
  std::string text;
  for (size_t i = field.size; i-- > 0;)
    text += fmt::format("{:02x}{}", bytes[i], i % 4 == 0 && i != 0 ? "_" : "");
  return text;
}

std::vector<Instruction> instructions_of(const Snippet& snippet) {
  if (snippet.instruction) return {*snippet.instruction};
  std::vector<Instruction> all;
  for (size_t at = 0; at < snippet.code.size(); at += all.back().length) {
    all.push_back(
        Instruction::decode(std::span(snippet.code).subspan(at), snippet.address + at, snippet.mode).value());
  }
  std::erase_if(all, [](const Instruction& padding) { return padding.mnemonic == MNEMONIC(INT3); });
  return all;
}

// What asks the translator for a snippet and its callees.
struct TranslatorInput {
  TranslatorInput(const Snippet& snippet, const Target& target)
      : bytes(snippet.code), functions{snippet.address} {
    constexpr std::array kLevels = {abi::FeatureLevel::kCrypto, abi::FeatureLevel::kV82,
                                    abi::FeatureLevel::kV85};
    std::ranges::copy(snippet.data, std::back_inserter(bytes));
    code.executable = code.data = {{snippet.address, bytes}};
    code.mode = snippet.mode;
    code.global_offset_table = kGlobalOffsetTable;
    for (const Instruction& instruction : instructions_of(snippet)) {
      if (instruction.mnemonic != MNEMONIC(CALL) || !instruction.raw.imm[0].is_relative) continue;
      functions.push_back(instruction.address + instruction.length + instruction.raw.imm[0].value.s);
    }
    for (const auto& [slot, expected] : snippet.slots) code.likely_pointers.push_back({slot, expected});
    request = {
        .variant = {target.with_afp ? abi::FeatureLevel::kV87 : kLevels[static_cast<size_t>(target.core)],
                    target.ordering},
        .tier = target.whole_module ? translator::Tier::kThorough : translator::Tier::kQuick,
        .wanted = functions};
  }

  std::vector<uint8_t> bytes;
  std::vector<uint64_t> functions;
  frontend::GuestCode code;
  translator::Request request;
};

}  // namespace

std::string differences(const State& input, const State& expected, const State& actual) {
  std::string text;
  for (const Field& field : fields()) {
    if (hex(expected, field) == hex(actual, field)) continue;
    text += fmt::format("  {:12} before   {}\n{:15}expected {}\n{:15}actual   {}\n", field.name,
                        hex(input, field), "", hex(expected, field), "", hex(actual, field));
  }
  return text;
}

std::string describe_input(const Snippet& snippet, const State& input) {
  std::string text;
  for (const Field& field : fields()) {
    const bool is_memory = field.name.starts_with('[');
    const bool is_given = is_memory ? sizeof(State) - field.offset <= snippet.memory_size
                                    : field.parts == 0 || (field.parts & snippet.parts) != 0;
    if (is_given && hex(input, field) != hex({}, field))
      text += fmt::format("  {:12} {}\n", field.name, hex(input, field));
  }
  return text;
}

std::string disassemble(const Snippet& snippet) {
  std::string text;
  for (const Instruction& instruction : instructions_of(snippet)) {
    text += fmt::format("  {:x}  {:24}{}\n", instruction.address,
                        fmt::format("{:02x}", fmt::join(instruction.code(), "")), instruction.text());
  }
  return text;
}

std::string translation(const Snippet& snippet, const Target& target) {
  try {
    const TranslatorInput input(snippet, target);
    return translator::listing(input.code, input.request);
  } catch (const std::exception& error) {
    return fmt::format("the translator failed: {}\n", error.what());
  }
}

std::string verifier_complaint(const Snippet& snippet, const Target& target) {
  TranslatorInput input(snippet, target);
  try {
    for (const abi::Scope scope :
         {abi::Scope::kFunctions, abi::Scope::kFloatSlowPath, abi::Scope::kPreciseBlock}) {
      input.request.scope = scope;
      translate_verified(input.code, input.request);
    }
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace transom::isa
