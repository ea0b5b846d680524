#include "daemon/translator/survey.h"

#include <Zydis/Decoder.h>

#include "daemon/frontend/code_reader.h"
#include "daemon/opdispatcher/dispatcher.h"

namespace transom::translator {

Identity identify(std::span<const uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &decoded)))
    return {};
  return {ZydisMnemonicGetString(decoded.mnemonic), decoded.length};
}

UnsupportedInstructions unsupported_instructions(const frontend::GuestCode& code) {
  std::vector<frontend::AddressRange> ranges = code.functions;
  for (const frontend::Segment& segment : code.executable) {
    if (code.functions.empty()) ranges.push_back({segment.address, segment.address + segment.bytes.size()});
  }
  UnsupportedInstructions found;
  frontend::Instruction instruction;
  for (const frontend::AddressRange& range : ranges) {
    for (uint64_t address = range.begin; address < range.end; address += instruction.length) {
      const auto bytes = frontend::bytes_at(code.executable, address);
      if (bytes.empty()) break;
      frontend::decode(bytes, address, instruction);
      found.uses_cpuid |= instruction.mnemonic == ZYDIS_MNEMONIC_CPUID;
      const bool transfers =
          instruction.flow != frontend::Flow::kNext && instruction.flow != frontend::Flow::kStop;
      if (transfers || instruction.is_string || opdispatcher::handlers()[instruction.mnemonic] != nullptr)
        continue;
      const Identity foreign = identify(bytes);
      if (foreign.mnemonic.empty()) continue;
      ++found.counts[std::string(foreign.mnemonic)];
      instruction.length = foreign.length;
    }
  }
  return found;
}

}  // namespace transom::translator
