#include "daemon/opdispatcher/lift.h"

#include "daemon/frontend/frame.h"
#include "daemon/opdispatcher/callees.h"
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
  Lifter(const frontend::GuestFunction& guest, const Surroundings& around, abi::Variant variant,
         ir::Function& out)
      : guest_(guest), around_(around), out_(out), d_(out, variant) {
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
    for (const auto& [id, block] : wrong_guesses_) fill_wrong_guess(id, *block);
    for (const auto& [block, target] : exits_) fill_exit(block, target);
    out_.update_predecessors();
  }

 private:
  struct Exit {
    BlockId block;
    uint64_t target;
  };
  // For where a slot of the GOT does not hold what the guest block's call or jump expected.
  struct WrongGuess {
    BlockId id;
    const GuestBlock* block;
  };

  void lift_block(BlockId id) {
    const GuestBlock& block = guest_.blocks[id];
    if (block.is_inner_entry) out_.blocks[id].entry = ir::Entry::kInner;
    begin_block(id, guest_.instructions_of(block).front());
    if (!lift_body(block)) return;
    if (around_.may_grow && last_of(block).flow == Flow::kJump && starts_short_tail(block.taken))
      return copy_tail(block.taken);
    if (around_.callees == nullptr || !shorten_transfer(block)) transfer(block);
  }

  [[nodiscard]] const Instruction& last_of(const GuestBlock& block) const {
    return guest_.instructions_of(block).back();
  }

  void begin_block(BlockId id, const Instruction& first) {
    d_.begin(first);
    d_.begin_block(id);
  }

  // All but a transfer of control. False if control cannot get to the end.
  bool lift_body(const GuestBlock& block) {
    const auto instructions = guest_.instructions_of(block);
    for (size_t i = 0; i < instructions.size() && d_.in_block();) {
      if (instructions[i].flow != Flow::kNext && instructions[i].flow != Flow::kStop) break;
      i += lift_some(instructions.subspan(i), block.first + i);
    }
    return d_.in_block();
  }

  [[nodiscard]] bool ends_tail(const GuestBlock& block) const {
    return last_of(block).flow == Flow::kReturn ||
           (last_of(block).flow == Flow::kJump && !last_of(block).has_direct_target());
  }

  // Whether control soon falls to a `ret` or an indirect jump, as in an epilogue or an interpreter's dispatch.
  [[nodiscard]] bool starts_short_tail(uint32_t id) const {
    constexpr uint32_t kLongestTail = 14;  // instructions
    for (uint32_t length = 0; id != kElsewhere; id = guest_.blocks[id].next) {
      const GuestBlock& block = guest_.blocks[id];
      if ((length += block.count) > kLongestTail) break;
      if (ends_tail(block)) return true;
      if (last_of(block).flow != Flow::kNext && last_of(block).flow != Flow::kBranch) break;
    }
    return false;
  }

  // In place of a jump to it. That saves the jump and a join, and gives an indirect jump its own history.
  void copy_tail(uint32_t id) {
    for (; lift_body(guest_.blocks[id]); id = guest_.blocks[id].next) {
      const GuestBlock& block = guest_.blocks[id];
      if (ends_tail(block)) return transfer(block);
      if (last_of(block).flow != Flow::kBranch) continue;
      const BlockId taken = block_or_exit(block.taken, last_of(block).target());
      const BlockId next = d_.new_block();
      d_.begin(last_of(block));
      d_.branch(branch_condition(d_), taken, next);
      begin_block(next, guest_.instructions_of(guest_.blocks[block.next]).front());
    }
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
      const size_t taken = x87::lift_run(d_, instructions, around_.flags);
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
    d_.end_block(op, address, around_.flags.live_at(target), is_near ? 1 : 0, resume);
  }

  // Where a call comes back to. If that lies outside the function, the exit follows the call at once.
  BlockId return_site(const GuestBlock& block) {
    const BlockId site = block.next == kElsewhere ? d_.new_block() : block.next;
    const bool is_closed =
        block.next == kElsewhere || (!frame_.closed_return_sites.empty() && frame_.closed_return_sites[site]);
    out_.blocks[site].entry = is_closed ? ir::Entry::kReturn : ir::Entry::kInner;
    return site;
  }

  Value pop_return_address(const Instruction& ret, bool is_wanted) {
    const Value top = d_.gpr(abi::kRsp);
    const Value target = is_wanted ? d_.load(8, top, ir::Access::kStack) : ir::kNoValue;
    d_.set_gpr(abi::kRsp, 8, d_.offset(top, 8 + (ret.operands[0].value & 0xffff)));
    return target;
  }

  void transfer(const GuestBlock& block) {
    const Instruction& instruction = last_of(block);
    if (instruction.flow == Flow::kNext || instruction.flow == Flow::kStop)
      return d_.jump(block_or_exit(block.next, instruction.next()));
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
      case Flow::kReturn:
        return d_.end_block(Op::kReturn, pop_return_address(instruction, true), ir::kAllFlags);
      default: return call(block, instruction);
    }
  }

  void call(const GuestBlock& block, const Instruction& instruction) {
    const BlockId site = return_site(block);
    if (instruction.flow == Flow::kSyscall) {
      const Value resume = d_.guest_address(instruction.next());
      d_.system_call(d_.gpr(abi::kRax), resume, site);
    } else if (instruction.has_direct_target()) {
      call_directly(instruction, instruction.target(), site);
    } else {
      const Value target = d_.read(0);
      d_.push(8, d_.guest_address(instruction.next()), ir::Access::kReturnAddress);
      d_.end_block(Op::kCall, target, ir::kAllFlags, 0, site);
    }
    if (block.next == kElsewhere) fill_exit(site, instruction.next());
  }

  void call_directly(const Instruction& call, uint64_t target, BlockId site) {
    d_.push(8, d_.guest_address(call.next()), ir::Access::kReturnAddress);
    leave(Op::kCall, target, site);
  }

  const Leaf* leaf_to_inline(uint64_t address) {
    constexpr size_t kNoLongerThanCall = 6;  // instructions
    const Leaf* leaf = around_.callees->leaf_at(address);
    return leaf != nullptr && (around_.may_grow || leaf->function.instructions.size() <= kNoLongerThanCall)
               ? leaf
               : nullptr;
  }

  // Ends the block with something better than its call or jump, if what is known of the target allows.
  bool shorten_transfer(const GuestBlock& block) {
    const Instruction& instruction = last_of(block);
    const bool calls = instruction.flow == Flow::kCall && block.next != kElsewhere;
    std::optional<BoundSlot> slot;
    if (calls && instruction.has_direct_target()) {
      if (const Leaf* leaf = leaf_to_inline(instruction.target())) {
        inline_call(instruction, *leaf, block.next);
        return true;
      }
      if (around_.may_grow) slot = around_.callees->slot_of_stub(instruction.target());
    } else if (calls ? around_.may_grow : instruction.flow == Flow::kJump) {
      slot = around_.callees->slot_of(instruction);
    }
    if (!slot) return false;

    const BlockId right = d_.new_block();
    wrong_guesses_.push_back({d_.new_block(), &block});
    d_.begin(instruction);
    const Value address = d_.guest_address(slot->address);
    d_.branch(d_.emit(Op::kDiffers, 8, {address, d_.guest_address(slot->target)}), wrong_guesses_.back().id,
              right);
    begin_block(right, instruction);
    if (!calls) {
      leave(Op::kExit, slot->target);
    } else if (const Leaf* leaf = leaf_to_inline(slot->target)) {
      inline_call(instruction, *leaf, block.next);
    } else {
      call_directly(instruction, slot->target, return_site(block));
    }
    return true;
  }

  void fill_wrong_guess(BlockId id, const GuestBlock& block) {
    begin_block(id, last_of(block));
    transfer(block);
  }

  // The return address is still stored, for a fault's handler to find.
  void inline_call(const Instruction& call, const Leaf& leaf, BlockId site) {
    d_.begin(call);
    d_.push(8, d_.guest_address(call.next()), ir::Access::kFrame);
    const size_t first_instruction = out_.instructions.size();
    const BlockId first = out_.blocks.size();
    out_.blocks.resize(first + leaf.order.size());
    for (const uint32_t id : leaf.order) {
      const GuestBlock& block = leaf.function.blocks[id];
      const auto instructions = leaf.function.instructions_of(block);
      if (id != 0) begin_block(first + id, instructions.front());
      for (size_t i = 0; i < instructions.size() && instructions[i].flow == Flow::kNext; ++i)
        d_.dispatch(instructions[i], instructions.subspan(i + 1));
      if (instructions.back().flow != Flow::kNext) d_.begin(instructions.back());
      switch (instructions.back().flow) {
        case Flow::kNext: d_.jump(first + block.next); break;
        case Flow::kJump: d_.jump(first + block.taken); break;
        case Flow::kBranch: d_.branch(branch_condition(d_), first + block.taken, first + block.next); break;
        default: pop_return_address(instructions.back(), false); d_.jump(site);
      }
    }
    for (ir::Instruction& each : std::span(out_.instructions).subspan(first_instruction))
      each.is_inlined = true;
  }

  [[nodiscard]] bool is_tail_call(const GuestBlock& block) const {
    return !guest_.has_cases || last_of(block).operands[0].rip_relative || follows_epilogue(guest_, block);
  }

  const frontend::GuestFunction& guest_;
  const Surroundings& around_;
  ir::Function& out_;
  Dispatcher d_;
  frontend::PrivateFrame frame_;
  ir::Scratch<Exit> exits_;
  ir::Scratch<WrongGuess> wrong_guesses_;
};

}  // namespace

void lift(const frontend::GuestFunction& guest, const Surroundings& surroundings, abi::Variant variant,
          ir::Function& out) {
  Lifter(guest, surroundings, variant, out).run();
}

}  // namespace transom::opdispatcher
