#include "loader/code/links.h"

#include <bit>

#include "loader/base/assert.h"
#include "loader/code/arena.h"
#include "loader/code/code_memory.h"

namespace transom::code {
namespace {

// A thread that runs there meanwhile sees one or the other, since both are `b` or `nop`.
void rewrite(uint64_t veneer, uint32_t word) {
  const CodeEdit edit({veneer, veneer + kInstructionSize});
  instruction_at(veneer) = word;
  publish_instructions({veneer, veneer + kInstructionSize});
}

}  // namespace

bool Links::Link::exists(const Arena& arena) const {
  return arena.unit_at(veneer) != nullptr && instruction_at(veneer) == branch;
}

void Links::add(const Arena& arena, uint64_t veneer, uint64_t destination) {
  TRANSOM_ASSERT(instruction_at(veneer) == kNop && is_within_reach(veneer, destination));
  if (std::has_single_bit(links_.size()))
    links_.erase_if([&](const Link& link) { return !link.exists(arena); });
  links_.push_back({veneer, encode_branch(veneer, destination)});
  rewrite(veneer, links_.back().branch);
}

void Links::cut(const Arena& arena) {
  for (const Link& link : links_) {
    if (link.exists(arena)) rewrite(link.veneer, kNop);
  }
  links_.reset();
}

}  // namespace transom::code
