#include "daemon/translator/pipeline.h"

#include <algorithm>

#include "daemon/opdispatcher/lift.h"
#include "ir/passes/passes.h"

namespace transom::translator {
namespace {

// Until finish(), host offsets count from the code, and guest ones are the low halves of addresses.
void note_dependencies(const frontend::CodeReader& reader, size_t host_begin, size_t host_end,
                       std::vector<abi::Extent>& extents) {
  extents.push_back(
      {static_cast<uint32_t>(host_begin), static_cast<uint32_t>(host_end - host_begin) | abi::Extent::kHost});
  std::vector ranges(reader.dependencies().begin(), reader.dependencies().end());
  // A template needs them as they were read. In a module, one entry serves those with only padding between
  // them.
  constexpr uint64_t kLongestPadding = 15;
  const bool joins = !reader.is_template();
  if (joins) std::ranges::sort(ranges, {}, &frontend::AddressRange::begin);
  for (auto next = ranges.begin(); next != ranges.end();) {
    frontend::AddressRange range = *next;
    for (++next; joins && next != ranges.end() && next->begin <= range.end + kLongestPadding; ++next)
      range.end = std::max(range.end, next->end);
    extents.push_back({static_cast<uint32_t>(range.begin), static_cast<uint32_t>(range.end - range.begin)});
  }
}

}  // namespace

Pipeline::Pipeline(frontend::CodeReader reader, abi::Variant variant, abi::Scope scope, Tier tier,
                   bool optimise_addresses)
    : reader_(std::move(reader)),
      variant_(variant),
      scope_(scope),
      tier_(tier),
      is_provisional_(tier == Tier::kQuick && scope == abi::Scope::kFunctions && !reader_.is_template()),
      backend_({.variant = variant,
                .precise = !is_optimised(scope),
                .hoists = tier == Tier::kThorough,
                .optimise_addresses = optimise_addresses && !is_provisional_}) {
  ir_.may_replay = is_optimised(scope);
  ir_.is_slow_path = scope != abi::Scope::kFunctions;
  ir_.is_ordered = variant.ordering != abi::Ordering::kSolo;
  ir_.is_flat_32_bit = reader_.mode() == abi::Mode::k32;
  ir_.has_x86_floats = includes(variant.level, abi::FeatureLevel::kV87);
  ir_.is_position_independent = reader_.is_position_independent();
  ir_.is_template = reader_.is_template();
  ir_.table_pages = reader_.table_pages();
}

frontend::GuestFunction& Pipeline::find(frontend::Search search) {
  search.scope = scope_;
  reader_.forget_dependencies();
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
    if (pass.only_polishes && is_provisional_) continue;
    pass.run(ir_);
    if (observer) observer(pass.name, ir_);
  }
  const size_t host_begin = code_size();
  backend_.add(ir_, listing);
  note_dependencies(reader_, host_begin, code_size(), unit_.dependencies);
  ++unit_.functions;
  unit_.guest_instructions += guest_.instructions.size();
}

Unit Pipeline::finish() {
  const frontend::AddressRange read = unit_.functions == 0 ? frontend::AddressRange{} : reader_.extent();
  unit_.bytes = backend_.finish(read.begin, read.end, reader_.is_position_independent(), unit_.page_references);
  const uint32_t code_offset = abi::UnitView(unit_.bytes.data()).header().code_offset;
  for (abi::Extent& extent : unit_.dependencies)
    extent.offset += extent.is_host() ? code_offset : -static_cast<uint32_t>(read.begin);
  return std::move(unit_);
}

}  // namespace transom::translator
