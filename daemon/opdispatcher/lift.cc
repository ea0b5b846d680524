#include "daemon/opdispatcher/lift.h"

#include "daemon/frontend/frame.h"
#include "daemon/opdispatcher/dispatcher.h"
#include "daemon/opdispatcher/x87/run.h"

namespace transom::opdispatcher {
namespace {

using frontend::Flow;
using frontend::GuestBlock;
using frontend::Instruction;
using frontend::kElsewhere;
using ir::BlockId;

// Guest block N becomes IR block N.
class Lifter {
 public:
  Lifter(const frontend::GuestFunction& guest, FlagLookahead& flags, abi::Variant variant, ir::Function& out)
      : guest_(guest), flags_(flags), out_(out), d_(out, variant) {
    if (variant.ordering != abi::Ordering::kSolo) frame_ = find_private_frame(guest);
  }

  void run() {
    out_.reset(guest_.instructions.front().address);
    out_.blocks.assign(guest_.blocks.size(), {});
    // The entry is a block of its own, since the guest's first may be the head of a loop.
    const BlockId entry = d_.new_block();
    out_.blocks[entry].entry = ir::Entry::kOuter;
    d_.begin_block(entry);
    d_.jump(0);
    for (BlockId id = 0; id < guest_.blocks.size(); ++id) lift_block(id);
    for (const auto& [block, target] : exits_) fill_exit(block, target);
    out_.update_predecessors();
  }

 private:
  struct Exit {
    BlockId block;
    uint64_t target;
  };

  void lift_block(BlockId id) {
    const GuestBlock& block = guest_.blocks[id];
    const auto instructions = guest_.instructions_of(block);
    if (block.is_inner_entry) out_.blocks[id].entry = ir::Entry::kInner;
    d_.begin(instructions.front());
    d_.begin_block(id);
    for (size_t i = 0; i < instructions.size(); ++i) {
      const Instruction& instruction = instructions[i];
      if (instruction.flow != Flow::kNext && instruction.flow != Flow::kStop)
        return transfer(block, instruction);
      i += lift_some(instructions.subspan(i), block.first + i) - 1;
      if (!d_.in_block()) return;
    }
    d_.jump(block_or_exit(block.next, instructions.back().next()));
  }

  void mark_frame_accesses(size_t first) {
    for (ir::Instruction& access : std::span(out_.instructions).subspan(first)) {
      if (has(access.op, ir::kPlainAccess) && ir::Access(access.aux) == ir::Access::kShared)
        access.aux = static_cast<uint8_t>(ir::Access::kFrame);
    }
  }

  // Says how many instructions it took. The first is number `index` of the function.
  size_t lift_some(std::span<const Instruction> instructions, size_t index) {
    const Instruction& instruction = instructions.front();
    if (x87::is_escape(instruction)) {
      const size_t taken = x87::lift_run(d_, instructions, flags_);
      if (taken != 0) return taken;
    }
    const size_t first = out_.instructions.size();
    d_.dispatch(instruction, instructions.subspan(1));
    if (!frame_.accesses.empty() && frame_.accesses[index]) mark_frame_accesses(first);
    return 1;
  }

  BlockId block_or_exit(uint32_t block, uint64_t address) {
    if (block != kElsewhere) return block;
    exits_.push_back({d_.new_block(), address});
    return exits_.back().block;
  }

  void fill_exit(BlockId block, uint64_t target) {
    d_.begin_guest_instruction(target);
    d_.begin_block(block);
    leave(Op::kExit, target);
  }

  void leave(Op op, uint64_t target, BlockId resume = ir::kNoBlock) {
    const Value address = d_.guest_address(target);
    const bool is_near = d_[address].op != Op::kAdd;
    d_.end_block(op, address, flags_.live_at(target), is_near ? 1 : 0, resume);
  }

  // Where a call comes back to. If that lies outside the function, the exit follows the call at once.
  BlockId return_site(const GuestBlock& block) {
    const BlockId site = block.next == kElsewhere ? d_.new_block() : block.next;
    const bool is_closed =
        block.next == kElsewhere || (!frame_.closed_return_sites.empty() && frame_.closed_return_sites[site]);
    out_.blocks[site].entry = is_closed ? ir::Entry::kReturn : ir::Entry::kInner;
    return site;
  }

  void transfer(const GuestBlock& block, const Instruction& instruction) {
    d_.begin(instruction);
    switch (instruction.flow) {
      case Flow::kBranch: {
        const BlockId taken = block_or_exit(block.taken, instruction.target());
        const BlockId next = block_or_exit(block.next, instruction.next());
        return d_.branch(branch_condition(d_), taken, next);
      }
      case Flow::kJump:
        if (!instruction.has_direct_target()) {
          return d_.end_block(is_tail_call(block) ? Op::kExit : Op::kDispatch, d_.read(0), ir::kAllFlags);
        }
        return block.taken == kElsewhere ? leave(Op::kExit, instruction.target()) : d_.jump(block.taken);
      case Flow::kReturn: {
        const Value top = d_.gpr(abi::kRsp);
        const Value target = d_.load(8, top, ir::Access::kStack);
        d_.set_gpr(abi::kRsp, 8, d_.offset(top, 8 + (instruction.operands[0].value & 0xffff)));
        return d_.end_block(Op::kReturn, target, ir::kAllFlags);
      }
      default: return call(block, instruction);
    }
  }

  void call(const GuestBlock& block, const Instruction& instruction) {
    const BlockId site = return_site(block);
    if (instruction.flow == Flow::kSyscall) {
      const Value resume = d_.guest_address(instruction.next());
      d_.system_call(d_.gpr(abi::kRax), resume, site);
    } else if (instruction.has_direct_target()) {
      d_.push(8, d_.guest_address(instruction.next()), ir::Access::kReturnAddress);
      leave(Op::kCall, instruction.target(), site);
    } else {
      const Value target = d_.read(0);
      d_.push(8, d_.guest_address(instruction.next()), ir::Access::kReturnAddress);
      d_.end_block(Op::kCall, target, ir::kAllFlags, 0, site);
    }
    if (block.next == kElsewhere) fill_exit(site, instruction.next());
  }

  [[nodiscard]] bool is_tail_call(const GuestBlock& block) const {
    return !guest_.has_cases || guest_.instructions_of(block).back().operands[0].rip_relative ||
           follows_epilogue(guest_, block);
  }

  const frontend::GuestFunction& guest_;
  FlagLookahead& flags_;
  ir::Function& out_;
  Dispatcher d_;
  frontend::PrivateFrame frame_;
  ir::Scratch<Exit> exits_;
};

}  // namespace

void lift(const frontend::GuestFunction& guest, FlagLookahead& flags, abi::Variant variant, ir::Function& out) {
  Lifter(guest, flags, variant, out).run();
}

}  // namespace transom::opdispatcher
