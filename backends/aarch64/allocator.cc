#include "backends/aarch64/allocator.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

Reg real_register(bool is_vector, unsigned number) { return is_vector ? vector(number) : gpr(number); }

Reg temporary(bool is_vector, unsigned index) {
  return real_register(is_vector, (is_vector ? abi::kFirstVectorTemporary : abi::kFirstTemporary) + index);
}

Inst spill_access(Opcode opcode, Reg real, size_t slot) {
  require(slot < abi::kSpillSlots, "too many values are live at once");
  Inst inst = {.opcode = opcode,
               .size = static_cast<uint8_t>(is_vector(real) ? 16 : 8),
               .n = kStateReg,
               .imm = static_cast<int64_t>(offsetof(abi::ThreadState, spills) + slot * sizeof(abi::Vector))};
  (opcode == kLdr ? inst.d : inst.a) = real;
  return inst;
}

}  // namespace

void Allocator::run(Function& function, std::span<Pressure> pressures) {
  input_.swap(function.instructions);
  output_.clear();
  virtuals_.resize(std::max<size_t>(virtuals_.size(), function.register_limit / 2));
  std::fill(virtuals_.begin() + kFirstVirtual / 2, virtuals_.begin() + function.register_limit / 2, Virtual{});
  notes_.resize(std::max<size_t>(notes_.size(), input_.size()));
  rotation_ = {};
  find_uses();

  ir::BlockId previous = ir::kNoBlock;
  for (size_t i = 0; i < function.order.size(); ++i) {
    const ir::BlockId id = function.order[i];
    Block& block = function.blocks[id];
    if (block.parent == ir::kNoBlock) {
      begin_tree();
    } else if (block.parent != previous) {
      while (ancestors_.back().first != block.parent) ancestors_.pop_back();
      restore(ancestors_.back().second);
    }
    tree_end_ = block.tree_end;
    reserved_ = block.reserved;
    const uint32_t begin = output_.size();
    const Notes* notes = notes_.data() + block.begin;
    for (Inst& inst : std::span(input_).subspan(block.begin, block.end - block.begin)) {
      allocate(inst, *notes++);
      if (!pressures.empty()) note_pressure(pressures[id]);
    }
    const bool has_second_child =
        block.end < block.tree_end && function.blocks[function.order[i + 1]].tree_end < block.tree_end;
    if (has_second_child) ancestors_.emplace_back(id, now_);
    block.begin = begin;
    block.end = output_.size();
    previous = id;
  }
  output_.swap(function.instructions);
}

std::vector<Pressure> Allocator::measure(Function function) {
  std::vector<Pressure> pressures(function.blocks.size());
  run(function, pressures);
  return pressures;
}

void Allocator::note_pressure(Pressure& pressure) {
  for (const bool for_vector : {false, true}) {
    uint8_t count = 0;
    for (unsigned i = 0; i < temporary_count(for_vector); ++i) {
      const Reg real = temporary(for_vector, i);
      if (is_only_copy(real) && !is_constant(now_.registers[real])) ++count;
    }
    pressure[for_vector] = std::max(pressure[for_vector], count);
  }
}

void Allocator::find_uses() {
  uint32_t barrier = kNever;
  uint32_t idle_homes = 0;
  std::array<uint32_t, kFirstVirtual> next_assign = {};
  const std::span code(input_);
  Notes* const all_notes = notes_.data();
  const auto of = [all = virtuals_.data()](Reg reg) -> Virtual& { return all[reg / 2]; };
  for (uint32_t position = code.size(); position-- > 0;) {
    Inst& inst = code[position];
    Notes& notes = all_notes[position];
    notes.home = kNoReg;
    notes.idle_homes = idle_homes;
    if (is_virtual(inst.d)) {
      Virtual& result = of(inst.d);
      if (result.next_use == kNever && only_gives_result(inst)) {
        inst.opcode = kNop;
        continue;
      }
      result.definition = position;
      notes.first_use = result.next_use;
      notes.assigned_at = result.assigned_at;
      if (result.assigned_at < barrier && next_assign[result.home] == result.assigned_at &&
          !has(inst.opcode, kEarlyResult)) {
        notes.home = result.home;
      }
    }
    if (notes.home != kNoReg && has(inst.opcode, kTied | kBestInPlace) && is_virtual(inst.a) &&
        of(inst.a).next_use == kNever) {
      of(inst.a).home = notes.home;
      of(inst.a).assigned_at = notes.assigned_at;
    }
    Virtual& n = of(inst.n);
    notes.next_use[0] = n.next_use;
    if ((inst.m | inst.a) != kNoReg) {
      Virtual& m = of(inst.m);
      Virtual& a = of(inst.a);
      notes.next_use[1] = m.next_use;
      notes.next_use[2] = a.next_use;
      m.next_use = a.next_use = position;
    }
    n.next_use = position;
    if (inst.opcode == kAssign) {
      const auto home = Reg(inst.imm);
      next_assign[home] = position;
      idle_homes |= bit_of(home);
      n.home = home;
      n.assigned_at = position;
    } else if (inst.opcode == kBind) {
      next_assign[inst.imm] = kNever;
    } else if (inst.point != 0 || has(inst.opcode, kBranches)) {
      barrier = position;
      idle_homes = 0;
    }
  }
}

