#include "tests/isa/single.h"

#include <bit>

#include "tests/isa/preconditions.h"

namespace transom::isa {
namespace {

constexpr size_t kSmallMemory = 256;

bool uses_stack(const Operand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
         (gpr_number(operand.mem.base) == kRsp || gpr_number(operand.mem.base) == kRbp);
}

bool uses_stack(const Instruction& instruction) {
  return std::ranges::any_of(instruction.all_operands(), [](const Operand& each) { return uses_stack(each); });
}

bool has_register(const Operand& operand) {
  return gpr_number(operand.mem.base) >= 0 || gpr_number(operand.mem.index) >= 0;
}

// Whether its memory operand can be aimed at the arena by choosing registers that nothing else constrains.
bool can_be_aimed(const Instruction& instruction) {
  const Operand* operand = instruction.memory_operand();
  if (uses_stack(instruction) && instruction.address_width != instruction.word_width()) return false;
  if (!operand) return true;
  const int base = gpr_number(operand->mem.base);
  const int index = gpr_number(operand->mem.index);
  if (base >= 0 && base == index) return false;
  if (base < 0 && (instruction.parts() & PART_SEGMENTS))
    return instruction.address_width == instruction.word_width() && index < 0;
  if (base == kRsp && uses_stack(instruction)) return index < 0 && !(instruction.parts() & PART_SEGMENTS);
  return !is_constrained(instruction, base) && !is_constrained(instruction, index);
}

class Builder {
 public:
  Builder(const Form& form, uint64_t seed, uint64_t address, const Hazards& hazards)
      : random_(seed), hazards_(hazards), instruction_(form.sample(random_)) {
    while (!can_be_aimed(instruction_) || !is_comparable(instruction_)) instruction_ = form.sample(random_);
    instruction_.address = address;
    const Operand* operand = instruction_.memory_operand();
    const bool is_large = instruction_.is_repeated() || instruction_.mnemonic == MNEMONIC(ENTER) ||
                          (operand && operand->size > 512);
    memory_size_ = is_large ? kMaxMemory : kSmallMemory;
    if (operand) fix_displacement(*operand);
    if (const auto field = instruction_.raw.imm[0]; field.is_relative)
      instruction_.patch(field, Snippet::kExitSize);
    if (instruction_.operands[0].type == ZYDIS_OPERAND_TYPE_POINTER) {
      instruction_.patch(instruction_.raw.imm[0], address + instruction_.length + Snippet::kExitSize);
      instruction_.patch(instruction_.raw.imm[1], random_code_selector(instruction_, random_));
    }
  }

  Snippet build(std::string name, size_t cases) {
    Snippet snippet = {.name = std::move(name),
                       .address = instruction_.address,
                       .mode = instruction_.mode(),
                       .code = {instruction_.code().begin(), instruction_.code().end()},
                       .parts = instruction_.parts(),
                       .memory_size = memory_size_,
                       .instruction = instruction_};
    for (const unsigned which : {0, 1}) std::ranges::copy(exit_code(which), std::back_inserter(snippet.code));
    snippet.inputs.reserve(cases);
    while (snippet.inputs.size() < cases) snippet.inputs.push_back(input());
    return snippet;
  }

 private:
  void fix_displacement(const Operand& operand) {
    const auto field = instruction_.raw.disp;
    const bool is_relative = operand.mem.base == ZYDIS_REGISTER_RIP || operand.mem.base == ZYDIS_REGISTER_EIP;
    if (!has_register(operand)) {
      const uint64_t origin = is_relative ? instruction_.address + instruction_.length : 0;
      instruction_.patch(field, choose_target(operand, false) - origin - segment_offset());
    } else if (gpr_number(operand.mem.base) < 0) {
      instruction_.patch(field, field.value & ~63);
    } else if (gpr_number(operand.mem.base) == kRsp && uses_stack(instruction_) && field.size != 0) {
      instruction_.patch(field, 8 * random_.between(-2, 2));
    }
  }

  // The base of FS and GS, where an operand has no register to make up for a random one.
  [[nodiscard]] uint64_t segment_offset() const {
    if ((instruction_.parts() & PART_SEGMENTS) == 0) return 0;
    // Only with a base can a 16-bit address reach the arena.
    return instruction_.address_width == 16 ? ARENA_END - 0x9000 : 0x12'3440;
  }

