#include "daemon/templates/template_maker.h"

#include <doctest/doctest.h>

#include <random>

namespace transom::templates {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr uint64_t kHere = 0x7000'1234'5670;
constexpr uint64_t kThere = 0x5aa5'8765'4323;

class Code {
 public:
  explicit Code(uint64_t entry) : entry_(entry) {}

  Code& add(const Bytes& more) {
    bytes_.insert(bytes_.end(), more.begin(), more.end());
    return *this;
  }
  Code& number(uint64_t value, unsigned size) {
    for (unsigned i = 0; i < size; ++i) bytes_.push_back(value >> (8 * i));
    return *this;
  }
  Code& relative(const Bytes& start, int64_t from_entry, const Bytes& tail = {}) {
    add(start);
    return number(from_entry - (bytes_.size() + 4 + tail.size()), 4).add(tail);
  }
  Code& call(int64_t from_entry) { return relative({0xe8}, from_entry); }
  Code& move(uint64_t value) { return add({0x48, 0xb8}).number(value, 8); }
  Code& ret() { return add({0xc3}); }

  [[nodiscard]] abi::CodeWindow window() const { return {entry_, bytes_, entry_}; }

 private:
  uint64_t entry_;
  Bytes bytes_;
};

class Made {
 public:
  explicit Made(const Code& code, const std::optional<abi::TemplateView>& nearest = std::nullopt,
                abi::Mode mode = abi::Mode::k64)
      : made(make_template(code.window(), {abi::FeatureLevel{}, abi::Ordering::kSolo, mode},
                           abi::Scope::kFunctions, nearest)) {
    abi::RecordHeader header = {};
    const uint64_t trailer = abi::RecordParts(header, made.unit.bytes.size()).trailer;
    header.size = trailer + made.trailer.size();
    record_.resize(header.size);
    std::memcpy(record_.data(), &header, sizeof header);
    std::ranges::copy(made.unit.bytes, &record_[sizeof header]);
    std::ranges::copy(made.trailer, &record_[trailer]);
  }

  [[nodiscard]] abi::TemplateView view() const {
    return abi::TemplateView(*reinterpret_cast<const abi::RecordHeader*>(record_.data()));
  }
  [[nodiscard]] bool suits(const Code& code) const { return !view().first_difference(code.window()); }
  [[nodiscard]] Bytes unit_for(const Code& code) const {
    Bytes unit = made.unit.bytes;
    view().relocate(unit, code.window());
    return unit;
  }

  Template made;

 private:
  Bytes record_;
};

// The same instructions for the same seed, with other addresses in them at each place.
Code random_function(uint32_t seed, uint64_t entry) {
  std::mt19937 shape(seed);
  std::mt19937_64 addresses(entry + seed);
  const auto far = [&] { return static_cast<int64_t>(addresses() % (1U << 30)) + (1 << 20); };
  Code code(entry);
  code.add({0x55});
  for (int count = 0; count < 12; ++count) {
    switch (shape() % 9) {
      case 0: code.call(far()); break;
      case 1:
        code.move(addresses() >> 17 | uint64_t{1} << 40).add({0x48, 0x01, 0x18});
        break;                                                          // add [rax], rbx
      case 2: code.relative({0x0f, 0x84}, -far()); break;               // jz
      case 3: code.relative({0x0f, 0x85}, 0); break;                    // jnz entry
      case 4: code.relative({0x81, 0x3d}, far(), {1, 2, 3, 4}); break;  // cmp [rip], imm32
      case 5: code.relative({0x0f, 0x28, 0x05}, far()); break;          // movaps xmm0, [rip]
      case 6: code.relative({0xf2, 0x0f, 0x58, 0x05}, far()); break;    // addsd xmm0, [rip]
      case 7: code.relative({0xff, 0x15}, -far()); break;               // call [rip]
      default: code.relative({0x48, 0x8d, 0x0d}, far());                // lea rcx, [rip]
    }
  }
  return code.ret();
}

TEST_CASE("a template that is relocated is the very translation of the other code") {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    INFO(seed);
    const Made made(random_function(seed, kHere));
    const Code other = random_function(seed, kThere);
    REQUIRE(made.suits(other));
    REQUIRE(made.unit_for(other) == Made(other).unit_for(other));
  }
}

