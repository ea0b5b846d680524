#include "backends/aarch64/errata.h"

#include "loader/abi/unit.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

bool is_access(uint32_t word) { return (word & vx::LoadStoreAnyFMask) == vx::LoadStoreAnyFixed; }

// 835769: a 64-bit multiply-accumulate directly after an access may give a wrong result.
bool accumulates_after_access(const Assembler& as, const Inst& next) {
  return next.size == 8 && next.a != kZeroReg && is_access(as.recent_word(1));
}

// 843419: after an `adrp` in the last two words of a page and any access, one of the next two instructions may
// use a wrong address if it is an access based on that page.
bool follows_late_page(const Assembler& as, const Inst& next, unsigned distance) {
  const uint32_t word = as.recent_word(distance);
  const bool may_end_page = (as.offset() - (4 * distance)) % abi::kUnitAlignment >= abi::kUnitAlignment - 8;
  return (word & vx::PCRelAddressingMask) == vx::ADRP && (word & vx::Rd_mask) == number(next.n) &&
         may_end_page && is_access(as.recent_word(distance - 1));
}

}  // namespace

void avoid_errata(Assembler& as, const Inst& next) {
  switch (next.opcode) {
    case kMadd:
    case kMsub:
    case kUmaddl:
    case kSmaddl:
      if (accumulates_after_access(as, next)) as.nop();
      break;
    // Only these can have the unsigned offset that it takes, and a page for their base.
    case kLdr:
    case kLdrs:
    case kStr:
      while (follows_late_page(as, next, 2) || follows_late_page(as, next, 3)) as.nop();
      break;
    default: break;
  }
}

}  // namespace transom::aarch64
