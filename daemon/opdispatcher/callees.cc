#include "daemon/opdispatcher/callees.h"

#include <algorithm>

#include "daemon/opdispatcher/lift.h"
#include "loader/abi/registers.h"
#include "loader/abi/segments.h"

namespace transom::opdispatcher {
namespace {

using frontend::Flow;
using frontend::GuestFunction;
using frontend::kElsewhere;
using ir::Op;

bool is_self_contained(const GuestFunction& function) {
  return std::ranges::all_of(function.blocks, [&](const frontend::GuestBlock& block) {
    const Flow flow = function.instructions_of(block).back().flow;
    const bool falls = flow == Flow::kNext || flow == Flow::kBranch;
    const bool jumps = flow == Flow::kJump || flow == Flow::kBranch;
    return !block.is_inner_entry && (falls || jumps || flow == Flow::kReturn) &&
           (!falls || block.next != kElsewhere) && (!jumps || block.taken != kElsewhere);
  });
}

// As near to the guest's own order as that allows. It leaves out the blocks of any loop.
std::vector<uint32_t> forward_order(const GuestFunction& function) {
  std::vector<int> waits_for(function.blocks.size());
  const auto count_edges = [&](const frontend::GuestBlock& block, int step) {
    for (const uint32_t successor : {block.next, block.taken}) {
      if (successor != kElsewhere) waits_for[successor] += step;
    }
  };
  for (const frontend::GuestBlock& block : function.blocks) count_edges(block, 1);
  std::vector<uint32_t> order;
  for (auto ready = waits_for.begin(); (ready = std::ranges::find(waits_for, 0)) != waits_for.end();) {
    *ready = -1;
    count_edges(function.blocks[order.emplace_back(ready - waits_for.begin())], -1);
  }
  return order;
}

}  // namespace

// The handlers say what each instruction does, so this looks at their IR.
bool Callees::only_reads(const GuestFunction& function) {
  lift(function, {.flags = flags_}, {}, lifted_);
  const auto is_harmless = [&](const ir::Instruction& each) {
    if (each.op == Op::kStoreContext && each.aux == ir::gpr_slot(abi::kRsp))
      return (&each)[1].op == Op::kReturn;
    if (has(each.op, ir::kLeaves)) return each.op == Op::kReturn;
    return !has(each.op, ir::kWrites | ir::kSeesState) && each.op != Op::kStoreState;
  };
  // A repeated string instruction is a loop too.
  return !lifted_.has_vectors && std::ranges::all_of(lifted_.instructions, is_harmless) &&
         std::ranges::none_of(function.instructions, &frontend::Instruction::is_string);
}

std::optional<Leaf> Callees::find_leaf(uint64_t address) {
  constexpr uint64_t kMostBytes = 6 * kLongestLeaf;
  const frontend::AddressRange* range = reader_.function_around(address);
  if (!reader_.is_executable(address) || (range != nullptr && range->end - range->begin > kMostBytes))
    return std::nullopt;
  Leaf leaf;
  find_function(reader_, {.entry = address, .with_cold_parts = false, .most_instructions = kLongestLeaf},
                leaf.function);
  if (!is_self_contained(leaf.function)) return std::nullopt;
  leaf.order = forward_order(leaf.function);
  if (leaf.order.size() != leaf.function.blocks.size() || !only_reads(leaf.function)) return std::nullopt;
  return leaf;
}

const Leaf* Callees::leaf_at(uint64_t address) {
  const std::optional<Leaf>& leaf = leaves_.at(reader_, address, [&] { return find_leaf(address); });
  return leaf ? &*leaf : nullptr;
}

std::optional<BoundSlot> Callees::slot_of(const frontend::Instruction& transfer) const {
  const frontend::Operand& source = transfer.operands[0];
  // 32-bit code counts from zero, or from a register that most likely holds the GOT's address.
  const bool may_be_slot =
      transfer.word_size() == 8
          ? source.rip_relative
          : source.is_memory() && source.index == frontend::kNoRegister && source.number != abi::kRsp;
  if (!may_be_slot || source.size != transfer.word_size() || transfer.address_size != source.size ||
      transfer.segment != frontend::SegmentBase::kNone)
    return std::nullopt;
  const bool is_from_table = !source.rip_relative && source.number != frontend::kNoRegister;
  // Above the GOT's address lie only the PLT's slots. A call with such an offset is through some other table.
  if (is_from_table && source.value >= 0 && transfer.flow != frontend::Flow::kJump) return std::nullopt;
  // Where the sum should wrap, the guess must fail: see loader/abi/segments.h.
  if (is_from_table && source.value >= static_cast<int64_t>(abi::kWrapGuard)) return std::nullopt;
  const std::optional<uint64_t> target =
      reader_.likely_pointer_at(source.value + (is_from_table ? reader_.global_offset_table() : 0));
  return target ? std::optional(BoundSlot{source, *target}) : std::nullopt;
}

std::optional<BoundSlot> Callees::slot_of_stub(uint64_t address) {
  frontend::Instruction instruction;
  // The first may be an endbr64, which is a NOP.
  for (unsigned count = 0; count < 2 && reader_.is_executable(address); ++count) {
    reader_.read(address, instruction);
    if (instruction.flow == Flow::kJump) return slot_of(instruction);
    if (instruction.mnemonic != ZYDIS_MNEMONIC_NOP) break;
    address = instruction.next();
  }
  return std::nullopt;
}

}  // namespace transom::opdispatcher
