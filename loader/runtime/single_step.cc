#include "loader/runtime/single_step.h"

#include <string_view>

#include "loader/base/guest_copy.h"
#include "loader/runtime/os.h"
#include "loader/runtime/pause.h"

namespace transom::runtime {
namespace {

constexpr uint16_t kSyscall = 0x050f;
constexpr uint16_t kInterrupt80 = 0x80cd;
constexpr uint8_t kRepeatWhileUnequal = 0xf2;
constexpr uint8_t kRepeat = 0xf3;

struct Repetition {
  uint8_t prefix = 0;
  bool compares = false;
};

// Of a string instruction that counts in the whole of rcx.
Repetition repetition_at(uint64_t address, bool is_32_bit) {
  constexpr std::string_view kOtherPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66";
  constexpr std::string_view kComparing = "\xa6\xa7\xae\xaf";
  constexpr std::string_view kMoving = "\xa4\xa5\xaa\xab\xac\xad";
  constexpr uint64_t kLongestInstruction = 15;
  uint8_t prefix = 0;
  for (uint64_t i = 0; i < kLongestInstruction; ++i) {
    const uint8_t byte = read_guest<uint8_t>(address + i).value_or(0);
    const auto is_in = [&](std::string_view set) {
      return set.find(static_cast<char>(byte)) != std::string_view::npos;
    };
    if (is_in(kComparing) || is_in(kMoving)) return {prefix, is_in(kComparing)};
    if (byte == kRepeat || byte == kRepeatWhileUnequal) {
      prefix = byte;
    } else if (!is_in(kOtherPrefixes) && (is_32_bit || (byte & 0xf0) != 0x40)) {
      break;
    }
  }
  return {};
}

}  // namespace

void raise_step_trap(Thread& thread, int code) {
  os::raise_fault(thread, {SIGTRAP, code, thread.registers.rip, 1, 0});
}

// The processor raises no trap here: the kernel reports the end of the call to a tracer itself.
bool SingleStep::make_system_call(Thread& thread) {
  Registers& registers = thread.registers;
  const std::optional<uint16_t> opcode = read_guest<uint16_t>(registers.rip);
  if (opcode == kInterrupt80) {
    registers.rip += sizeof kInterrupt80;
    os::system_call_i386(thread);
    return true;
  }
  if (opcode != kSyscall || thread.state.segments.is_32_bit()) return false;
  registers.gpr[abi::kRcx] = registers.rip += sizeof kSyscall;
  registers.gpr[abi::kR11] = thread.rflags();
  os::system_call(thread);
  return true;
}

void SingleStep::begin(Thread& thread, uint64_t host_address) {
  rip_ = thread.registers.rip;
  unit_ = ParkingLock()->locate(host_address).unit;
  has_ended_ = false;
  traps_ = !std::exchange(spares_next_, false) || thread.is_stepped;
  uint64_t& count = thread.registers.gpr[abi::kRcx];
  const Repetition repetition = repetition_at(rip_, thread.state.segments.is_32_bit());
  if (repetition.prefix != 0 && count > 1) {
    withheld_count_ = std::exchange(count, 1) - 1;
    repeats_while_equal_ = repetition.compares ? std::optional(repetition.prefix == kRepeat) : std::nullopt;
  }
  thread.signal_pending = 1;
}

void SingleStep::give_back_count(Thread& thread) {
  thread.registers.gpr[abi::kRcx] += std::exchange(withheld_count_, 0);
  unit_ = nullptr;
}

void SingleStep::note_return(Thread& thread, bool failed) {
  // Code that has gone stale sends the thread back before the instruction has run.
  if (failed || (!has_ended_ && thread.registers.rip == rip_)) give_back_count(thread);
}

void SingleStep::finish(Thread& thread) {
  const bool is_equal = (thread.rflags() & abi::kZeroFlag) != 0;
  if (withheld_count_ != 0 && repeats_while_equal_.value_or(is_equal) == is_equal) thread.registers.rip = rip_;
  give_back_count(thread);
  if (traps_) raise_step_trap(thread, TRAP_TRACE);
}

}  // namespace transom::runtime