// No value of an earlier tree is asked for again.
void Allocator::begin_tree() {
  ancestors_.clear();
  now_.spills.clear();
  if (std::exchange(now_.written, 0) != 0) now_.registers = {};
}

void Allocator::restore(const Occupancy& occupancy) {
  for (uint64_t left = now_.written | occupancy.written; left != 0; left &= left - 1) {
    const Reg real = first_of(left);
    if (now_.registers[real] != occupancy.registers[real]) occupy(real, occupancy.registers[real]);
  }
  now_.written = occupancy.written;
  if (!now_.spills.empty() || !occupancy.spills.empty()) now_.spills = occupancy.spills;
}

void Allocator::emit(Inst inst) {
  inst.guest = guest_;
  output_.push_back(inst);
}

void Allocator::occupy(Reg real, Reg value) {
  Reg& occupant = now_.registers[real];
  of(std::exchange(occupant, value)).registers &= ~bit_of(real);
  of(value).registers |= bit_of(real);
  now_.written |= bit_of(real);
}

bool Allocator::is_constant(Reg value) {
  const Opcode opcode = input_[of(value).definition].opcode;
  return opcode == kMoveImmediate || opcode == kAdrp || opcode == kVMovi || opcode == kVMvni ||
         opcode == kVLoadConstant;
}

// Whether overwriting a register would lose a value that is still needed.
bool Allocator::is_only_copy(Reg real) {
  const Reg value = now_.registers[real];
  return is_live(value) && std::has_single_bit(of(value).registers);
}

void Allocator::spill(Reg real) {
  const Reg value = now_.registers[real];
  auto& spills = now_.spills;
  if (!is_constant(value) && std::ranges::count(spills, value) == 0) {
    auto slot = std::ranges::find_if(spills, [&](Reg other) { return !is_live(other); });
    if (slot == spills.end()) slot = spills.insert(slot, kNoReg);
    *slot = value;
    emit(spill_access(kStr, real, slot - spills.begin()));
  }
  occupy(real, kNoReg);
}

// Temporaries are taken in rotation, which leaves later passes more freedom to move instructions.
Reg Allocator::free_temporary(bool for_vector, uint32_t idle_homes) {
  const unsigned count = temporary_count(for_vector);
  unsigned& turn = rotation_[for_vector ? 1 : 0];
  Reg victim = kNoReg;
  for (unsigned tries = 0; tries < count; ++tries) {
    const Reg real = temporary(for_vector, turn);
    if (++turn == count) turn = 0;
    if (is_taken(real)) continue;
    if (!is_only_copy(real)) return real;
    const auto worth = [&](Reg held) { return std::pair(is_constant(held), of(held).next_use); };
    if (victim == kNoReg || worth(now_.registers[real]) > worth(now_.registers[victim])) victim = real;
  }
  for (unsigned home = 0; home < abi::kGuestRegisters; ++home) {
    const Reg real = real_register(for_vector, home);
    if ((idle_homes & bit_of(real)) != 0 && !is_taken(real) && !is_only_copy(real)) return real;
  }
  spill(victim);
  return victim;
}

void Allocator::vacate(Reg real) {
  const Reg value = now_.registers[real];
  if (!is_only_copy(real) || is_constant(value)) return;
  const Reg refuge = free_temporary(is_vector(real));
  emit({.opcode = kMove, .d = refuge, .n = real});
  occupy(refuge, value);
  keep(refuge);
}

void Allocator::copy(Reg destination, Reg value) {
  if (is_vector(destination) && value == kZeroReg)
    return emit({.opcode = kVMovi, .result_size = 16, .d = destination});
  if (!is_virtual(value)) return emit({.opcode = kMove, .d = destination, .n = value});
  if (of(value).registers != 0) {
    emit({.opcode = kMove, .d = destination, .n = location(value)});
  } else if (is_constant(value)) {
    Inst again = input_[of(value).definition];
    again.d = destination;
    emit(again);
  } else {
    const auto slot = std::ranges::find(now_.spills, value);
    require(slot != now_.spills.end(), "a value was lost");
    emit(spill_access(kLdr, destination, slot - now_.spills.begin()));
  }
}

