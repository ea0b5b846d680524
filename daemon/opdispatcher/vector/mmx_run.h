// An MMX RUN is the MMX instructions of one block, for as long as nothing between them can touch the x87 unit.
// Only the first tests for a pending exception and takes over the unit, and the registers' values pass from one
// to the next. The thread state is still exact wherever something can fault.
#pragma once

#include <array>

#include "ir/builder.h"

namespace transom::opdispatcher::vector {

class MmxRun {
 public:
  MmxRun(ir::Function& function, ir::Builder& builder) : f_(function), b_(builder) {}

  // These two enclose each MMX instruction. The first says whether it continues a run.
  bool begin_instruction();
  void end_instruction();

  // With zeros above its 8 bytes.
  ir::Value read(unsigned number);
  // With anything above them.
  ir::Value read_low(unsigned number);
  void write(unsigned number, ir::Value value);

 private:
  struct Register {
    ir::Value value = ir::kNoValue;
    ir::Value unseen_store = ir::kNoValue;
    bool has_exponent = false;  // the one that a write gives it
  };

  // Takes account of what was emitted since the last call.
  void catch_up(bool is_mmx);

  ir::Function& f_;
  ir::Builder& b_;
  size_t seen_ = 0;
  bool has_begun_ = false;
  std::array<Register, 8> registers_ = {};
};

}  // namespace transom::opdispatcher::vector
