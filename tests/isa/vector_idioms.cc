#include "tests/isa/vector_idioms.h"

namespace transom::isa {
namespace {

struct Mnemonics {
  ZydisMnemonic legacy;
  ZydisMnemonic vex;
};
#define BOTH(name) (Mnemonics{MNEMONIC(name), MNEMONIC(V##name)})

// For lanes of 2, 4 and 8 bytes, or for making those from lanes of half the size.
using BySize = std::array<Mnemonics, 3>;
constexpr BySize kLeftShifts = {BOTH(PSLLW), BOTH(PSLLD), BOTH(PSLLQ)};
constexpr BySize kRightShifts = {BOTH(PSRLW), BOTH(PSRLD), BOTH(PSRLQ)};
constexpr BySize kSignedShifts = {BOTH(PSRAW), BOTH(PSRAD), BOTH(PSRAD)};
constexpr BySize kSums = {BOTH(PADDW), BOTH(PADDD), BOTH(PADDQ)};
constexpr BySize kDifferences = {BOTH(PSUBW), BOTH(PSUBD), BOTH(PSUBQ)};
constexpr BySize kProducts = {BOTH(PMULLW), BOTH(PMULLD), BOTH(PMULUDQ)};
constexpr BySize kOtherTerms = {BOTH(PSADBW), BOTH(PMULDQ), BOTH(PSADBW)};
constexpr BySize kComparisons = {BOTH(PCMPGTW), BOTH(PCMPGTD), BOTH(PCMPGTB)};
constexpr BySize kPacks = {BOTH(PACKUSWB), BOTH(PACKUSDW), BOTH(PACKUSWB)};
constexpr BySize kSignedPacks = {BOTH(PACKSSWB), BOTH(PACKSSDW), BOTH(PACKSSDW)};
constexpr BySize kLowUnpacks = {BOTH(PUNPCKLBW), BOTH(PUNPCKLWD), BOTH(PUNPCKLDQ)};
constexpr BySize kHighUnpacks = {BOTH(PUNPCKHBW), BOTH(PUNPCKHWD), BOTH(PUNPCKHDQ)};
constexpr BySize kExtensions = {BOTH(PMOVZXBW), BOTH(PMOVZXWD), BOTH(PMOVZXDQ)};
constexpr BySize kSignExtensions = {BOTH(PMOVSXBW), BOTH(PMOVSXWD), BOTH(PMOVSXDQ)};

ZydisEncoderOperand vector_register(unsigned number, bool is_wide) {
  ZydisEncoderOperand operand = reg(0);
  operand.reg.value = ZydisRegisterEncode(is_wide ? ZYDIS_REGCLASS_YMM : ZYDIS_REGCLASS_XMM, number);
  return operand;
}

// Computes t and u from x and y, and then t from those.
class Expression {
 public:
  Expression(Random& random, Context& context, Assembler& code)
      : random_(random), context_(context), code_(code) {}

  void write() {
    switch (random_.below(9)) {
      case 0: rotation(); break;
      case 1: accumulation(); break;
      case 2: selection(); break;
      case 3:
      case 4: packing(); break;
      case 5: unpacking(); break;
      case 6: extension(); break;
      case 7: shuffles(); break;
      default: schedule();
    }
    if (!random_.one_in(4)) move(u_, y_);
  }

 private:
  [[nodiscard]] ZydisEncoderOperand vector(unsigned number) const { return vector_register(number, is_wide_); }
  [[nodiscard]] ZydisMnemonic form(Mnemonics op) const { return is_vex_ ? op.vex : op.legacy; }
  void move(unsigned to, unsigned from) { code_.emit(form(BOTH(MOVDQA)), {vector(to), vector(from)}); }

  void compute(Mnemonics op, unsigned to, unsigned first, const ZydisEncoderOperand& second) {
    if (is_vex_) return void(code_.emit(op.vex, {vector(to), vector(first), second}));
    if (to != first) move(to, first);
    code_.emit(op.legacy, {vector(to), second});
  }
  void finish(Mnemonics op) { compute(op, t_, t_, vector(u_)); }

