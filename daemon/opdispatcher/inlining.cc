#include "daemon/opdispatcher/inlining.h"

namespace transom::opdispatcher {

using frontend::Flow;

void drop_return_address(Dispatcher& d) {
  const int64_t arguments = d.operand(0).value & 0xffff;
  arguments == 0 ? d.set_stack_pointer(d.gpr(abi::kRsp), d.word_size())
                 : d.drop_from_stack(d.word_size() + arguments);
}

// The return address is still stored, for a fault's handler to find.
void inline_call(Dispatcher& d, ir::Function& out, const frontend::Instruction& call, const Leaf& leaf,
                 ir::BlockId site) {
  d.begin(call);
  d.push(d.word_size(), d.guest_address(call.next()), ir::Access::kFrame);
  const size_t first_instruction = out.instructions.size();
  const ir::BlockId first = out.blocks.size();
  out.blocks.resize(first + leaf.order.size());
  for (const uint32_t id : leaf.order) {
    const frontend::GuestBlock& block = leaf.function.blocks[id];
    const auto instructions = leaf.function.instructions_of(block);
    if (id != 0) {
      d.begin(instructions.front());
      d.begin_block(first + id);
    }
    for (size_t i = 0; i < instructions.size() && instructions[i].flow == Flow::kNext; ++i)
      d.dispatch(instructions[i], instructions.subspan(i + 1));
    if (instructions.back().flow != Flow::kNext) d.begin(instructions.back());
    switch (instructions.back().flow) {
      case Flow::kNext: d.jump(first + block.next); break;
      case Flow::kJump: d.jump(first + block.taken); break;
      case Flow::kBranch: d.branch(branch_condition(d), first + block.taken, first + block.next); break;
      default: drop_return_address(d); d.jump(site);
    }
  }
  for (ir::Instruction& each : std::span(out.instructions).subspan(first_instruction)) each.is_inlined = true;
}

}  // namespace transom::opdispatcher
