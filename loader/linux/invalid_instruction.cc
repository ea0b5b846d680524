#include "loader/linux/invalid_instruction.h"

#include <fcntl.h>

#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/cache/client.h"
#include "loader/linux/published.h"

namespace transom::os {
namespace {

constexpr size_t kLongestInstruction = 15;
constexpr size_t kBytesShown = 8;

bool is_deliberate(uint64_t address) {
  constexpr uint8_t kAddressSizePrefix = 0x67;  // Clang's sanitizer traps have it
  if (read_guest<uint8_t>(address) == kAddressSizePrefix) ++address;
  const uint16_t opcode = read_guest<uint16_t>(address).value_or(0);
  return opcode == 0x0b0f || opcode == 0xb90f || opcode == 0xff0f;  // ud2, ud1, ud0
}

}  // namespace

void report_invalid_instruction(uint64_t address) {
  if (is_deliberate(address)) return;
  uint8_t bytes[kLongestInstruction];
  size_t size = 0;
  while (size < sizeof bytes && copy_from_guest(bytes + size, address + size, 1)) ++size;
  const auto mnemonic = cache::name_instruction({bytes, size});
  Message message("unsupported instruction", mnemonic.empty() ? "" : " ", mnemonic);
  Path module;
  if (const auto mapping = find_mapped_file(AT_FDCWD, "/proc/self/", address, module)) {
    message.append(" in ", module, " at file offset 0x", Hex{mapping->offset});
  } else {
    message.append(" at address 0x", Hex{address});
  }
  message.append(':');
  for (const uint8_t byte : std::span(bytes, std::min(size, kBytesShown))) message.append(' ', Hex{byte, 2});
  write_message(message.append(" (the guest processor is x86-64-v3)").view());
}

}  // namespace transom::os
