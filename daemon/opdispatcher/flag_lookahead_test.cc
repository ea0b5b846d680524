#include "daemon/opdispatcher/flag_lookahead.h"

#include <doctest/doctest.h>

#include <vector>

namespace transom::opdispatcher {
namespace {

// A `ret` follows the code, and may read any flag.
ir::FlagMask live_before(std::vector<uint8_t> bytes) {
  bytes.push_back(0xc3);
  const frontend::GuestCode code = {
      .executable = {{0, bytes}}, .data = {}, .functions = {}, .code_pointers = {}};
  frontend::CodeReader reader(code);
  return FlagLookahead(reader).live_at(0);
}

TEST_CASE("a flag is dead only if every path sets it before reading it") {
  CHECK(live_before({0x53, 0x31, 0xc0}) == 0);                // push rbx; xor eax, eax
  CHECK(live_before({0xf3, 0x0f, 0xb8, 0xc0}) == 0);          // popcnt eax, eax
  CHECK(live_before({0x48, 0xf7, 0xf1}) == 0);                // div rcx, which has two paths
  CHECK(live_before({0xff, 0xc0}) == ir::kCarry);             // inc eax
  CHECK(live_before({0x11, 0xc8}) == ir::kCarry);             // adc eax, ecx
  CHECK(live_before({0x74, 0x00, 0x31, 0xc0}) == ir::kZero);  // jz next; xor eax, eax
  CHECK(live_before({0xd3, 0xe0}) == ir::kAllFlags);          // shl eax, cl
  CHECK(live_before({0xc1, 0xe0, 0x20}) == ir::kAllFlags);    // shl eax, 32
  CHECK(live_before({0xf3, 0xa6}) == ir::kAllFlags);          // repe cmpsb
}

TEST_CASE("an answer that is remembered still depends on the code") {
  const std::vector<uint8_t> bytes = {0x53, 0x31, 0xc0, 0xc3};
  const frontend::GuestCode code = {
      .executable = {{0, bytes}}, .data = {}, .functions = {}, .code_pointers = {}};
  frontend::CodeReader reader(code);
  FlagLookahead flags(reader);
  flags.live_at(0);
  reader.forget_dependencies();
  flags.live_at(0);
  REQUIRE(reader.dependencies().size() == 1);
  CHECK(reader.dependencies()[0].end == 3);
}

}  // namespace
}  // namespace transom::opdispatcher