Reg Allocator::location(Reg value) {
  if (of(value).registers == 0) {
    const Reg real = free_temporary(is_vector(value));
    copy(real, value);
    occupy(real, value);
  }
  return first_of(of(value).registers);
}

void Allocator::assign(const Inst& inst, const Notes& notes) {
  const auto home = Reg(inst.imm);
  if (now_.registers[home] != inst.n) {
    if (is_virtual(inst.n) && of(inst.n).registers != 0) keep(location(inst.n));
    vacate(home);
    copy(home, inst.n);
    occupy(home, is_virtual(inst.n) ? inst.n : kNoReg);
  }
  if (is_virtual(inst.n)) of(inst.n).next_use = notes.next_use[0];
}

// The operands' last uses are over, but their registers are still kept.
Reg Allocator::choose_result(const Inst& inst, const Notes& notes, Reg tied) {
  const bool is_early = has(inst.opcode, kEarlyResult);
  const auto would_spoil = [&](Reg real) {
    return tied != kNoReg && real != tied && (real == inst.n || real == inst.m);
  };
  if (notes.home != kNoReg && !would_spoil(notes.home)) {
    const Reg occupant = now_.registers[notes.home];
    // One that outlives the Assign has to move out in any case.
    if (!is_only_copy(notes.home) || is_constant(occupant) || of(occupant).next_use > notes.assigned_at) {
      vacate(notes.home);
      return notes.home;
    }
  }
  const auto is_spare = [&](Reg real) {
    return real != kNoReg && now_.registers[real] != kNoReg && !is_only_copy(real) &&
           (reserved_ & bit_of(real)) == 0 &&
           (number(real) >= abi::kGuestRegisters || (notes.idle_homes & bit_of(real)) != 0);
  };
  if (!is_early && is_spare(tied)) return tied;
  if (has(inst.opcode, kBestInPlace) && is_spare(inst.a)) return inst.a;
  if (inst.opcode == kVSelect && (is_spare(inst.n) || is_spare(inst.m)))
    return is_spare(inst.n) ? inst.n : inst.m;
  if (!is_early && tied == kNoReg) operands_ = 0;
  return free_temporary(is_vector(inst.d), is_early || tied != kNoReg ? 0 : notes.idle_homes);
}

void Allocator::place_sources(Inst& inst, const Notes& notes) {
  const std::array values = {inst.n, inst.m, inst.a};
  const std::array sources = {&inst.n, &inst.m, &inst.a};
  // Those that are in registers come first, so that loading another does not push them out.
  bool lacks_any = false;
  for (Reg* source : sources) {
    if (!is_virtual(*source)) continue;
    const uint64_t registers = of(*source).registers;
    if (registers != 0) keep(*source = first_of(registers));
    lacks_any |= registers == 0;
  }
  for (Reg* source : sources) {
    if (lacks_any && is_virtual(*source)) keep(*source = location(*source));
  }
  for (unsigned i = 0; i < values.size(); ++i) {
    if (is_virtual(values[i])) of(values[i]).next_use = notes.next_use[i];
  }
}

void Allocator::allocate(Inst& inst, const Notes& notes) {
  if (inst.opcode == kNop) return;
  const Reg result = inst.d;
  guest_ = inst.guest;
  operands_ = 0;
  if (inst.opcode == kBind) {
    vacate(Reg(inst.imm));
    of(result).next_use = notes.first_use;
    return occupy(Reg(inst.imm), result);
  }
  if (inst.opcode == kAssign) return assign(inst, notes);

  const Reg tied_value = inst.a;
  if (is_virtual(inst.n) || is_virtual(inst.m) || is_virtual(inst.a)) place_sources(inst, notes);
  if (is_virtual(result)) {
    const bool is_tied = has(inst.opcode, kTied);
    if (is_tied && notes.home != kNoReg && now_.registers[notes.home] == tied_value) inst.a = notes.home;
    inst.d = choose_result(inst, notes, is_tied ? inst.a : kNoReg);
    if (is_tied && inst.d != inst.a) emit({.opcode = kMove, .d = inst.d, .n = inst.a});
    if (is_tied) inst.a = inst.d;
    of(result).next_use = notes.first_use;
    occupy(inst.d, result);
  }
  output_.push_back(inst);
}

}  // namespace transom::aarch64