  Mnemonics one_of(std::initializer_list<BySize> ops) {
    const BySize op = random_.pick(ops);
    return op[random_.one_in(8) ? random_.below(3) : size_];
  }
  int64_t count() {
    const int64_t half = 8 << size_;
    return random_.pick({half, half, half, half - 1, half + 1, int64_t{8}, random_.between(1, 2 * half)});
  }

  void rotation() {
    const int64_t left = count();
    compute(one_of({kLeftShifts}), t_, x_, imm(left));
    const int64_t right = std::max<int64_t>(0, (16 << size_) - left + random_.pick({0, 0, 0, 1, -1}));
    compute(kRightShifts[size_], u_, random_.pick({x_, y_}), imm(right));
    if (random_.one_in(2)) std::swap(t_, u_);
    finish(random_.pick({BOTH(POR), BOTH(PXOR), one_of({kSums})}));
  }

  void accumulation() {
    if (random_.one_in(2)) {
      const Mnemonics shift = one_of({kRightShifts, kSignedShifts});
      compute(shift, u_, x_, imm(count()));
    } else {
      compute(one_of({kProducts, kProducts, kOtherTerms}), u_, x_, vector(y_));
    }
    if (random_.one_in(4)) move(t_, x_);
    finish(one_of({kSums, kSums, kDifferences}));
  }

  void selection() {
    const unsigned chosen = random_.below(4 * quarter_);
    compute(BOTH(PAND), t_, x_, vector(chosen));
    compute(BOTH(PANDN), u_, random_.pick({x_, chosen, y_}), vector(y_));
    finish(random_.pick({BOTH(POR), BOTH(PXOR), kSums[size_]}));
  }

  void packing() {
    const uint64_t kind = random_.below(5);
    const Mnemonics shift = one_of({kRightShifts, kSignedShifts});
    const int64_t places = count();
    for (const auto& [to, from] : {std::pair(t_, x_), {u_, y_}}) {
      if (random_.one_in(8)) {
        compute(BOTH(PXOR), to, to, vector(random_.pick({to, from})));
      } else if (kind == 0) {
        const unsigned other = random_.below(4 * quarter_);
        compute(one_of({kComparisons}), to, from, vector(other));
      } else if (kind == 1) {
        compute(BOTH(PCMPEQB), to, to, vector(to));
        compute(one_of({kRightShifts, kRightShifts, kLeftShifts}), to, to, imm(places));
        compute(BOTH(PAND), to, to, vector(from));
      } else {
        if (kind == 2) compute(kLeftShifts[size_], to, from, imm(count()));
        compute(shift, to, kind == 2 ? to : from, imm(places));
      }
    }
    finish(one_of({kPacks, kSignedPacks}));
    if (random_.one_in(4))
      code_.emit(form(BOTH(PMOVMSKB)), {reg(random_.pick_from(context_.hot), 32), vector(t_)});
  }

  void unpacking() {
    if (!random_.one_in(3)) compute(BOTH(PXOR), t_, t_, vector(t_));
    compute(one_of({kLowUnpacks, kHighUnpacks}), t_, t_, vector(x_));
    const Mnemonics shift = one_of({kRightShifts, kSignedShifts});
    compute(shift, t_, t_, imm(count()));
  }

  void extension() {
    for (const auto& [to, from] : {std::pair(t_, x_), {u_, y_}})
      code_.emit(form(one_of({kExtensions, kSignExtensions})), {vector(to), vector_register(from, false)});
    if (random_.one_in(2)) return finish(one_of({kProducts}));
    const Mnemonics shift = one_of({kLeftShifts});
    compute(shift, t_, t_, imm(count()));
  }

