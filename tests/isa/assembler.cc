#include "tests/isa/assembler.h"

#include <stdexcept>

namespace transom::isa {

ZydisEncoderOperand reg(int number, unsigned bits) {
  ZydisEncoderOperand operand = {};
  operand.type = ZYDIS_OPERAND_TYPE_REGISTER;
  const int first = bits == 64   ? ZYDIS_REGISTER_RAX
                    : bits == 32 ? ZYDIS_REGISTER_EAX
                    : bits == 16 ? ZYDIS_REGISTER_AX
                    : number < 4 ? ZYDIS_REGISTER_AL
                                 : ZYDIS_REGISTER_AH;  // the four high bytes come between bl and spl
  operand.reg.value = static_cast<ZydisRegister>(first + number);
  return operand;
}

ZydisEncoderOperand imm(int64_t value) {
  ZydisEncoderOperand operand = {};
  operand.type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
  operand.imm.s = value;
  return operand;
}

ZydisEncoderOperand mem(int base, int64_t displacement, unsigned size, int index, unsigned scale) {
  ZydisEncoderOperand operand = {};
  operand.type = ZYDIS_OPERAND_TYPE_MEMORY;
  if (base >= 0) operand.mem.base = reg(base).reg.value;
  if (index >= 0) operand.mem.index = reg(index).reg.value;
  operand.mem.scale = scale;
  operand.mem.displacement = displacement;
  operand.mem.size = size;
  return operand;
}

Instruction Assembler::encoded(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands,
                               ZydisInstructionAttributes prefixes) const {
  ZydisEncoderRequest request = {};
  request.mnemonic = mnemonic;
  request.prefixes = prefixes;
  request.operand_count = operands.size();
  std::ranges::copy(operands, request.operands);
  for (ZydisEncoderOperand& operand : request.operands) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.size == 0) operand.mem.size = word_size(mode_);
  }
  if (const std::optional<Instruction> result = Instruction::encode(request, mode_)) return *result;
  throw std::logic_error(std::string("cannot encode ") + ZydisMnemonicGetString(mnemonic));
}

Assembler::Label Assembler::label() {
  labels_.emplace_back();
  return static_cast<Label>(labels_.size() - 1);
}

void Assembler::bind(Label label) { labels_[static_cast<size_t>(label)] = here(); }

void Assembler::emit(std::span<const uint8_t> code) {
  std::ranges::copy(code, std::back_inserter(sections_[current_]));
}

void Assembler::emit(const Instruction& instruction) {
  if (instruction.has(ZYDIS_ATTRIB_IS_RELATIVE) && instruction.raw.disp.size != 0) {
    fixups_.push_back({here(instruction.raw.disp.offset), 4, std::nullopt, here(instruction.length)});
  }
  emit(instruction.code());
}

Instruction Assembler::emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands,
                            ZydisInstructionAttributes prefixes) {
  const Instruction instruction = encoded(mnemonic, operands, prefixes);
  emit(instruction);
  return instruction;
}

void Assembler::emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands, Label label) {
  const Instruction instruction = encoded(mnemonic, operands);
  Fixup fixup = {here(instruction.length - 4), 4, label, std::nullopt};
  if (instruction.has(ZYDIS_ATTRIB_IS_RELATIVE)) fixup.origin = here(instruction.length);
  fixups_.push_back(fixup);
  emit(instruction.code());
}

static ZydisEncoderOperand from_rip() {
  ZydisEncoderOperand address = mem(-1, Assembler::kPlaceholder);
  address.mem.base = ZYDIS_REGISTER_RIP;
  return address;
}

void Assembler::load_address(int number, Label label) { emit(MNEMONIC(LEA), {reg(number), from_rip()}, label); }

void Assembler::branch_through_slot(ZydisMnemonic mnemonic, Label target, Label expected, int base) {
  const Label slot = slots_.emplace_back(table({target}, false), expected).first;
  emit(mnemonic, {base < 0 ? from_rip() : mem(base, kPlaceholder)}, slot);
  if (base >= 0) fixups_.back().absolute_origin = kGlobalOffsetTable;
}

Assembler::Label Assembler::table(const std::vector<Label>& targets, bool is_relative) {
  const Position start = {0, sections_[0].size()};
  const size_t size = is_relative ? 4 : word_size(mode_);
  for (const Label target : targets) {
    fixups_.push_back(
        {{0, sections_[0].size()}, size, target, is_relative ? std::optional(start) : std::nullopt});
    sections_[0].resize(sections_[0].size() + size);
  }
  labels_.push_back(start);
  return static_cast<Label>(labels_.size() - 1);
}

void Assembler::link(Snippet& snippet) const {
  std::vector<size_t> starts(sections_.size());
  for (size_t i = 1; i < sections_.size(); ++i) {
    starts[i] = snippet.code.size();
    std::ranges::copy(sections_[i], std::back_inserter(snippet.code));
  }
  snippet.code.resize((snippet.code.size() + 7) & ~7, 0xcc);
  starts[0] = snippet.code.size();
  snippet.data = sections_[0];

  const auto address_of = [&](Position place) {
    return snippet.address + starts[place.section] + place.offset;
  };
  for (const Fixup& fixup : fixups_) {
    const Bytes section =
        fixup.field.section == 0 ? snippet.data : Bytes(snippet.code).subspan(starts[fixup.field.section]);
    const Bytes field = section.subspan(fixup.field.offset, fixup.size);
    const uint64_t target = fixup.target ? address_of(labels_[static_cast<size_t>(*fixup.target)]) : get(field);
    put(field, target - (fixup.origin ? address_of(*fixup.origin) : fixup.absolute_origin));
  }
  for (const auto& [slot, expected] : slots_) {
    snippet.slots.emplace_back(address_of(labels_[static_cast<size_t>(slot)]),
                               address_of(labels_[static_cast<size_t>(expected)]));
  }
}

}  // namespace transom::isa
