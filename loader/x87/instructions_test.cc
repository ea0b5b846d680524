// Runs every x87 opcode on seeded states. Vendors differ in corners that the manuals leave open, so results are
// compared with the real unit only on AMD's processors, and everywhere with a digest recorded in such a run.
//
// TRANSOM_X87_ROUNDS=N runs N times as many cases, against the processor alone.
#include <doctest/doctest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iomanip>
#include <random>
#include <sstream>
#include <vector>

#include "loader/abi/helpers.h"
#include "loader/x87/conversion.h"
#include "loader/x87/register_stack.h"

namespace transom::x87 {
namespace {

constexpr uint64_t kComparisonFlags = abi::kZeroFlag | abi::kParityFlag | abi::kCarryFlag;

struct [[gnu::packed]] SavedRegister {
  uint64_t significand;
  uint16_t head;

  friend bool operator==(const SavedRegister&, const SavedRegister&) = default;
};

// An fnsave image, a memory operand and the flags.
struct [[gnu::packed]] Snapshot {
  uint32_t control;
  uint32_t status;
  uint32_t tags;
  std::array<uint32_t, 4> pointers;
  std::array<SavedRegister, 8> stack;
  SavedRegister memory;
  uint64_t flags;

  friend bool operator==(const Snapshot&, const Snapshot&) = default;
};
constexpr size_t kImageSize = offsetof(Snapshot, memory);

std::string describe(const Snapshot& snapshot, Opcode opcode) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << "cw " << (snapshot.control & 0xffff) << " sw " << std::setw(4)
       << (snapshot.status & 0xffff) << " tags " << std::setw(4) << (snapshot.tags & 0xffff);
  const auto print = [&text](const char* name, const SavedRegister& value) {
    text << name << std::setw(4) << value.head << ':' << std::setw(16) << value.significand;
  };
  print(" st0 ", snapshot.stack[0]);
  print(" st1 ", snapshot.stack[1]);
  if (opcode.modrm() < 0xc0) {
    print(" memory ", snapshot.memory);
  } else {
    print(" sti ", snapshot.stack[opcode.index()]);
  }
  text << " flags " << snapshot.flags;
  return text.str();
}

class Generator {
 public:
  Snapshot snapshot() {
    Snapshot made = {};
    const uint32_t masks = below(4) == 0 ? below(64) : abi::kX87Exceptions;
    made.control = masks | (below(2) == 0 ? 0x300 : below(16) << 8);
    made.status = random_() & (0x7f00 | (below(4) == 0 ? masks | abi::kX87StackFault : 0));
    const unsigned top = made.status >> abi::kX87TopShift & 7;
    const int32_t centre = exponent();
    for (unsigned i = 0; i < 8; ++i) {
      made.stack[i] = i > 0 && below(8) == 0 ? neighbour(made.stack[0]) : value(centre);
      if (below(16) == 0 ? i != 7 : i == 7) made.tags |= 3U << 2 * ((top + i) & 7);
    }
    made.memory = operand(made.stack[0]);
    made.flags = random_() & kComparisonFlags;
    return made;
  }

 private:
  uint32_t below(uint32_t limit) { return random_() % limit; }
  int32_t around(int32_t centre, int32_t radius) {
    return centre - radius + static_cast<int32_t>(below(2 * radius + 1));
  }

  uint64_t bits() {
    switch (below(6)) {
      case 0: return 0;
      case 1: return UINT64_MAX << below(64);
      case 2: return random_() << below(64);
      case 3: {
        const uint64_t one_bit = uint64_t{1} << below(64);
        return one_bit + around(0, 1);
      }
      default: return random_();
    }
  }

  // Near the limits of every format and of the integers.
  int32_t exponent() {
    constexpr std::array kEdges = {0,  0,  0,   0,    -1,   -32,  -64,   14,   31,
                                   60, 63, 127, -126, -149, 1023, -1022, -1074};
    switch (below(8)) {
      case 0: return 0;
      case 1: return kExponentMask;
      case 2: return static_cast<int32_t>(below(kExponentMask));
      default: return kBias + kEdges[below(kEdges.size())];
    }
  }

  SavedRegister value(int32_t centre) {
    const int32_t base = below(3) == 0 ? exponent() : centre;
    const int32_t biased = std::clamp<int32_t>(around(base, below(4) == 0 ? 70 : 2), 0, kExponentMask);
    const bool integer_bit = (biased != 0) != (below(24) == 0);
    const uint64_t significand = (bits() & ~kIntegerBit) | (integer_bit ? kIntegerBit : 0);
    return {significand, static_cast<uint16_t>(below(2) * kSignBit | biased)};
  }