  // Some undo each other.
  void shuffles() {
    const int64_t order = random_.pick<int64_t>({0x1b, 0x4e, 0xb1, 0x0e, random_.between(0, 0x7f)});
    move(t_, x_);
    for (int64_t left = random_.between(2, 4); left > 0; --left) {
      if (random_.one_in(3)) {
        const Mnemonics op = random_.pick({BOTH(PUNPCKLQDQ), BOTH(PUNPCKHQDQ), one_of({kLowUnpacks})});
        compute(op, u_, random_.pick({x_, y_}), vector(t_));
        std::swap(t_, u_);
      } else if (random_.one_in(4)) {
        const Mnemonics shift = one_of({kLeftShifts, kRightShifts, kSignedShifts});
        compute(shift, t_, t_, imm(8 * random_.between(1, 3)));
      } else {
        const Mnemonics op = random_.pick({BOTH(PSHUFD), BOTH(PSHUFD), BOTH(PSHUFLW), BOTH(PSHUFHW)});
        code_.emit(form(op), {vector(t_), vector(t_), imm(static_cast<uint8_t>(order))});
      }
    }
    if (random_.one_in(2)) return;
    const Mnemonics extract = random_.pick({BOTH(PEXTRB), BOTH(PEXTRW), BOTH(PEXTRD)});
    code_.emit(form(extract), {reg(random_.pick_from(context_.hot), 32), vector_register(t_, false),
                               imm(random_.between(0, 15))});
    move(t_, y_);
  }

  void schedule() {
    is_vex_ = is_wide_ = false;
    move(u_, y_);
    code_.emit(MNEMONIC(PALIGNR), {vector(u_), vector(x_), imm(random_.pick({4, 4, 4, 8}))});
    finish(one_of({kSums, {BOTH(PADDD), BOTH(PADDD), BOTH(PADDD)}}));
    code_.emit(MNEMONIC(SHA256MSG2), {vector(t_), vector(random_.pick({y_, y_, y_, x_}))});
  }

  Random& random_;
  Context& context_;
  Assembler& code_;
  bool is_vex_ = random_.one_in(2);
  bool is_wide_ = is_vex_ && random_.one_in(2);
  unsigned size_ = random_.pick({0, 0, 1, 1, 2});         // an index into BySize
  unsigned quarter_ = code_.mode() == Mode::k64 ? 4 : 2;  // of the registers
  unsigned x_ = random_.below(quarter_);
  unsigned y_ = quarter_ + random_.below(quarter_);
  unsigned t_ = (2 * quarter_) + random_.below(quarter_);
  unsigned u_ = (3 * quarter_) + random_.below(quarter_);
};

}  // namespace

void emit_vector_expression(Random& random, Context& context, Assembler& code) {
  Expression(random, context, code).write();
}

void emit_aligned_moves(Random& random, bool may_fault, Context& context, Assembler& code) {
  const int base = context.hot[0];
  const int index = context.hot[1];
  if (base == index) return;
  const bool is_wide = random.one_in(2);
  const int64_t size = is_wide ? 32 : 16;
  const auto nearly = [&](int64_t multiple) {
    return multiple + (may_fault && random.one_in(24) ? size / 2 : 0);
  };
  // The base is this far from being aligned, and each displacement makes up for that.
  const int64_t odd = random.pick({0, 0, 8, 16});
  code.emit(MNEMONIC(LEA), {reg(base), mem(context.pointer, odd - 64)});
  context.note(code.emit(MNEMONIC(AND), {reg(index, 32), imm(nearly(size))}));
  const bool steps = random.one_in(2);
  for (int64_t left = random.between(2, 4); left > 0; --left) {
    const int64_t displacement = nearly(size * random.between(0, 1)) - odd;
    const bool is_indexed = !steps && random.one_in(2);
    const ZydisEncoderOperand place =
        mem(base, displacement, size, is_indexed ? index : -1, is_indexed ? 1 : 0);
    const ZydisEncoderOperand value = vector_register(random.below(4), is_wide);
    random.one_in(2) ? code.emit(MNEMONIC(VMOVAPS), {place, value})
                     : code.emit(MNEMONIC(VMOVAPS), {value, place});
    if (steps) code.emit(MNEMONIC(LEA), {reg(base), mem(base, nearly(size))});
  }
}

}  // namespace transom::isa
