// Names for the x87 opcode map, which translated code and the loader's helpers both go by.
#pragma once

#include <cstdint>

namespace transom::abi {

// A place on the map, which the manual writes as "D9 /5": the escape byte, and the reg field of ModRM.
constexpr uint8_t x87_position(unsigned escape_byte, unsigned reg) { return (escape_byte - 0xd8) << 3 | reg; }

// In these tables a name with no value takes the next place. Control instructions are left out.
// clang-format off

// With a memory operand of so many bits.
enum class X87MemoryForm : uint8_t {
  kFadd32 = x87_position(0xd8, 0), kFmul32, kFcom32, kFcomp32, kFsub32, kFsubr32, kFdiv32, kFdivr32,
  kFld32 = x87_position(0xd9, 0),
  kFst32 = x87_position(0xd9, 2), kFstp32,
  kFiadd32 = x87_position(0xda, 0), kFimul32, kFicom32, kFicomp32, kFisub32, kFisubr32, kFidiv32, kFidivr32,
  kFild32 = x87_position(0xdb, 0), kFisttp32, kFist32, kFistp32,
  kFld80 = x87_position(0xdb, 5),
  kFstp80 = x87_position(0xdb, 7),
  kFadd64 = x87_position(0xdc, 0), kFmul64, kFcom64, kFcomp64, kFsub64, kFsubr64, kFdiv64, kFdivr64,
  kFld64 = x87_position(0xdd, 0), kFisttp64, kFst64, kFstp64,
  kFiadd16 = x87_position(0xde, 0), kFimul16, kFicom16, kFicomp16, kFisub16, kFisubr16, kFidiv16, kFidivr16,
  kFild16 = x87_position(0xdf, 0), kFisttp16, kFist16, kFistp16, kFbld, kFild64, kFbstp, kFistp64,
};

// With st(i). Arithmetic leaves its result in st(0), or in st(i) if it pops or is named "To". A name that ends in
// a digit is an undocumented alias, under its customary number.
enum class X87RegisterForm : uint8_t {
  kFadd = x87_position(0xd8, 0), kFmul, kFcom, kFcomp, kFsub, kFsubr, kFdiv, kFdivr,
  kFld = x87_position(0xd9, 0), kFxch, kFnop, kFstp1, kSignOrTest, kLoadConstant,
  kFcmovb = x87_position(0xda, 0), kFcmove, kFcmovbe, kFcmovu,
  kFucompp = x87_position(0xda, 5),
  kFcmovnb = x87_position(0xdb, 0), kFcmovne, kFcmovnbe, kFcmovnu,
  kFucomi = x87_position(0xdb, 5), kFcomi,
  kFaddTo = x87_position(0xdc, 0), kFmulTo, kFcom2, kFcomp3, kFsubrTo, kFsubTo, kFdivrTo, kFdivTo,
  kFfree = x87_position(0xdd, 0), kFxch4, kFst, kFstp, kFucom, kFucomp,
  kFaddp = x87_position(0xde, 0), kFmulp, kFcomp5, kFcompp, kFsubrp, kFsubp, kFdivrp, kFdivp,
  kFfreep = x87_position(0xdf, 0), kFxch7, kFstp8, kFstp9,
  kFucomip = x87_position(0xdf, 5), kFcomip,
};

// The instructions of escape D9 that name no operand, by their whole ModRM byte.
enum class X87ImplicitForm : uint8_t {
  kFchs = 0xe0, kFabs,
  kFtst = 0xe4, kFxam,
  kFld1 = 0xe8, kFldl2t, kFldl2e, kFldpi, kFldlg2, kFldln2, kFldz,
  kF2xm1 = 0xf0, kFyl2x, kFptan, kFpatan, kFxtract, kFprem1, kFdecstp, kFincstp,
  kFprem = 0xf8, kFyl2xp1, kFsqrt, kFsincos, kFrndint, kFscale, kFsin, kFcos,
};
// clang-format on

// What the reg field means to the arithmetic forms. st(0) is on the left, unless the operation is reversed.
enum class X87Operation : uint8_t {
  kAdd,
  kMultiply,
  kCompare,
  kCompareAndPop,
  kSubtract,
  kSubtractReversed,
  kDivide,
  kDivideReversed,
};

// An instruction as the unit records it: the low three bits of the escape byte, then the ModRM byte.
struct X87Opcode {
  uint32_t bits;

  [[nodiscard]] constexpr unsigned escape() const { return bits >> 8; }
  [[nodiscard]] constexpr unsigned modrm() const { return bits & 0xff; }
  [[nodiscard]] constexpr unsigned reg() const { return bits >> 3 & 7; }
  [[nodiscard]] constexpr unsigned position() const { return escape() << 3 | reg(); }
  [[nodiscard]] constexpr X87MemoryForm memory_form() const { return X87MemoryForm(position()); }
  [[nodiscard]] constexpr X87RegisterForm register_form() const { return X87RegisterForm(position()); }
  [[nodiscard]] constexpr X87ImplicitForm implicit_form() const { return X87ImplicitForm(modrm()); }
  [[nodiscard]] constexpr X87Operation operation() const { return X87Operation(reg()); }
  [[nodiscard]] constexpr unsigned index() const { return bits & 7; }  // the i of st(i)
};

}  // namespace transom::abi
