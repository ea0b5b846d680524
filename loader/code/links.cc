#include "loader/code/links.h"

#include <bit>

#include "loader/code/arena.h"

namespace transom::code {
namespace {

// A thread that runs there meanwhile sees one or the other, since both are `b` or `nop`.
void rewrite(uint64_t veneer, uint32_t word) {
  instruction_at(veneer) = word;
  publish_instructions({veneer, veneer + kInstructionSize});
}

}  // namespace

bool Links::Link::exists() const {
  return private_unit_at(veneer) != nullptr && instruction_at(veneer) == branch;
}

void Links::add(uint64_t veneer, uint64_t destination) {
  if (std::has_single_bit(links_.size())) links_.erase_if([](const Link& link) { return !link.exists(); });
  links_.push_back({veneer, encode_branch(veneer, destination)});
  rewrite(veneer, links_.back().branch);
}

void Links::cut() {
  for (const Link& link : links_) {
    if (link.exists()) rewrite(link.veneer, kNop);
  }
  links_.reset();
}

}  // namespace transom::code
