#include "loader/runtime/guest_fault.h"

#include <signal.h>

#include "loader/memory/space.h"

namespace transom::runtime {
namespace {

// Both units number their exceptions alike: invalid, denormal, zero divide, overflow, underflow, inexact.
int floating_point_code(uint32_t unmasked) {
  if ((unmasked & 0x01) != 0) return FPE_FLTINV;
  if ((unmasked & 0x04) != 0) return FPE_FLTDIV;
  if ((unmasked & 0x08) != 0) return FPE_FLTOVF;
  return (unmasked & 0x12) != 0 ? FPE_FLTUND : FPE_FLTRES;
}

}  // namespace

GuestFault page_fault(uint64_t address, uint32_t access) {
  constexpr uint32_t kPresent = 1;
  constexpr uint32_t kUserMode = 4;
  const bool canonical = address + (uint64_t{1} << 47) < uint64_t{1} << 48;
  if (!canonical) return kGeneralProtection;
  const memory::Region* region = memory::space.regions.find(address);
  const bool mapped = region != nullptr && region->role != memory::Role::kImage;
  const bool present = mapped ? region->protection != PROT_NONE : address >= kGuestAddressLimit;
  return {SIGSEGV, mapped ? SEGV_ACCERR : SEGV_MAPERR, address, 14,
          kUserMode | access | (present ? kPresent : 0)};
}

GuestFault trap_fault(abi::Trap trap, uint64_t rip, const abi::ThreadState& state) {
  switch (trap) {
    case abi::Trap::kBreakpoint: return {SIGTRAP, SI_KERNEL, 0, 3, 0};
    case abi::Trap::kDebug: return {SIGTRAP, TRAP_BRKPT, rip, 1, 0};
    case abi::Trap::kDivideError: return {SIGFPE, FPE_INTDIV, rip, 0, 0};
    case abi::Trap::kGeneralProtection: return kGeneralProtection;
    case abi::Trap::kX87Exception:
      return {SIGFPE, floating_point_code(state.x87.status & ~state.x87.control), rip, 16, 0};
    case abi::Trap::kSimdException:
      return {SIGFPE, floating_point_code(state.mxcsr & ~(state.mxcsr >> 7)), rip, 19, 0};
    case abi::Trap::kTruncatedCode: return page_fault(align_up(rip + 1, kGuestPageSize), kFetchAccess);
    default: return {SIGILL, ILL_ILLOPN, rip, 6, 0};
  }
}

}  // namespace transom::runtime
