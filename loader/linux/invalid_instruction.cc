#include "loader/linux/invalid_instruction.h"

#include <fcntl.h>

#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/linux/published.h"

namespace transom::os {
namespace {

constexpr unsigned kBytesShown = 8;

bool is_deliberate(uint64_t address) {
  constexpr uint8_t kAddressSizePrefix = 0x67;  // Clang's sanitizer traps have it
  if (read_guest<uint8_t>(address) == kAddressSizePrefix) ++address;
  const uint16_t opcode = read_guest<uint16_t>(address).value_or(0);
  return opcode == 0x0b0f || opcode == 0xb90f || opcode == 0xff0f;  // ud2, ud1, ud0
}

}  // namespace

void report_invalid_instruction(uint64_t address) {
  if (is_deliberate(address)) return;
  Message message("unsupported instruction");
  Path module;
  if (const auto offset = find_mapped_file(AT_FDCWD, "/proc/self/", address, module)) {
    message.append(" in ", module, " at file offset 0x", Hex{*offset});
  } else {
    message.append(" at address 0x", Hex{address});
  }
  message.append(':');
  for (unsigned i = 0; i < kBytesShown; ++i) {
    if (const auto byte = read_guest<uint8_t>(address + i)) message.append(' ', Hex{*byte, 2});
  }
  write_message(message.append(" (the guest processor is x86-64-v3)").view());
}

}  // namespace transom::os
