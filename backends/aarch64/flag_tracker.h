// Puts flags values where they are needed: in NZCV, x25 and x26.
//
// A LEAF is the instruction that decides a flag, found by following StoreFlags back. The tracker knows whose
// each host flag is, and computes a leaf again when it must. What cannot be computed again (a Phi) or only at
// length (a chain of carries) is copied out before it is lost; such copies cost nothing unless they are used.
#pragma once

#include <array>

#include "backends/aarch64/value_map.h"

namespace transom::aarch64 {

inline constexpr ir::FlagMask kNzcv = 0xf;

class FlagTracker {
 public:
  enum class Form : uint8_t {
    kInverted,  // C is the complement of the carry flag: the form at entries and exits
    kDirect,    // C is the carry flag
    kFloat,     // as fcmp leaves NZCV
    kEither,    // a wish for kInverted or kDirect
  };

  struct State {
    ir::Value guest = ir::kNoValue;  // the guest's flags
    std::array<ir::Value, 4> in_nzcv = {};
    Form form = Form::kInverted;
    ir::Value in_parity = ir::kNoValue;
    ir::Value in_adjust = ir::kNoValue;
    std::array<Reg, 6> saved_phi = {};
    ir::Value saved_carry_leaf = ir::kNoValue;
    Reg saved_carry = kNoReg;
    ir::Value recovered = ir::kNoValue;  // an operand that has been computed back from a result
  };

  FlagTracker(CodeBuilder& code, ValueMap& values) : code_(code), values_(values) {}

  void enter(ir::Value phi, ir::FlagMask live);
  // Must come before anything else that overwrites NZCV.
  void clobber();
  // Makes the guest's flags physical.
  void provide(ir::FlagMask mask, Form form);
  [[nodiscard]] bool is_canonical(ir::FlagMask mask) const;
  [[nodiscard]] bool holds(ir::Value flags, ir::FlagMask mask) const;
  // Sets NZCV so that the result tells whether the condition holds of `flags`.
  Cond test(ir::Value flags, ir::Condition condition);
  Reg truth(ir::Value flags, ir::Condition condition);
  // Moves a bit into C, as it is or complemented.
  void load_carry(ir::Value bit, Form form);
  void compare_floats(ir::Value leaf);

  State state;

 private:
  using Leaves = std::array<ir::Value, 4>;

  [[nodiscard]] ir::Value leaf_of(ir::Value flags, ir::FlagMask flag) const;
  ir::FlagMask find_leaves(ir::Value flags, ir::FlagMask mask, Leaves& leaves) const;
  [[nodiscard]] ir::FlagMask held(const Leaves& leaves) const;
  void provide_nzcv(ir::Value flags, ir::FlagMask mask, Form form, ir::Value parity_leaf = ir::kNoValue);
  void assemble(const Leaves& leaves, ir::FlagMask mask, Form form, ir::Value parity_leaf);
  void insert_bits(const std::array<Reg, 4>& bits, bool keep_others);
  Reg bit(ir::Value leaf, unsigned flag, bool complement);
  Reg read_host_flag(unsigned flag, bool complement);
  void invert_carry(ir::FlagMask mask);
  void convert_float();

  // In flag_leaves.cc: what each kind of leaf takes.
  void compute(ir::Value leaf, ir::FlagMask mask, Form form, ir::Value parity_leaf);
  void compute_sum(ir::Value leaf, ir::FlagMask mask, bool with_parity);
  void compute_logic(ir::Value leaf, ir::FlagMask mask, Form form, ir::Value parity_leaf);
  void set_nzcv(Inst inst, ir::Value leaf, ir::FlagMask valid, Form form, ir::Value parity_leaf = ir::kNoValue);
  Reg first_operand(const ir::Instruction& leaf);
  [[nodiscard]] ir::Value parity_value(ir::Value leaf) const;
  Reg parity_word(ir::Value leaf, Reg into);
  Reg adjust_word(ir::Value leaf, Reg into);
  Reg parity_or_adjust(ir::Value flags, ir::Condition condition);
  void save_parity_and_adjust();

  CodeBuilder& code_;
  ValueMap& values_;
};

}  // namespace transom::aarch64
