// Hints, fences, traps, and the instructions that ask the processor about itself.
#include "daemon/opdispatcher/integer/integer.h"
#include "loader/abi/guest_processor.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRcx;
using abi::kRdx;
using abi::Trap;

void nothing(Dispatcher&) {}

void fence(Dispatcher& d) { d.emit(Op::kFence, 0); }

// There is no cache to flush that the guest could tell from memory, but a bad address faults.
void flush(Dispatcher& d) { d.load(1, d.address_of(d.operand(0))); }

template <Trap trap>
void fault(Dispatcher& d) {
  d.trap(trap);
}

template <Trap trap>
void trap_after(Dispatcher& d) {
  note_length(d);
  d.trap(trap);
}

// Linux opens two gates to user code, beside that for system calls. The error code of any other names its place
// in the table.
void interrupt(Dispatcher& d) {
  constexpr unsigned kInInterruptTable = 2;
  const unsigned number = d.operand(0).value & 0xff;
  if (number == 3) return trap_after<Trap::kBreakpoint>(d);
  if (number == 4) return trap_after<Trap::kOverflow>(d);
  d.store_state(8, Dispatcher::helper_word(0), d.constant(number << 3 | kInInterruptTable));
  d.trap(Trap::kSelectorFault);
}

void set_from_helper(Dispatcher& d, unsigned reg, size_t offset) { d.set_gpr(reg, 4, d.load_state(4, offset)); }

void cpuid(Dispatcher& d) {
  fence(d);  // it serialises
  // Every launch asks dozens of times, mostly for a leaf that stands in the code.
  const auto leaf = d.known_dword(kRax);
  const auto subleaf = d.known_dword(kRcx);
  if (leaf && (subleaf || !abi::has_subleaves(*leaf))) {
    const auto [eax, ebx, ecx, edx] = abi::cpuid(*leaf, subleaf.value_or(0));
    for (const auto& [reg, value] : {std::pair{kRax, eax}, {abi::kRbx, ebx}, {kRcx, ecx}, {kRdx, edx}}) {
      d.set_gpr(reg, 4, d.constant(value));
    }
    return;
  }
  d.store_state(8, Dispatcher::helper_word(0), d.zero_extend(d.gpr(kRax), 4));
  d.store_state(8, Dispatcher::helper_word(1), d.zero_extend(d.gpr(kRcx), 4));
  d.call_helper(abi::Helper::kCpuid);
  unsigned word = 0;
  for (const unsigned reg : {kRax, abi::kRbx, kRcx, kRdx})
    set_from_helper(d, reg, Dispatcher::helper_word(word++));
}

template <bool with_processor>
void read_time_stamp(Dispatcher& d) {
  d.call_helper(abi::Helper::kTimeStamp, with_processor ? 1 : 0);
  set_from_helper(d, kRax, Dispatcher::helper_word(0));
  set_from_helper(d, kRdx, Dispatcher::helper_word(0) + 4);
  if (with_processor) set_from_helper(d, kRcx, Dispatcher::helper_word(1));
}

void rdrand(Dispatcher& d) {
  d.call_helper(abi::Helper::kRandom);
  d.write(0, d.load_state(8, Dispatcher::helper_word(0)));
  set_logic_flags(d, 4, d.constant(1));
  set_parity_and_adjust(d, d.constant(1), d.constant(1));
  d.store_flag(ir::kCarry, d.constant(1));
}

template <ir::Slot slot>
void read_base(Dispatcher& d) {
  d.write(0, d.load_context(slot));
}

template <ir::Slot slot>
void write_base(Dispatcher& d) {
  const Value base = d.read_unsigned(d.operand(0));
  const Value canonical = d.emit(Op::kExtractSigned, 8, {base}, 0, 48);
  d.trap_if(d.bit_xor(8, base, canonical), Trap::kGeneralProtection);
  d.store_context(slot, base);
}

}  // namespace

