#include "backends/aarch64/assembler.h"

#include <algorithm>
#include <utility>

#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {

vx::Shift vixl_shift(Modifier modifier) {
  switch (modifier) {
    case Modifier::kLsl: return vx::LSL;
    case Modifier::kLsr: return vx::LSR;
    case Modifier::kAsr: return vx::ASR;
    case Modifier::kRor: return vx::ROR;
    default: fail("a bad shift");
  }
}

vx::Extend vixl_extension(Modifier modifier) {
  switch (modifier) {
    case Modifier::kUxtb: return vx::UXTB;
    case Modifier::kUxth: return vx::UXTH;
    case Modifier::kUxtw: return vx::UXTW;
    case Modifier::kSxtb: return vx::SXTB;
    case Modifier::kSxth: return vx::SXTH;
    case Modifier::kSxtw: return vx::SXTW;
    default: fail("a bad extension");
  }
}

void Assembler::write_branch(const Inst& branch, int64_t distance) {
  switch (branch.opcode) {
    case Opcode::kB: return b(distance);
    case Opcode::kBCond: return b(distance, vixl_condition(branch.cond));
    case Opcode::kCbz: return cbz(general(branch.n, branch.size), distance);
    case Opcode::kCbnz: return cbnz(general(branch.n, branch.size), distance);
    case Opcode::kTbz: return tbz(general(branch.n, 8), branch.amount, distance);
    case Opcode::kTbnz: return tbnz(general(branch.n, 8), branch.amount, distance);
    default: fail("not a branch");
  }
}

uint32_t Assembler::unlinked_branch(const Inst& branch) {
  const bool tests_bit = branch.opcode == Opcode::kTbz || branch.opcode == Opcode::kTbnz;
  if (branch.opcode != Opcode::kB && (tests_bit ? far_ != Far::kNone : far_ == Far::kAll)) {
    // The opposite condition skips an unconditional branch, which reaches further.
    write_branch(inverse(branch), 2);
    b(int64_t{0});
  } else {
    write_branch(branch, 0);
  }
  return offset() - 4;
}

void Assembler::link(uint32_t from, uint32_t to) {
  auto* const branch = GetBuffer()->GetOffsetAddress<vx::Instruction*>(from);
  if (vx::Instruction::IsValidImmPCOffset(branch->GetBranchType(), (int64_t{to} - from) / 4)) {
    branch->SetImmPCOffsetTarget(GetBuffer()->GetOffsetAddress<const vx::Instruction*>(to));
  } else {
    out_of_reach_ = true;
  }
}

void Assembler::branch_to(uint32_t to) { link(unlinked_branch({.opcode = Opcode::kB}), to); }

void Assembler::cold_path(const Inst& branch, std::function<void()> path) {
  const uint32_t from = unlinked_branch(branch);
  cold_paths_.push_back({from, offset(), std::move(path)});
}

void Assembler::move(Reg destination, uint64_t number) {
  const unsigned size = number >> 32 == 0 ? 4 : 8;
  const vx::Register reg = general(destination, size);
  const auto half = [&](unsigned i) { return number >> (16 * i) & 0xffff; };
  int zeros = 0;
  int ones = 0;
  for (unsigned i = 0; i < size / 2; ++i) {
    zeros += static_cast<int>(half(i) == 0);
    ones += static_cast<int>(half(i) == 0xffff);
  }
  if (std::max(zeros, ones) + 1 < static_cast<int>(size / 2) && is_logical_immediate(number, size)) {
    return orr(reg, general(kZeroReg, size), number);
  }
  const uint64_t background = ones > zeros ? 0xffff : 0;
  bool is_first = true;
  for (unsigned i = size / 2; i-- > 0;) {
    if (half(i) == background && (i > 0 || !is_first)) continue;
    const int shift = static_cast<int>(16 * i);
    if (!is_first) {
      movk(reg, half(i), shift);
    } else if (background == 0) {
      movz(reg, half(i), shift);
    } else {
      movn(reg, half(i) ^ 0xffff, shift);
    }
    is_first = false;
  }
}

}  // namespace transom::aarch64
