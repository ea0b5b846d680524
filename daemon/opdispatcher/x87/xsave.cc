// fxsave, xsave and their inverses.
//
// These move too much to keep their faults ahead of their effects. Instead each can be restarted from any
// point, since none changes its own inputs; and a restore touches both ends of its area before it loads
// anything.
#include <optional>

#include "daemon/opdispatcher/vector/mxcsr.h"
#include "daemon/opdispatcher/x87/unit.h"
#include "loader/abi/xsave_area.h"

namespace transom::opdispatcher::x87 {
namespace {

using abi::kAllComponents;
using abi::kAvxComponent;
using abi::kSseComponent;
using abi::kX87Component;

constexpr size_t kMxcsrAt = offsetof(abi::X87Image, mxcsr);
constexpr size_t kStackAt = offsetof(abi::X87Image, stack);
constexpr unsigned kStackSize = sizeof(abi::X87Image::stack);
constexpr size_t kHeaderAt = offsetof(abi::XsaveArea, components);
constexpr uint64_t kMxcsrComponents = kSseComponent | kAvxComponent;

// A row of vector slots of the guest context, and where they lie in the area.
struct VectorBank {
  ir::Slot first_slot;
  size_t at;
};
constexpr VectorBank kXmm = {ir::vector_slot(0), offsetof(abi::FxsaveArea, xmm)};
constexpr VectorBank kYmmHigh = {ir::upper_slot(0), offsetof(abi::XsaveArea, ymm_high)};

// Computed afresh in each part, because no value outlives a meeting of blocks.
Value area_address(Dispatcher& d, size_t at = 0) {
  return d.offset(d.linear_address(d.effective_address(d.operand(0))), static_cast<int64_t>(at));
}

void refuse_bits(Dispatcher& d, Value value, uint64_t bits) {
  d.trap_if(d.bit_and(8, value, d.constant(bits)), abi::Trap::kGeneralProtection);
}

// The components that eax asks for. Most callers, ld.so among them, load it with a constant just before.
class Request {
 public:
  explicit Request(Dispatcher& d) : d_(d), known_(d.known_dword(abi::kRax)) {}

  [[nodiscard]] Value among(uint64_t components) const {
    return known_ ? d_.constant(*known_ & components)
                  : d_.bit_and(4, d_.gpr(abi::kRax), d_.constant(components));
  }

  template <typename Body>
  void if_any(uint64_t components, Body body) const {
    if (!known_) {
      d_.when(among(components), body);
    } else if (*known_ & components) {
      body();
    }
  }