  SavedRegister neighbour(SavedRegister value) {
    return {value.significand + around(0, 1), static_cast<uint16_t>(value.head ^ below(2) * kSignBit)};
  }

  SavedRegister operand(SavedRegister top) {
    const Format format = below(2) == 0 ? kSingle : kDouble;
    Context context = {abi::kX87InitialControl};
    switch (below(5)) {
      case 0: return {to_float(context, {top.significand, top.head}, format), 0};
      case 1: {
        const uint64_t head = below(2) * format.infinite_exponent();
        const uint64_t sign = uint64_t{below(2)} << sign_position(format);
        return {sign | head << (format.precision - 1) | bits() >> (65 - format.precision), 0};
      }
      case 2: return {bits(), static_cast<uint16_t>(random_())};
      default: return value(exponent());
    }
  }

  std::mt19937_64 random_{87};
};

// How many bytes the opcode writes to memory.
size_t stored_size(Opcode opcode) {
  constexpr std::array<std::array<uint8_t, 8>, 4> kSizes = {{{0, 0, 4, 4, 0, 0, 0, 0},
                                                             {0, 4, 4, 4, 0, 0, 0, 10},
                                                             {0, 8, 8, 8, 0, 0, 0, 0},
                                                             {0, 2, 2, 2, 0, 0, 10, 8}}};
  return opcode.modrm() < 0xc0 && opcode.escape() % 2 == 1 ? kSizes[opcode.escape() / 2][opcode.reg()] : 0;
}

bool move_condition(Opcode opcode, uint64_t flags) {
  constexpr std::array kTested = {abi::kCarryFlag, abi::kZeroFlag, abi::kCarryFlag | abi::kZeroFlag,
                                  abi::kParityFlag};
  return ((flags & kTested[opcode.reg() % 4]) != 0) == (opcode.escape() == 2);
}

// Does what translated code does around the helpers.
Snapshot run_helpers(Opcode opcode, Snapshot snapshot) {
  abi::ThreadState state;
  std::memcpy(state.x87.image, &snapshot, kImageSize);
  helpers::x87_load_environment(state, abi::kX87WithRegisters);
  if (opcode.modrm() >= 0xc0) {
    state.operands[0].low = move_condition(opcode, snapshot.flags);
    helpers::x87_register_form(state, opcode.bits);
    if (opcode.escape() % 4 == 3 && opcode.reg() >= 5) snapshot.flags = state.operands[0].low;
  } else if (const size_t size = stored_size(opcode)) {
    helpers::x87_prepare_store(state, opcode.bits);
    if (state.operands[1].high == 0) std::memcpy(&snapshot.memory, &state.operands[0], size);
    std::memcpy(reinterpret_cast<uint8_t*>(&state.x87) + abi::kX87SummaryOffset, &state.operands[1].low, 8);
  } else {
    state.operands[0] = {snapshot.memory.significand, snapshot.memory.head};
    helpers::x87_memory_form(state, opcode.bits);
  }
  helpers::x87_save_environment(state, abi::kX87WithRegisters);
  std::memcpy(&snapshot, state.x87.image, kImageSize);
  snapshot.pointers = {};
  return snapshot;
}

bool host_is_reference() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// One instruction on the real processor.
class NativeInstruction {
 public:
  explicit NativeInstruction(Opcode opcode) {
    const auto escape = static_cast<uint8_t>(0xd8 + opcode.escape());
    const auto modrm = static_cast<uint8_t>(opcode.modrm());
    // frstor [rdi]; push rdx; popf; the instruction, on [rsi]; pushf; pop rax; fnsave [rdi]; ret
    const std::array<uint8_t, kSize> bytes = {0xdd, 0x27, 0x52, 0x9d, escape, modrm,
                                              0x9c, 0x58, 0xdd, 0x37, 0xc3};
    REQUIRE(code_ != MAP_FAILED);
    std::memcpy(code_, bytes.data(), kSize);
  }
  NativeInstruction(const NativeInstruction&) = delete;
  NativeInstruction& operator=(const NativeInstruction&) = delete;
  ~NativeInstruction() { munmap(code_, kSize); }

  [[nodiscard]] Snapshot run(Snapshot snapshot) const {
    const auto function = reinterpret_cast<uint64_t (*)(void*, void*, uint64_t)>(code_);
    snapshot.flags = function(&snapshot, &snapshot.memory, snapshot.flags) & kComparisonFlags;
    snapshot.pointers = {};
    return snapshot;
  }

