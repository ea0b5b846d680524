#include "loader/runtime/guest_fault.h"

#include <signal.h>

#include "loader/base/host.h"
#include "loader/base/syscall.h"

namespace transom::runtime {
namespace {

// Both units number their exceptions alike: invalid, denormal, zero divide, overflow, underflow, inexact.
int floating_point_code(uint32_t unmasked) {
  if ((unmasked & 0x01) != 0) return FPE_FLTINV;
  if ((unmasked & 0x04) != 0) return FPE_FLTDIV;
  if ((unmasked & 0x08) != 0) return FPE_FLTOVF;
  return (unmasked & 0x12) != 0 ? FPE_FLTUND : FPE_FLTRES;
}

bool is_resident(uint64_t address) {
  uint8_t residency = 0;
  sys(SYS_mincore, align_down(address, host.page_size), host.page_size, &residency);
  return (residency & 1) != 0;
}

// From what abi::describe gives.
GuestFault selector_fault(uint32_t description) {
  const auto kind = static_cast<abi::SelectorFault>(description >> 16);
  GuestFault fault = kind == abi::SelectorFault::kForbidden ? kGeneralProtection
                     : kind == abi::SelectorFault::kAbsent  ? GuestFault{SIGBUS, SI_KERNEL, 0, 11, 0}
                                                            : kStackFault;
  fault.error_code = description & 0xffff;
  return fault;
}

}  // namespace

GuestFault access_fault(const memory::Space& space, const FailedAccess& failure, uint32_t access) {
  constexpr uint32_t kPresent = 1;
  constexpr uint32_t kUserMode = 4;
  const uint64_t address = failure.address;
  if (!is_canonical(address)) return kGeneralProtection;
  if (failure.signal == SIGBUS) return {SIGBUS, failure.code, address, kPageFaultTrap, kUserMode | access};
  const memory::Region* region = space.regions.find(address);
  const bool mapped = region != nullptr && region->role != memory::Role::kImage;
  // A page has no entry in the page tables until it is first touched. Linux calls its own pages present.
  const bool present = !mapped                           ? address >= kGuestAddressLimit
                       : region->protection == PROT_NONE ? false
                       : failure.page_present            ? *failure.page_present
                                                         : is_resident(address);
  return {SIGSEGV, mapped ? failure.code : SEGV_MAPERR, address, kPageFaultTrap,
          kUserMode | access | (present ? kPresent : 0)};
}

// Linux brings the page in before the processor can refuse to run it.
GuestFault fetch_fault(const memory::Space& space, uint64_t address) {
  return access_fault(space, {SIGSEGV, SEGV_ACCERR, address, true}, kFetchAccess);
}

GuestFault trap_fault(const memory::Space& space, abi::Trap trap, uint64_t rip, const abi::ThreadState& state) {
  switch (trap) {
    case abi::Trap::kBreakpoint: return {SIGTRAP, SI_KERNEL, 0, 3, 0};
    case abi::Trap::kDebug: return {SIGTRAP, TRAP_BRKPT, rip, 1, 0};
    case abi::Trap::kDivideError: return {SIGFPE, FPE_INTDIV, rip, 0, 0};
    case abi::Trap::kGeneralProtection: return kGeneralProtection;
    case abi::Trap::kSelectorFault: return selector_fault(state.operands[0].low);
    case abi::Trap::kOutOfBounds: return {SIGSEGV, SI_KERNEL, 0, 5, 0};
    case abi::Trap::kOverflow: return {SIGSEGV, SI_KERNEL, 0, 4, 0};
    case abi::Trap::kX87Exception:
      return {SIGFPE, floating_point_code(state.x87.status & ~state.x87.control), rip, 16, 0};
    case abi::Trap::kSimdException:
      return {SIGFPE, floating_point_code(state.mxcsr & ~(state.mxcsr >> 7)), rip, 19, 0};
    case abi::Trap::kTruncatedCode: return fetch_fault(space, align_up(rip + 1, kGuestPageSize));
    default: return {SIGILL, ILL_ILLOPN, rip, 6, 0};
  }
}

}  // namespace transom::runtime