  uint64_t choose_target(const Operand& operand, bool may_fault) {
    const size_t size = std::max(operand.size / 8, 1);
    const size_t reach = reach_beyond(instruction_, operand);
    const size_t natural = std::min<size_t>(std::bit_ceil(size), 64);
    const size_t alignment = instruction_.alignment(operand);
    if (may_fault && hazards_.page_faults && reach == 0 && random_.one_in(100)) return ARENA_END + 64;
    // At the very end, an access that is too wide faults.
    const size_t room = memory_size_ - size - 2 * reach;
    const uint64_t target = ARENA_END - size - reach - (random_.one_in(4) ? 0 : random_.below(room - 63));
    const bool is_atomic = instruction_.has(ZYDIS_ATTRIB_HAS_LOCK) || instruction_.mnemonic == MNEMONIC(XCHG);
    // Kernels punish a lock that spans two cache lines.
    const bool splits_lock = is_atomic && target % 64 + size > 64;
    const bool is_aligned = !hazards_.unaligned || splits_lock || !random_.one_in(4);
    // Only Intel's processors want the operands of SHA aligned.
    const bool faults_if_misaligned = alignment > 1 && instruction_.meta.isa_ext != ZYDIS_ISA_EXT_SHA;
    if (may_fault && hazards_.page_faults && faults_if_misaligned && random_.one_in(32)) return target;
    return target & -(is_aligned ? std::max(natural, alignment) : alignment);
  }

  void aim(const Operand& operand, State& state) {
    const bool has_base = gpr_number(operand.mem.base) >= 0;
    const Bytes chosen = place_of(has_base ? operand.mem.base : operand.mem.index, state);
    put(chosen, 0);
    // Whether these fault on bytes that are masked off is left to the implementation.
    const bool may_fault = !instruction_.is({MNEMONIC(MASKMOVQ), MNEMONIC(MASKMOVDQU), MNEMONIC(VMASKMOVDQU)});
    const uint64_t distance = choose_target(operand, may_fault) - instruction_.address_of(operand, state);
    put(chosen, has_base ? distance : distance / operand.mem.scale);
  }

  void fill(const Operand& operand, Bytes place) {
    const size_t lane = std::clamp<size_t>(operand.element_size / 8, 1, 10);
    const bool is_float = operand.element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 &&
                          operand.element_type <= ZYDIS_ELEMENT_TYPE_FLOAT80;
    if (place.size() == 10 && operand.element_type != ZYDIS_ELEMENT_TYPE_LONGBCD) {
      fill_floats(random_, place, 10);
    } else if (is_float && lane >= 2) {
      fill_floats(random_, place, lane);
    } else if (place.size() >= 8 && (instruction_.parts() & ~PART_SEGMENTS) && random_.one_in(4)) {
      fill_anyhow(random_, place);
    } else {
      fill_integers(random_, place, std::min<size_t>(lane, 8));
    }
  }

  // Equal and nearly equal operands are too rare to be left to chance.
  void imitate(Bytes model, Bytes place) {
    const size_t size = std::min(model.size(), place.size());
    if (size == 0 || !random_.one_in(5)) return;
    std::memmove(place.data(), model.data(), size);
    for (unsigned changes = random_.below(3); changes > 0; --changes) {
      const size_t at = random_.one_in(2) ? size - 1 : random_.below(size);
      place[at] ^= random_.pick({0x01, 0x80});
    }
  }

  State input() {
    State state = random_state(random_, hazards_);
    const Operand* visible = instruction_.memory_operand();
    if (instruction_.parts() & PART_SEGMENTS) {
      const bool is_free =
          instruction_.address_width == instruction_.word_width() && (!visible || has_register(*visible));
      state.fs_base = is_free ? random_.bits() >> 18 : segment_offset();
      state.gs_base = is_free ? random_.bits() >> 18 : segment_offset();
    }
    Bytes previous;
    for (const Operand& operand : instruction_.all_operands()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
      const Bytes place = place_of(operand.reg.value, state);
      fill(operand, place);
      imitate(previous, place);
      if (!place.empty()) previous = place;
    }
    if (instruction_.raw.imm[0].size != 0 && instruction_.parts() == 0) {
      uint64_t immediate = instruction_.raw.imm[0].value.u;
      imitate(bytes_of(immediate), previous);
    }
    const bool is_on_stack = uses_stack(instruction_);
    if (is_on_stack) {
      state.gpr[kRsp] = ARENA_END - memory_size_ / 2 + 8 * random_.between(-4, 4);
      state.gpr[kRbp] = ARENA_END - memory_size_ / 2 + 8 * random_.between(-4, 4);
    }
    prepare_registers(instruction_, random_, state);
    for (const Operand& operand : instruction_.all_operands()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) continue;
      const bool is_fixed = uses_stack(operand) || (is_on_stack && gpr_number(operand.mem.base) == kRsp);
      if (!is_fixed && has_register(operand)) aim(operand, state);
      const Bytes place = instruction_.place_of(operand, state);
      fill(operand, place);
      imitate(previous, place);
    }
    prepare_operands(instruction_, random_, hazards_, state);
    state.fit(instruction_.mode());
    return state;
  }

  Random random_;
  Hazards hazards_;
  Instruction instruction_;
  size_t memory_size_;
};

}  // namespace

Snippet single_instruction(const Form& form, uint64_t seed, uint64_t address, size_t cases,
                           const Hazards& hazards) {
  return Builder(form, seed, address, hazards).build(form.name(), cases);
}

}  // namespace transom::isa
