#include "tests/isa/chains.h"

#include <bit>

namespace transom::isa {
namespace {

class X87Chain {
 public:
  X87Chain(Random& random, Context& context, Assembler& code)
      : random_(random), context_(context), code_(code) {}

  void write() {
    if (!random_.one_in(8)) code_.emit(MNEMONIC(FNINIT));
    // An inexact result, as any program soon has.
    for (const ZydisMnemonic mnemonic : {MNEMONIC(FLDPI), MNEMONIC(FSQRT)}) code_.emit(mnemonic);
    if (random_.one_in(code_.mode() == Mode::k64 ? 8 : 2)) change_mode();
    for (int64_t count = random_.between(2, 20); count > 0; --count) step();
    // These instructions define C1 alone.
    code_.emit(MNEMONIC(FNSTSW), {reg(kRax, 16)});
    context_.note(code_.emit(MNEMONIC(AND), {reg(kRax, 32), imm(0x3aff)}));
  }

 private:
  // Mostly to a lower precision, and with some operands that suit it.
  void change_mode() {
    const int64_t rounding = random_.pick({0, 0, 0, 0, 0, 0x400, 0x800, 0xc00});
    const ZydisEncoderOperand place = mem(context_.pointer, -kDataReach, 2);
    code_.emit(MNEMONIC(MOV), {place, imm(0x7f | rounding | random_.pick({0, 0x200, 0x200, 0x300}))});
    code_.emit(MNEMONIC(FLDCW), {place});
    for (const ZydisMnemonic mnemonic : {MNEMONIC(FSQRT), MNEMONIC(FLDLN2), MNEMONIC(FSQRT)})
      code_.emit(mnemonic);
    ++depth_;
    is_lowered_ = true;
  }

  void compare_into_status() {
    if (random_.one_in(2)) {
      with_memory(pops() ? MNEMONIC(FCOMP) : MNEMONIC(FCOM), {4, 8});
    } else if (depth_ > 2 && random_.one_in(2)) {
      code_.emit(random_.pick({MNEMONIC(FCOMPP), MNEMONIC(FUCOMPP)}));
      depth_ -= 2;
    } else {
      with_register(0xdd, pops() ? 5 : 4);  // fucom
    }
    code_.emit(MNEMONIC(FNSTSW), {mem(context_.pointer, (2 * depth_) - kDataReach + 32, 2)});
  }

  void step() {
    const bool may_push = depth_ < 8 || random_.one_in(8);
    switch (depth_ <= 0 ? 0 : random_.between(may_push ? 0 : 3, is_lowered_ ? 18 : 14)) {
      case 0:
        ++depth_;
        return random_.one_in(2) ? with_memory(MNEMONIC(FILD), {2, 4, 8})
                                 : with_memory(MNEMONIC(FLD), {4, 8, 10});
      case 1:
        with_register(0xd9, 0);
        ++depth_;
        return;
      case 2: ++depth_; return void(code_.emit(random_.pick({MNEMONIC(FLD1), MNEMONIC(FLDZ)})));
      case 3: return with_register(0xd9, 1);  // fxch
      case 4: return void(code_.emit(random_.pick({MNEMONIC(FCHS), MNEMONIC(FABS)})));
      case 5: return with_register(0xdd, pops() ? 3 : 2);  // fst
      case 6: return pops() ? with_memory(MNEMONIC(FSTP), {4, 8, 10}) : with_memory(MNEMONIC(FST), {4, 8});
      case 7: return with_register(pops() ? 0xdf : 0xdb, random_.between(5, 6));  // fcomi
      case 8:
        return random_.one_in(4)
                   ? with_memory(
                         random_.pick({MNEMONIC(FIADD), MNEMONIC(FIMUL), MNEMONIC(FISUBR), MNEMONIC(FIDIV)}),
                         {2, 4})
                   : with_memory(
                         random_.pick({MNEMONIC(FADD), MNEMONIC(FMUL), MNEMONIC(FSUB), MNEMONIC(FDIVR)}),
                         {4, 8});
      case 9: return compare_into_status();
      case 10:
        return pops() ? with_memory(random_.pick({MNEMONIC(FISTP), MNEMONIC(FISTTP)}), {2, 4, 8})
                      : with_memory(MNEMONIC(FIST), {2, 4});
      case 11: code_.emit(MNEMONIC(FABS)); return void(code_.emit(MNEMONIC(FSQRT)));
      default: {
        const uint8_t escape = pops() ? 0xde : random_.pick({0xd8, 0xdc});
        return with_register(escape, random_.pick({0, 1, 4, 5, 6, 7}));
      }
    }
  }

