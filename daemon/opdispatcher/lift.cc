#include "daemon/opdispatcher/lift.h"

#include "daemon/frontend/frame.h"
#include "daemon/frontend/tails.h"
#include "daemon/opdispatcher/callees.h"
#include "daemon/opdispatcher/dispatcher.h"
#include "daemon/opdispatcher/inlining.h"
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
    if (around_.may_grow && last_of(block).flow == Flow::kJump) {
      if (const GuestBlock* end = end_of_tail(guest_, block.taken)) return copy_tail(block.taken, *end);
    }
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

  void copy_tail(uint32_t id, const GuestBlock& end) {
    for (; lift_body(guest_.blocks[id]); id = straight_on(guest_, guest_.blocks[id])) {
      const GuestBlock& block = guest_.blocks[id];
      if (&block == &end) return transfer(block);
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
    // A template is not to depend on its neighbours.
    d_.end_block(op, address, out_.is_template ? ir::kAllFlags : around_.flags.live_at(target), is_near ? 1 : 0,
                 resume);
  }

  // Where a call comes back to. If that lies outside the function, the exit follows the call at once.
  BlockId return_site(const GuestBlock& block) {
    const BlockId site = block.next == kElsewhere ? d_.new_block() : block.next;
    const bool is_closed =
        block.next == kElsewhere || (!frame_.closed_return_sites.empty() && frame_.closed_return_sites[site]);
    out_.blocks[site].entry = is_closed ? ir::Entry::kReturn : ir::Entry::kInner;
    return site;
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
      case Flow::kReturn: {
        const Value target = d_.load_from_stack(d_.word_size(), d_.gpr(abi::kRsp));
        drop_return_address(d_);
        return d_.end_block(Op::kReturn, target, ir::kAllFlags);
      }
      default: return call(block, instruction);
    }
  }

  void call(const GuestBlock& block, const Instruction& instruction) {
    const BlockId site = return_site(block);
    if (instruction.flow == Flow::kSyscall) {
      if (instruction.mnemonic == ZYDIS_MNEMONIC_INT)
        d_.store_state(1, offsetof(abi::ThreadState, is_i386_call), d_.constant(1));
      const Value resume = d_.guest_address(instruction.next());
      d_.system_call(d_.gpr(abi::kRax), resume, site);
    } else if (instruction.has_direct_target()) {
      call_directly(instruction, instruction.target(), site);
    } else {
      const Value target = d_.read(0);
      d_.push(d_.word_size(), d_.guest_address(instruction.next()), ir::Access::kReturnAddress);
      d_.end_block(Op::kCall, target, ir::kAllFlags, 0, site);
    }
    if (block.next == kElsewhere) fill_exit(site, instruction.next());
  }

  void call_directly(const Instruction& call, uint64_t target, BlockId site) {
    d_.push(d_.word_size(), d_.guest_address(call.next()), ir::Access::kReturnAddress);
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
        inline_call(d_, out_, instruction, *leaf, block.next);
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
    const Value address = address_of(*slot);
    d_.branch(d_.emit(Op::kDiffers, d_.word_size(), {address, d_.guest_address(slot->target)}),
              wrong_guesses_.back().id, right);
    begin_block(right, instruction);
    if (!calls) {
      leave(Op::kExit, slot->target);
    } else if (const Leaf* leaf = leaf_to_inline(slot->target)) {
      inline_call(d_, out_, instruction, *leaf, block.next);
    } else {
      call_directly(instruction, slot->target, return_site(block));
    }
    return true;
  }

  Value address_of(const BoundSlot& slot) {
    const Operand& place = slot.place;
    if (place.rip_relative) return d_.guest_address(place.value);
    return place.number == frontend::kNoRegister ? d_.constant(static_cast<uint32_t>(place.value))
                                                 : d_.offset(d_.gpr(place.number), place.value);
  }

  void fill_wrong_guess(BlockId id, const GuestBlock& block) {
    begin_block(id, last_of(block));
    transfer(block);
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