 private:
  static constexpr size_t kSize = 11;
  void* code_ = mmap(nullptr, kSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

// A finite value's place among all those of its sign.
Uint128 rank(SavedRegister value) { return (Uint128{value.head} << 63) + (value.significand & ~kIntegerBit); }

// Forgives results that are neighbours, and with them the direction of rounding and the side of a limit.
bool is_close(Snapshot ours, const Snapshot& real) {
  if ((ours.status & abi::kX87Inexact) == 0) return false;
  const unsigned tolerance = (ours.control >> 10 & 3) == 0 ? 1 : 2;
  uint32_t forgiven = abi::kX87C1;
  for (unsigned i = 0; i < 2; ++i) {
    const Uint128 difference = rank(ours.stack[i]) - rank(real.stack[i]);
    if (difference == 0 || difference + tolerance > 2 * tolerance) continue;
    forgiven |= abi::kX87Underflow | abi::kX87Overflow;
    ours.stack[i] = real.stack[i];
    ours.tags = real.tags;
  }
  ours.status = (ours.status & ~forgiven) | (real.status & forgiven);
  return ours == real;
}

enum class Match : uint8_t { kExactly, kClosely };

void check_opcodes(const std::vector<uint32_t>& opcodes, int cases, Match match, uint64_t recorded_digest) {
  const char* const rounds = std::getenv("TRANSOM_X87_ROUNDS");
  if (rounds != nullptr) cases *= std::stoi(rounds);
  Generator generator;
  uint64_t digest = 0;
  for (const uint32_t bits : opcodes) {
    const Opcode opcode = {bits};
    const NativeInstruction native(opcode);
    for (int i = 0, failures = 0; i < cases && failures < 3; ++i) {
      const Snapshot before = generator.snapshot();
      const Snapshot ours = run_helpers(opcode, before);
      for (const uint8_t byte : std::bit_cast<std::array<uint8_t, sizeof ours>>(ours)) {
        digest = (digest ^ byte) * 0x100'0000'01b3;
      }
      if (!host_is_reference()) continue;
      const Snapshot real = native.run(before);
      if (ours == real || (match == Match::kClosely && is_close(ours, real))) continue;
      ++failures;
      FAIL_CHECK((std::ostringstream() << std::hex << 0xd800 + bits).str(), "\n  from ",
                 describe(before, opcode), "\n  real ", describe(real, opcode), "\n  ours ",
                 describe(ours, opcode));
    }
  }
  if (rounds == nullptr) CHECK(digest == recorded_digest);
}

// Each escape's operations, given as a mask of the ModRM byte's middle field, on these values of its other
// bits.
std::vector<uint32_t> opcodes(const std::array<uint8_t, 8>& operations, const std::vector<uint32_t>& operands) {
  std::vector<uint32_t> all;
  for (uint32_t position = 0; position < 64; ++position) {
    if ((operations[position / 8] >> position % 8 & 1) == 0) continue;
    for (const uint32_t operand : operands) all.push_back(position / 8 << 8 | position % 8 << 3 | operand);
  }
  return all;
}

TEST_CASE("loads, stores and arithmetic on memory match the processor") {
  check_opcodes(opcodes({0xff, 0x0d, 0xff, 0xaf, 0xff, 0x0f, 0xff, 0xff}, {0x06}), 4000, Match::kExactly,
                0x14e3009e7ad9629a);
}

TEST_CASE("instructions on st(i) match the processor") {
  check_opcodes(opcodes({0xff, 0x0b, 0x0f, 0x6f, 0xff, 0x3f, 0xf7, 0x6f}, {0xc0, 0xc1, 0xc4, 0xc7}), 1000,
                Match::kExactly, 0x2117d8f412c26b1d);
}

TEST_CASE("constants and exact instructions on the top of the stack match the processor") {
  check_opcodes({0x1d0, 0x1e0, 0x1e1, 0x1e4, 0x1e5, 0x1e8, 0x1e9, 0x1ea, 0x1eb, 0x1ec, 0x1ed,
                 0x1ee, 0x1f4, 0x1f5, 0x1f6, 0x1f7, 0x1f8, 0x1fa, 0x1fc, 0x1fd, 0x2e9, 0x6d9},
                10'000, Match::kExactly, 0x4806a4f4c13127a3);
}

TEST_CASE("transcendental instructions are within a unit in the last place of the processor") {
  check_opcodes({0x1f0, 0x1f1, 0x1f2, 0x1f3, 0x1f9, 0x1fb, 0x1fe, 0x1ff}, 10'000, Match::kClosely,
                0x61aebff5e185fa37);
}

}  // namespace
}  // namespace transom::x87
