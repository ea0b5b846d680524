#include "daemon/opdispatcher/lift.h"

#include <algorithm>
#include <ranges>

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
using ir::FlagMask;

FlagMask needed_before(const Instruction& instruction, FlagMask after) {
  return (after & ~instruction.flags_written) | instruction.flags_read;
}

// Guest block N becomes IR block N.
class Lifter {
 public:
  Lifter(const frontend::GuestFunction& guest, frontend::CodeReader& reader, abi::Variant variant,
         ir::Function& out)
      : guest_(guest), reader_(reader), out_(out), d_(out, variant) {
    if (variant.ordering != abi::Ordering::kSolo) frame_ = find_private_frame(guest);
  }

  void run() {
    out_.reset(guest_.instructions.front().address);
    out_.blocks.assign(guest_.blocks.size(), {});
    estimate_needed_flags();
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

  // A cheap upper bound, which spares building most of the flags that would die later.
  void estimate_needed_flags() {
    needed_after_.resize(guest_.instructions.size());
    ir::Scratch<FlagMask> needed_in;
    needed_in.assign(guest_.blocks.size(), ir::kAllFlags);
    const auto at = [&](uint32_t block) { return block == kElsewhere ? ir::kAllFlags : needed_in[block]; };
    for (unsigned round = 0; round < 2; ++round) {
      for (size_t b = guest_.blocks.size(); b-- > 0;) {
        const GuestBlock& block = guest_.blocks[b];
        const Instruction& last = guest_.instructions_of(block).back();
        FlagMask needed = ir::kAllFlags;
        if (last.flow == Flow::kNext) needed = at(block.next);
        if (last.flow == Flow::kJump) needed = at(block.taken);
        if (last.flow == Flow::kBranch) needed = at(block.next) | at(block.taken);
        if (last.flow == Flow::kCall && last.has_direct_target())
          needed = reader_.flags_needed_at(last.target());
        const uint32_t end = block.first + block.count;
        if (round > 0 && needed == needed_after_[end - 1]) continue;
        FlagMask* after = &needed_after_[end];
        for (const Instruction& instruction : std::views::reverse(guest_.instructions_of(block)))
          needed = needed_before(instruction, *--after = needed);
        needed_in[b] = needed;
      }
    }
  }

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
      if (access.op >= Op::kLoad && access.op <= Op::kStoreVector &&
          ir::Access(access.aux) == ir::Access::kShared)
        access.aux = static_cast<uint8_t>(ir::Access::kFrame);
    }
  }

  // Says how many instructions it took. The first is number `index` of the function.
  size_t lift_some(std::span<const Instruction> instructions, size_t index) {
    const Instruction& instruction = instructions.front();
    if (x87::is_escape(instruction)) {
      const size_t taken = x87::lift_run(d_, instructions, needed_before(instruction, needed_after_[index]));
      if (taken != 0) return taken;
    }
    const size_t first = out_.instructions.size();
    d_.dispatch(instruction, instructions.subspan(1), needed_after_[index]);
    if (!frame_.accesses.empty() && frame_.accesses[index]) mark_frame_accesses(first);
    return 1;
  }

  BlockId block_or_exit(uint32_t block, uint64_t address) {
    if (block != kElsewhere) return block;
    return exits_.push_back({d_.new_block(), address}).block;
  }

  void fill_exit(BlockId block, uint64_t target) {
    d_.begin_guest_instruction(target);
    d_.begin_block(block);
    leave(Op::kExit, target);
  }

  void leave(Op op, uint64_t target, BlockId resume = ir::kNoBlock) {
    const Value address = d_.guest_address(target);
    const bool is_near = d_[address].op != Op::kAdd;
    d_.end_block(op, address, reader_.flags_needed_at(target), is_near ? 1 : 0, resume);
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
        return d_.branch(branch_condition(instruction), taken, next);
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
      d_.end_block(Op::kSyscall, d_.gpr(abi::kRax), ir::kAllFlags, 0, site);
      out_.instructions.back().args[1] = resume;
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

  Value branch_condition(const Instruction& instruction) {
    constexpr uint8_t kLoopne = 0xe0;
    constexpr uint8_t kLoop = 0xe2;
    constexpr uint8_t kJrcxz = 0xe3;
    if (instruction.opcode < kLoopne) return d_.test(Condition(instruction.opcode & 15));
    const unsigned size = instruction.address_size;
    const Value counter = d_.gpr(abi::kRcx);
    if (instruction.opcode == kJrcxz) return d_.compare(Condition::kEqual, size, counter, d_.constant(0));
    const Value left = d_.sub(size, counter, d_.constant(1));
    d_.set_gpr(abi::kRcx, size, left);
    if (instruction.opcode == kLoop) return left;
    const Value goes_on = d_.test(instruction.opcode == kLoopne ? Condition::kNotEqual : Condition::kEqual);
    return d_.bit_and(8, left, d_.sub(8, d_.constant(0), goes_on));
  }

  const frontend::GuestFunction& guest_;
  frontend::CodeReader& reader_;
  ir::Function& out_;
  Dispatcher d_;
  frontend::PrivateFrame frame_;
  ir::Scratch<FlagMask> needed_after_;
  ir::Scratch<Exit> exits_;
};

}  // namespace

void lift(const frontend::GuestFunction& guest, frontend::CodeReader& reader, abi::Variant variant,
          ir::Function& out) {
  Lifter(guest, reader, variant, out).run();
}

}  // namespace transom::opdispatcher
