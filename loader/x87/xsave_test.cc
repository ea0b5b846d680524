#include "loader/x87/xsave.h"

#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cstring>

namespace transom::x87 {
namespace {

struct Guest {
  abi::ThreadState state;
  std::array<abi::Vector, abi::kGuestRegisters> xmm = {};
  uint32_t mxcsr = 0;

  [[nodiscard]] abi::XsaveArea saved() const {
    abi::XsaveArea area;
    save(state, xmm, mxcsr, area);
    return area;
  }
  bool load(const abi::XsaveArea& area, uint64_t wanted = abi::kAllComponents) {
    return restore(area, wanted, state, xmm, mxcsr);
  }
};

Guest busy_guest() {
  Guest guest;
  for (uint64_t i = 0; i < abi::kGuestRegisters; ++i) {
    guest.xmm[i] = {100 + i, 200 + i};
    guest.state.ymm_high[i] = {300 + i, 400 + i};
    guest.state.x87.registers[i % 8] = {500 + i % 8, 0x3fff};
  }
  guest.state.x87.status = 5 << abi::kX87TopShift;
  guest.state.x87.in_use = 0xe0;
  guest.mxcsr = 0x3f81;
  return guest;
}

TEST_CASE("a saved area has each register where the architecture puts it") {
  const auto words = std::bit_cast<std::array<uint64_t, 104>>(busy_guest().saved());
  CHECK(words[0] == 0xe0'2800'037f);
  CHECK(words[24 / 8] == 0xffff'0000'3f81);
  CHECK(words[32 / 8] == 505);  // st0 is the register at TOP
  CHECK(words[160 / 8] == 100);
  CHECK(words[512 / 8] == 7);
  CHECK(words[576 / 8] == 300);
}

TEST_CASE("restoring a saved area gives the state back") {
  const abi::XsaveArea area = busy_guest().saved();
  Guest guest;
  REQUIRE(guest.load(area));
  const abi::XsaveArea again = guest.saved();
  CHECK(std::memcmp(&area, &again, sizeof area) == 0);
}

TEST_CASE("components that are absent or unwanted are reset") {
  abi::XsaveArea area = busy_guest().saved();
  area.components &= ~abi::kX87Component;
  Guest guest = busy_guest();
  REQUIRE(guest.load(area, abi::kX87Component | abi::kSseComponent));
  CHECK(guest.state.x87.in_use == 0);
  CHECK(guest.xmm[3].low == 103);
  CHECK(guest.state.ymm_high[3].low == 0);
}

TEST_CASE("an area with reserved bits set is refused, and changes nothing") {
  abi::XsaveArea area = Guest().saved();
  SUBCASE("in MXCSR") { area.legacy.x87.mxcsr = 0x1'0000; }
  SUBCASE("among the components") { area.components |= 8; }
  SUBCASE("that ask for the compacted form") { area.compacted_components = uint64_t{1} << 63; }
  Guest guest = busy_guest();
  CHECK_FALSE(guest.load(area));
  CHECK(guest.xmm[3].low == 103);
}

}  // namespace
}  // namespace transom::x87
