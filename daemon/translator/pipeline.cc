#include "daemon/translator/pipeline.h"

#include "daemon/opdispatcher/lift.h"
#include "ir/passes/passes.h"

namespace transom::translator {

Pipeline::Pipeline(frontend::CodeReader reader, abi::Variant variant, abi::Scope scope, Tier tier,
                   bool optimise_addresses)
    : reader_(std::move(reader)),
      variant_(variant),
      scope_(scope),
      tier_(tier),
      backend_({variant, !is_optimised(scope), tier == Tier::kThorough, optimise_addresses}) {
  ir_.may_replay = is_optimised(scope);
  ir_.is_slow_path = scope != abi::Scope::kFunctions;
  ir_.is_ordered = variant.ordering != abi::Ordering::kSolo;
  ir_.has_x86_floats = includes(variant.level, abi::FeatureLevel::kV87);
  ir_.is_position_independent = reader_.is_position_independent();
}

const frontend::GuestFunction& Pipeline::find(frontend::Search search) {
  search.scope = scope_;
  find_function(reader_, search, guest_);
  return guest_;
}

void Pipeline::compile(bool has_run, const Observer& observer, std::vector<aarch64::HostLine>* listing) {
  opdispatcher::Surroundings surroundings = {.flags = flags_};
  if (tier_ == Tier::kThorough) {
    // With its tables, an image is to stay within three times its module's code.
    constexpr uint64_t kMostPercent = 215;
    uint64_t own_size = 0;
    for (const frontend::Instruction& instruction : guest_.instructions) own_size += instruction.length;
    guest_size_ += own_size;
    surroundings.callees = &callees_;
    surroundings.may_grow = has_run || 100 * (code_size() + 2 * own_size) < kMostPercent * guest_size_;
  }
  opdispatcher::lift(guest_, surroundings, variant_, ir_);
  if (observer) observer("lift", ir_);
  for (const ir::Pass& pass : ir::kPasses) {
    pass.run(ir_);
    if (observer) observer(pass.name, ir_);
  }
  backend_.add(ir_, listing);
  ++unit_.functions;
  unit_.guest_instructions += guest_.instructions.size();
}

Unit Pipeline::finish() {
  const frontend::AddressRange read = unit_.functions == 0 ? frontend::AddressRange{} : reader_.extent();
  unit_.bytes = backend_.finish(read.begin, read.end, reader_.is_position_independent(), unit_.page_references);
  return std::move(unit_);
}

}  // namespace transom::translator
