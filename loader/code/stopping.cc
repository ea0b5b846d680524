#include "loader/code/stopping.h"

#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/code/code_memory.h"
#include "loader/code/host_code.h"
#include "loader/code/traps.h"

namespace transom::code {
namespace {

void for_each_point_in(abi::UnitView unit, Range code, FunctionRef<void(uint32_t& word)> visit) {
  const uint64_t base = to_address(&unit.header());
  uint32_t last = 0;
  unit.for_each_state_point(code.begin - base, [&](uint32_t offset, abi::StatePoint) {
    if (base + offset >= code.end) return false;
    if (std::exchange(last, offset) != offset) visit(instruction_at(base + offset));
    return true;
  });
}

}  // namespace

// Arm lets an instruction change under another core only if the old and the new are both among a few, such as
// `b`, `nop` and `brk`. So these pages cannot run meanwhile: a thread that is in them faults, and waits for
// the lock.
void rewrite_running_code(const Readers& readers, Range instructions, FunctionRef<void()> change) {
  const Range pages = instructions.widened(host.page_size);
  const CodeEdit edit(pages);
  // An edit that replaces the pages keeps the others out by itself.
  const bool alone = !readers.are_several() || write_execute_denied;
  // The kernel refuses if it has too many mappings to split one.
  if (!alone && failed(sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE)))
    thread_hooks.pause(readers);
  change();
  publish_instructions(instructions);
  if (!alone) sys(SYS_mprotect, pages.begin, pages.size(), memory::kAllAccess);
}

void CoveredInstructions::cover(abi::UnitView unit, Range code) {
  for_each_point_in(unit, code, [&](uint32_t& word) {
    words_.push_back(std::exchange(word, encode_brk(TRANSOM_TRAP_STALE)));
  });
}

void CoveredInstructions::uncover(abi::UnitView unit, Range code) {
  size_t next = 0;
  for_each_point_in(unit, code, [&](uint32_t& word) { word = words_[next++]; });
  reset();
}

}  // namespace transom::code
