#include "backends/aarch64/backend.h"

#include <cstring>

#include "backends/aarch64/address_generation.h"
#include "backends/aarch64/allocator.h"
#include "backends/aarch64/barriers.h"
#include "backends/aarch64/emitter.h"
#include "backends/aarch64/hoisting.h"
#include "backends/aarch64/pairing.h"
#include "backends/aarch64/selector.h"

namespace transom::aarch64 {

struct Backend::Stages {
  Selector selector;
  Allocator allocator;
  Emitter emitter;
  Function function;
  uint32_t unlinked_from = 0;
};

Backend::Backend(const Target& target) : stages_(std::make_unique<Stages>()) {
  stages_->emitter.target = target;
}
Backend::~Backend() = default;

void Backend::add(const ir::Function& function, std::vector<HostLine>* listing) {
  Emitter& emitter = stages_->emitter;
  emitter.is_template = function.is_template;
  emitter.table_pages = function.table_pages;
  // Veneers must lie within a branch's 128 MiB of the code that uses them, so a huge unit is linked in
  // sections.
  constexpr uint32_t kSectionSize = 96 << 20;
  if (emitter.offset() - stages_->unlinked_from > kSectionSize) {
    emitter.link_functions(function.is_position_independent, !emitter.target.precise);
    stages_->unlinked_from = emitter.offset();
  }
  stages_->selector.run(function, emitter.target, stages_->function);
  if (emitter.target.hoists) hoist_from_loops(stages_->function, stages_->allocator);
  stages_->allocator.run(stages_->function);
  store_held_halves(stages_->function);
  pair_accesses(stages_->function, emitter.target);
  if (emitter.target.optimise_addresses) optimise_addresses(stages_->function);
  if (emitter.target.ordered() && !emitter.target.hardware_tso()) place_barriers(stages_->function);
  if (listing == nullptr) return emitter.add_function(stages_->function);

  const uint32_t start = emitter.offset();
  std::vector<Emitter::Origin> origins;
  emitter.add_function(stages_->function, &origins);
  size_t origin = 0;
  for (uint32_t offset = start; offset < emitter.offset(); offset += 4) {
    while (origin + 1 < origins.size() && origins[origin + 1].host <= offset) ++origin;
    uint32_t word = 0;
    std::memcpy(&word, &emitter.code()[offset], sizeof word);
    listing->push_back({offset - start, origins[origin].guest, disassemble(word, offset - start)});
  }
}

size_t Backend::code_size() const { return stages_->emitter.offset(); }

std::vector<uint8_t> Backend::finish(uint64_t guest_begin, uint64_t guest_end, bool position_independent,
                                     std::vector<uint32_t>& page_references) {
  Emitter& emitter = stages_->emitter;
  emitter.link_functions(position_independent, !emitter.target.precise);
  std::vector<uint8_t> unit = write_unit(emitter.code(), emitter.tables, guest_begin, guest_end);
  page_references = std::move(emitter.tables.page_references);
  return unit;
}

}  // namespace transom::aarch64
