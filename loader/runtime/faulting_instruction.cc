#include "loader/runtime/faulting_instruction.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "loader/base/guest_copy.h"

namespace transom::runtime {
namespace {

bool is_among(unsigned value, std::initializer_list<unsigned> values) {
  return std::ranges::find(values, value) != values.end();
}

// The start of an instruction that is known to access memory.
class Encoding {
 public:
  explicit Encoding(uint64_t address) : next_(address) {
    uint8_t byte = take();
    for (; byte >> 4 == 4 || is_among(byte, {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3});
         byte = take()) {
      high_base_ = (byte & 0xf1) == 0x41;
      high_index_ = (byte & 0xf2) == 0x42;
      has_short_address_ |= byte == 0x67;
      has_segment_base_ |= byte == 0x64 || byte == 0x65;
    }
    opcode_ = byte;
    if (byte == 0x0f) opcode_ = 0x0f00 | take();
    if (byte == 0xc4) {
      const uint8_t inverted = take();
      high_base_ = (inverted & 0x20) == 0;
      high_index_ = (inverted & 0x40) == 0;
    }
    if (byte == 0xc4 || byte == 0xc5) take();
    if (is_among(opcode_, {0xc4, 0xc5, 0x0f38, 0x0f3a})) opcode_ = opcode_ << 8 | take();
    modrm_ = take();
    if (has_sib()) sib_ = take();
    const unsigned mode = modrm_ >> 6;
    if (mode == 1) displacement_ = static_cast<int8_t>(take());  // NOLINT(bugprone-signed-char-misuse)
    if (mode == 2) displacement_ = read_guest<int32_t>(next_).value_or(0);
  }

  [[nodiscard]] bool updates_memory() const {
    if (opcode_ < 0x38) return opcode_ % 8 < 2;  // add to xor
    switch (opcode_) {
      case 0x80:
      case 0x81:
      case 0x82:
      case 0x83: return extension() != 7;  // all but cmp
      case 0xf6:
      case 0xf7: return extension() == 2 || extension() == 3;  // not, neg
      case 0xfe:
      case 0xff: return extension() < 2;     // inc, dec
      case 0x0fba: return extension() != 4;  // all but bt
      default:
        return is_among(opcode_, {0x86, 0x87, 0x0fb0, 0x0fb1, 0x0fc0, 0x0fc1, 0x0fc7}) ||  // exchanges
               is_among(opcode_,
                        {0xc0, 0xc1, 0xd0, 0xd1, 0xd2, 0xd3, 0x0fa4, 0x0fa5, 0x0fac, 0x0fad}) ||  // shifts
               is_among(opcode_, {0x0fab, 0x0fb3, 0x0fbb});  // bts, btr, btc
    }
  }

  // The register through which it pushes or pops.
  [[nodiscard]] std::optional<abi::Gpr> stack_register() const {
    if (opcode_ == 0xc9) return abi::kRbp;  // leave
    const bool uses_stack = opcode_ >> 4 == 5 || (opcode_ == 0xff && is_among(extension(), {2, 3, 6})) ||
                            is_among(opcode_, {0x68, 0x6a, 0x8f, 0x9c, 0x9d, 0xc2, 0xc3, 0xc8, 0xca, 0xcb, 0xcf,
                                               0xe8, 0x0fa0, 0x0fa1, 0x0fa8, 0x0fa9});
    return uses_stack ? std::optional(abi::kRsp) : std::nullopt;
  }

  // The address of its memory operand, if that is in the stack segment.
  [[nodiscard]] std::optional<uint64_t> stack_operand(const Registers& registers) const {
    const bool has_modrm = opcode_ >> 4 != 0xa && opcode_ != 0xd7 &&  // strings, absolute moves, xlat
                           (!stack_register() || opcode_ == 0x8f || opcode_ == 0xff);
    const unsigned mode = modrm_ >> 6;
    if (!has_modrm || mode == 3 || high_base_ || has_segment_base_ || has_short_address_) return std::nullopt;
    const auto base = static_cast<abi::Gpr>((has_sib() ? sib_ : modrm_) % 8);
    if (base != abi::kRsp && (base != abi::kRbp || mode == 0)) return std::nullopt;
    const unsigned index = has_sib() ? (sib_ >> 3 & 7) + (high_index_ ? 8 : 0) : unsigned{abi::kRsp};
    return registers.gpr[base] + displacement_ + (index != abi::kRsp ? registers.gpr[index] << (sib_ >> 6) : 0);
  }

 private:
  uint8_t take() { return read_guest<uint8_t>(next_++).value_or(0); }
  [[nodiscard]] bool has_sib() const { return modrm_ % 8 == 4; }
  [[nodiscard]] unsigned extension() const { return modrm_ >> 3 & 7; }

  uint64_t next_;
  unsigned opcode_ = 0;  // with its escape bytes, or the first byte of its VEX prefix
  uint8_t modrm_ = 0;
  uint8_t sib_ = 0;
  int64_t displacement_ = 0;
  bool high_base_ = false;
  bool high_index_ = false;
  bool has_short_address_ = false;
  bool has_segment_base_ = false;
};

bool is_stack_fault(const Encoding& encoding, const Registers& registers) {
  const std::optional<abi::Gpr> pointer = encoding.stack_register();
  const std::optional<uint64_t> operand = encoding.stack_operand(registers);
  return (pointer && !is_canonical(registers.gpr[*pointer])) || (operand && !is_canonical(*operand));
}

}  // namespace

GuestFault refined_by_instruction(GuestFault fault, const Registers& registers) {
  const Encoding encoding(registers.rip);
  if (fault.trap_number != kPageFaultTrap) return is_stack_fault(encoding, registers) ? kStackFault : fault;
  if (encoding.updates_memory()) fault.error_code |= kWriteAccess;
  return fault;
}

}  // namespace transom::runtime