void add_system_handlers(HandlerTable& table) {
  // Ordered code already keeps loads in order with each other, and stores too.
  for (const auto hint :
       {ZYDIS_MNEMONIC_NOP, ZYDIS_MNEMONIC_PAUSE, ZYDIS_MNEMONIC_ENDBR32, ZYDIS_MNEMONIC_ENDBR64,
        ZYDIS_MNEMONIC_PREFETCH, ZYDIS_MNEMONIC_PREFETCHNTA, ZYDIS_MNEMONIC_PREFETCHT0,
        ZYDIS_MNEMONIC_PREFETCHT1, ZYDIS_MNEMONIC_PREFETCHT2, ZYDIS_MNEMONIC_PREFETCHW,
        ZYDIS_MNEMONIC_PREFETCHWT1, ZYDIS_MNEMONIC_LFENCE, ZYDIS_MNEMONIC_SFENCE}) {
    table[hint] = nothing;
  }
  for (const auto privileged :
       {ZYDIS_MNEMONIC_HLT,    ZYDIS_MNEMONIC_CLI,    ZYDIS_MNEMONIC_STI,   ZYDIS_MNEMONIC_IN,
        ZYDIS_MNEMONIC_OUT,    ZYDIS_MNEMONIC_INSB,   ZYDIS_MNEMONIC_INSW,  ZYDIS_MNEMONIC_INSD,
        ZYDIS_MNEMONIC_OUTSB,  ZYDIS_MNEMONIC_OUTSW,  ZYDIS_MNEMONIC_OUTSD, ZYDIS_MNEMONIC_RDMSR,
        ZYDIS_MNEMONIC_WRMSR,  ZYDIS_MNEMONIC_RDPMC,  ZYDIS_MNEMONIC_CLTS,  ZYDIS_MNEMONIC_INVD,
        ZYDIS_MNEMONIC_WBINVD, ZYDIS_MNEMONIC_INVLPG, ZYDIS_MNEMONIC_LGDT,  ZYDIS_MNEMONIC_LIDT,
        ZYDIS_MNEMONIC_LLDT,   ZYDIS_MNEMONIC_LTR,    ZYDIS_MNEMONIC_LMSW,  ZYDIS_MNEMONIC_SWAPGS,
        ZYDIS_MNEMONIC_SYSRET, ZYDIS_MNEMONIC_XSETBV}) {
    table[privileged] = fault<Trap::kGeneralProtection>;
  }
  table[ZYDIS_MNEMONIC_UD0] = table[ZYDIS_MNEMONIC_UD1] = table[ZYDIS_MNEMONIC_UD2] =
      fault<Trap::kInvalidOpcode>;
  table[ZYDIS_MNEMONIC_INT3] = trap_after<Trap::kBreakpoint>;
  table[ZYDIS_MNEMONIC_INT1] = trap_after<Trap::kDebug>;
  table[ZYDIS_MNEMONIC_INT] = interrupt;
  table[ZYDIS_MNEMONIC_MFENCE] = fence;
  table[ZYDIS_MNEMONIC_CLFLUSH] = flush;
  table[ZYDIS_MNEMONIC_CPUID] = cpuid;
  table[ZYDIS_MNEMONIC_RDTSC] = read_time_stamp<false>;
  table[ZYDIS_MNEMONIC_RDTSCP] = read_time_stamp<true>;
  table[ZYDIS_MNEMONIC_RDRAND] = rdrand;
  table[ZYDIS_MNEMONIC_RDFSBASE] = read_base<ir::kFsSlot>;
  table[ZYDIS_MNEMONIC_RDGSBASE] = read_base<ir::kGsSlot>;
  table[ZYDIS_MNEMONIC_WRFSBASE] = write_base<ir::kFsSlot>;
  table[ZYDIS_MNEMONIC_WRGSBASE] = write_base<ir::kGsSlot>;
}

}  // namespace transom::opdispatcher