  bool pops() {
    const bool does = random_.one_in(3);
    depth_ -= does ? 1 : 0;
    return does;
  }

  void with_register(uint8_t escape, unsigned operation) {
    const unsigned index = random_.below(random_.one_in(32) ? 8 : std::clamp(depth_, 1, 8));
    code_.emit(std::array<uint8_t, 2>{escape, static_cast<uint8_t>(0xc0 | operation << 3 | index)});
  }

  void with_memory(ZydisMnemonic mnemonic, std::initializer_list<unsigned> sizes) {
    const unsigned size = random_.pick(sizes);
    code_.emit(mnemonic, {random_place(random_, context_, code_, size, std::bit_ceil(size))});
  }

  Random& random_;
  Context& context_;
  Assembler& code_;
  int depth_ = 1;
  bool is_lowered_ = false;
};

}  // namespace

static std::vector<std::vector<Form>> list_vector_shapes(Mode mode) {
  return {
      select_forms({"addss", "subss", "mulss", "divss", "vmulss", "vfmadd231ss", "cvtsd2ss", "movss", "sqrtss",
                    "minss", "comiss", "cvttss2si"},
                   mode),
      select_forms({"addsd", "subsd", "mulsd", "divsd", "vaddsd", "vfnmsub132sd", "cvtss2sd", "movsd",
                    "vsqrtsd", "cmpsd", "ucomisd", "roundsd"},
                   mode),
      select_forms({"addps", "mulps", "vsubps", "vmulps", "haddps", "vfmadd213ps", "vfmsubadd231ps", "shufps",
                    "vmovaps", "vmaxps", "cvtps2dq", "cvtdq2ps"},
                   mode),
      select_forms({"addpd", "divpd", "vaddsubpd", "vmulpd", "vfnmsub231pd", "cvtps2pd", "cvtpd2ps", "movapd",
                    "vmovupd", "vsqrtpd"},
                   mode),
      select_forms({"vmovdqu", "vpaddd", "vpmaddwd", "vpsrad", "vpackssdw", "vpunpcklwd", "vpalignr", "pshufd",
                    "pshuflw", "vpblendw"},
                   mode),
  };
}

const std::vector<std::vector<Form>>& vector_shapes(Mode mode) {
  return once_for_each_mode<list_vector_shapes>(mode);
}

void emit_sha_rounds(const std::vector<Form>& forms, Random& random, const Hazards& hazards, Context& context,
                     Assembler& code) {
  std::array<uint8_t, 2> state = {static_cast<uint8_t>(random.below(4)), static_cast<uint8_t>(random.below(4))};
  for (int64_t count = random.between(2, 6); count > 0; --count) {
    code.emit(std::array<uint8_t, 4>{0x0f, 0x38, 0xcb, static_cast<uint8_t>(0xc0 | state[0] << 3 | state[1])});
    if (!random.one_in(8)) std::swap(state[0], state[1]);
    if (random.one_in(2)) emit_random(forms, random, hazards, context, code);
  }
}

void emit_x87_chain(Random& random, Context& context, Assembler& code) {
  X87Chain(random, context, code).write();
}

}  // namespace transom::isa