 private:
  Dispatcher& d_;
  std::optional<uint32_t> known_;
};

uint16_t x87_options(const Dispatcher& d) {
  return d.instruction().operand_size == 8 ? 0 : abi::kX87NarrowPointers;
}

void save_x87(Dispatcher& d) {
  d.call_helper(abi::Helper::kX87SaveComponent, x87_options(d));
  copy_to_guest(d, area_address(d), kImage, kMxcsrAt);
  copy_to_guest(d, area_address(d, kStackAt), kImage + kStackAt, kStackSize);
}

void load_x87(Dispatcher& d) {
  copy_from_guest(d, kImage, area_address(d), sizeof(abi::X87Image));
  d.call_helper(abi::Helper::kX87LoadComponent, x87_options(d));
}

Value zero_vector(Dispatcher& d) { return d.emit(Op::kVectorConstant, 8, {d.constant(0), d.constant(0)}); }

void reset_x87(Dispatcher& d) {
  initialize(d);
  const Value zero = zero_vector(d);
  for (size_t at = 0; at < kStackSize; at += 16) d.emit(Op::kStoreStateVector, 16, {zero}, 0, kRegisters + at);
}

void save_mxcsr(Dispatcher& d) {
  const Value with_mask = d.bit_or(8, read_mxcsr(d), d.constant(uint64_t{abi::kMxcsrMask} << 32));
  d.store(8, area_address(d, kMxcsrAt), with_mask);
}

void load_mxcsr(Dispatcher& d) {
  const Value mxcsr = d.load(4, area_address(d, kMxcsrAt));
  refuse_bits(d, mxcsr, ~abi::kMxcsrMask);
  write_mxcsr(d, mxcsr);
}

Value register_address(Dispatcher& d, Value bank, unsigned number) {
  return d.offset(bank, int64_t{16} * number);
}

// Registers move two at a time, so that their accesses can pair.
void save_bank(Dispatcher& d, VectorBank bank) {
  const Value address = area_address(d, bank.at);
  for (unsigned i = 0; i < d.register_count(); i += 2) {
    const std::array pair = {d.load_context(bank.first_slot + i), d.load_context(bank.first_slot + i + 1)};
    for (const unsigned j : {0, 1})
      d.emit(Op::kStoreVector, 16, {register_address(d, address, i + j), pair[j]});
  }
}

void load_bank(Dispatcher& d, VectorBank bank) {
  const Value address = area_address(d, bank.at);
  const auto load = [&](unsigned i) { return d.emit(Op::kLoadVector, 16, {register_address(d, address, i)}); };
  for (unsigned i = 0; i < d.register_count(); i += 2) {
    d.begin_guest_instruction(d.instruction().address);  // a fault here restarts it
    const std::array pair = {load(i), load(i + 1)};
    for (const unsigned j : {0, 1}) d.store_context(bank.first_slot + i + j, pair[j]);
  }
}

void reset_bank(Dispatcher& d, VectorBank bank) {
  const Value zero = zero_vector(d);
  for (unsigned i = 0; i < d.register_count(); ++i) d.store_context(bank.first_slot + i, zero);
}

void touch_end(Dispatcher& d, VectorBank bank) {
  d.load(1, area_address(d, bank.at + sizeof(abi::Vector) * d.register_count() - 1));
}

void fxsave(Dispatcher& d) {
  refuse_bits(d, area_address(d), 15);
  save_x87(d);
  save_mxcsr(d);
  save_bank(d, kXmm);
}

void fxrstor(Dispatcher& d) {
  refuse_bits(d, area_address(d), 15);
  d.load(1, area_address(d));
  touch_end(d, kXmm);
  load_mxcsr(d);
  load_x87(d);
  load_bank(d, kXmm);
  redo_if_emulated(d);
}

void xsave(Dispatcher& d) {
  const Request request(d);
  refuse_bits(d, area_address(d), 63);
  request.if_any(kX87Component, [&] { save_x87(d); });
  request.if_any(kMxcsrComponents, [&] { save_mxcsr(d); });
  request.if_any(kSseComponent, [&] { save_bank(d, kXmm); });
  request.if_any(kAvxComponent, [&] { save_bank(d, kYmmHigh); });
  // A processor is free to call a component in use that is in its initial state.
  const Value header = area_address(d, kHeaderAt);
  const Value before = d.load(8, header);
  d.store(8, header, d.bit_or(8, before, request.among(kAllComponents)));
}

void check_header(Dispatcher& d) {
  const Value header = area_address(d, kHeaderAt);
  Value reserved = d.bit_and(8, d.load(8, header), d.constant(~kAllComponents));
  for (const int64_t at : {8, 16}) reserved = d.bit_or(8, reserved, d.load(8, d.offset(header, at)));
  d.trap_if(reserved, abi::Trap::kGeneralProtection);
}

void xrstor(Dispatcher& d) {
  const Request request(d);
  const auto restore = [&](uint64_t component, auto load, auto reset) {
    request.if_any(component, [&] {
      d.either(d.bit_and(4, d.load(1, area_address(d, kHeaderAt)), d.constant(component)), load, reset);
    });
  };
  refuse_bits(d, area_address(d), 63);
  check_header(d);
  request.if_any(kAvxComponent, [&] { touch_end(d, kYmmHigh); });
  request.if_any(kMxcsrComponents, [&] { load_mxcsr(d); });
  restore(kX87Component, [&] { load_x87(d); }, [&] { reset_x87(d); });
  restore(kSseComponent, [&] { load_bank(d, kXmm); }, [&] { reset_bank(d, kXmm); });
  restore(kAvxComponent, [&] { load_bank(d, kYmmHigh); }, [&] { reset_bank(d, kYmmHigh); });
  redo_if_emulated(d);
}

void xgetbv(Dispatcher& d) {
  refuse_bits(d, d.gpr(abi::kRcx), UINT32_MAX);
  d.set_gpr(abi::kRax, 4, d.constant(kAllComponents));
  d.set_gpr(abi::kRdx, 4, d.constant(0));
}

}  // namespace

void add_xsave_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_FXSAVE] = table[ZYDIS_MNEMONIC_FXSAVE64] = fxsave;
  table[ZYDIS_MNEMONIC_FXRSTOR] = table[ZYDIS_MNEMONIC_FXRSTOR64] = fxrstor;
  table[ZYDIS_MNEMONIC_XSAVE] = table[ZYDIS_MNEMONIC_XSAVE64] = xsave;
  table[ZYDIS_MNEMONIC_XRSTOR] = table[ZYDIS_MNEMONIC_XRSTOR64] = xrstor;
  table[ZYDIS_MNEMONIC_XGETBV] = xgetbv;
}

}  // namespace transom::opdispatcher::x87
