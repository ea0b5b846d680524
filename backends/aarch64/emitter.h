// Encodes allocated machine code, a function at a time, and links the functions of a unit.
#pragma once

#include <array>
#include <vector>

#include "backends/aarch64/assembler.h"
#include "backends/aarch64/unit_writer.h"

namespace transom::aarch64 {

class Emitter : public Assembler {
 public:
  // Which guest instruction the code from `host` on comes from.
  struct Origin {
    uint32_t host;
    uint64_t guest;
  };

  // If this throws, nothing of the function remains.
  void add_function(const Function& function, std::vector<Origin>* origins = nullptr);
  // Points direct transfers at their entries, if `directly`, and the others at a lookup.
  void link_functions(bool position_independent, bool directly);
  [[nodiscard]] std::span<const uint8_t> code() const {
    return {GetBuffer().GetStartAddress<const uint8_t*>(), offset()};
  }

  Tables tables;
  // As in ir::Function. In a template a kAdrp loads a whole number from a literal, and the page references
  // are the places of those.
  bool is_template = false;
  uint32_t table_pages = 0;

 private:
  enum Miss : uint8_t { kOuterMiss, kInnerMiss, kReturnMiss, kRedoMiss };
  struct Branch {
    uint32_t host;
    ir::BlockId target;
  };
  struct Transfer {
    uint32_t host;
    uint64_t guest;
  };

  void make_room() { GetBuffer()->EnsureSpaceFor(1024); }
  void write(const Inst& next);
  void emit_function(const Function& function, std::vector<Origin>* origins);
  void mark_point(const Inst& inst);
  void branch_to_miss(Miss miss);
  void probe_table(const Inst& inst);
  void write_relocated(uint64_t name);
  void write_relocated_literals();

  // The forms of opcodes.def that involve the tables or other code.
  void page_address(const Inst& inst);
  void relocated_address(const Inst& inst);
  void branch(const Inst& inst);
  void direct_transfer(const Inst& inst);
  void probe(const Inst& inst);
  void probe_case(const Inst& inst);
  void branch_to_register(const Inst& inst);
  void guest_return(const Inst& inst);
  void redo(const Inst& inst);
  void atomic_sequence(const Inst& inst);

  uint64_t function_address_ = 0;
  uint16_t held_halves_ = 0;  // in the current block
  std::vector<Branch> branches_;
  std::vector<Transfer> transfers_;
  std::vector<std::pair<uint64_t, uint32_t>> relocated_loads_;  // in this function: each one's name and place
  std::array<uint32_t, 4> miss_stubs_ = {};                     // the latest of each kind; 0 for none
  std::vector<std::pair<uint32_t, Miss>> misses_;
};

}  // namespace transom::aarch64
