#include "aarch64/decoder-aarch64.h"
#include "aarch64/disasm-aarch64.h"
#include "backends/aarch64/backend.h"

namespace transom::aarch64 {
namespace {

namespace vx = vixl::aarch64;

class Disassembler : public vx::Disassembler {
 public:
  Disassembler() { decoder_.AppendVisitor(this); }

  std::string text(uint32_t word, uint32_t offset) {
    offset_ = offset;
    decoder_.Decode(reinterpret_cast<const vx::Instruction*>(&word));
    return GetOutput();
  }

 protected:
  // A branch shows its target's offset. Calls and pages are not linked yet, and show where they will be filled
  // in.
  void AppendPCRelativeOffsetToOutput(const vx::Instruction* instruction, int64_t distance) override {
    if (instruction->IsPCRelAddressing()) {
      AppendToOutput("page %#lx", distance);
    } else if (distance == 0) {
      AppendToOutput("<function>");
    } else {
      AppendToOutput("%#lx", offset_ + distance);
    }
  }
  void AppendCodeRelativeAddressToOutput(const vx::Instruction*, const void*) override {}

 private:
  vx::Decoder decoder_;
  uint32_t offset_ = 0;
};

}  // namespace

std::string disassemble(uint32_t word, uint32_t offset) {
  thread_local Disassembler disassembler;
  std::string text = disassembler.text(word, offset);
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

}  // namespace transom::aarch64
