// Vector constants that no instruction makes. Each function's lie just after its code.
#include "backends/aarch64/assembler.h"

namespace transom::aarch64 {

void Assembler::write_literal(const ir::Halves& literal) {
  GetBuffer()->EnsureSpaceFor(2 * sizeof literal);
  for (const uint64_t half : literal) dc64(half);
}

void Assembler::load_literal(Reg destination, size_t index) {
  require(index < literals_.size(), "no such literal");
  const vx::VRegister whole = scalar(destination, ir::kVectorBytes);
  if (far_ != Far::kAll) {
    literal_loads_.push_back({offset(), index});
    return ldr(whole, int64_t{0});
  }
  ldr(whole, int64_t{2});
  b(int64_t{1} + ir::kVectorBytes / 4);
  write_literal(literals_[index]);
}

void Assembler::write_literals() {
  if (literal_loads_.empty()) return;
  GetBuffer()->EnsureSpaceFor(ir::kVectorBytes);
  while (offset() % ir::kVectorBytes != 0) nop();
  // Some may have lost all their loads.
  ir::Scratch<uint32_t> places(literals_.size());
  for (const auto [load, index] : literal_loads_) {
    if (places[index] == 0) {
      places[index] = offset();
      write_literal(literals_[index]);
    }
    link_literal(load, places[index]);
  }
}

void Assembler::link_literal(uint32_t load, uint32_t literal) {
  const int64_t words = (literal - load) / 4;
  if (vixl::IsInt19(words)) {
    *GetBuffer()->GetOffsetAddress<uint32_t*>(load) |= ImmLLiteral(words);
  } else {
    out_of_reach_ = true;
  }
}

}  // namespace transom::aarch64