TEST_CASE("a template suits code that differs in its addresses, and no other") {
  const auto function = [](uint64_t entry, uint64_t number) {
    return Code(entry).move(number).call(1 << 20).ret();
  };
  CHECK(Made(function(kHere, 0)).suits(function(kThere, ~uint64_t{0})));
  CHECK_FALSE(Made(function(kHere, 5)).suits(Code(kThere).move(5).call(1 << 20)));

  const auto calls = [](int64_t first, int64_t second) {
    return Code(kHere).add({0x55}).call(first).call(second).ret();
  };
  CHECK(Made(calls(4000, 4000)).suits(calls(4000, 5000)));
  // Two operands with one address share a literal, and a jump to the function's own code is a branch.
  const auto loads = [](int64_t first, int64_t second) {
    return Code(kHere).relative({0x8b, 0x05}, first).relative({0x03, 0x05}, second).ret();
  };
  CHECK(Made(loads(4000, 4000)).suits(loads(5000, 5000)));
  CHECK_FALSE(Made(loads(4000, 4000)).suits(loads(4000, 5000)));
  const auto jumps = [](int64_t to) { return Code(kHere).relative({0xe9}, to).add({0x90}).ret(); };
  CHECK_FALSE(Made(jumps(5)).suits(jumps(6)));
  CHECK_FALSE(Made(jumps(5)).suits(jumps(4000)));
}

TEST_CASE("a constant is left open once it has been seen to change") {
  // mov dword [rdi + place], value; add eax, sum; ret
  const auto function = [](uint32_t place, uint32_t value, uint32_t sum) {
    return Code(kHere).add({0xc7, 0x87}).number(place, 4).number(value, 4).add({0x05}).number(sum, 4).ret();
  };
  const Made first(function(1, 2, 3));
  CHECK_FALSE(first.suits(function(1, 9, 3)));
  const Made second(function(1, 9, 3), first.view());
  CHECK(second.made.replaces_nearest);
  CHECK(second.suits(function(1, ~0U, 3)));
  CHECK_FALSE(second.suits(function(9, 2, 3)));
  const Made third(function(9, 2, 3), second.view());
  CHECK(third.suits(function(7, 8, 3)));
  CHECK_FALSE(third.suits(function(7, 8, 4)));

  const Code other = function(1, 9, 3).ret();
  const Made unlike(other, Made(Code(kHere).add({0xc7, 0x86}).number(1, 8).ret()).view());
  CHECK_FALSE(unlike.made.replaces_nearest);
  CHECK_FALSE(unlike.suits(function(1, 8, 3)));
}

TEST_CASE("bytes that another instruction overlaps are no hole") {
  // jz into the immediate; mov rax, number; ret
  const auto function = [](uint64_t number) { return Code(kHere).add({0x74, 2}).move(number).ret(); };
  CHECK_FALSE(Made(function(0xc390)).suits(function(0xc3f8)));
}

TEST_CASE("any bytes give a template that suits them") {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    INFO(round);
    Bytes bytes(48);
    for (uint8_t& byte : bytes) byte = random() % 4 == 0 ? 0 : random();
    const Code code = Code(round % 3 == 0 ? kHere : 0x10000).add(bytes);
    const abi::Mode mode = round % 3 == 2 ? abi::Mode::k32 : abi::Mode::k64;
    const Made made(code, std::nullopt, mode);
    REQUIRE(made.suits(code));
    bytes[random() % 8] = random();
    const Code changed = Code(0x7654321).add(bytes);
    REQUIRE(Made(changed, made.view(), mode).suits(changed));
  }
}

TEST_CASE("an instruction that the window cuts short is not kept") {
  CHECK_FALSE(Made(Code(kHere).add({0x48, 0xb8, 1})).made.is_reusable);
}

}  // namespace
}  // namespace transom::templates
