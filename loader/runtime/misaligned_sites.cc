#include "loader/runtime/misaligned_sites.h"

#include "loader/base/watches.h"
#include "loader/cache/client.h"

namespace transom::runtime {
namespace {

// More are left to a later process.
constexpr size_t kMostUnreported = 1 << 16;
static_assert(sizeof(abi::Ticket) + (kMostUnreported * sizeof(uint64_t)) <= abi::kMaxRequestPayload);

constinit std::atomic<bool> has_given_up = false;

}  // namespace

void note_misaligned_site(code::ProcessMemory& memory, uint64_t host_address) {
  const std::optional<code::GuestPoint> point = memory.locate(host_address).point;
  if (!point || has_given_up || memory.unreported_sites.size() == kMostUnreported) return;
  memory.unreported_sites.push_back(point->rip);
  set_watch(kUnreportedSites, true);
}

void report_misaligned_sites() {
  code::LockedMemory memory(code::process_memory);
  Array<uint64_t>& unreported = memory->unreported_sites;
  while (!unreported.empty() && !has_given_up) {
    const code::Module* module = memory->modules.at(unreported.back());
    Array<uint64_t> sites;
    unreported.erase_if([&](uint64_t site) {
      if (memory->modules.at(site) != module) return false;
      if (module != nullptr && module->named) sites.push_back(site - module->bias);
      return true;
    });
    if (sites.empty()) continue;
    memory.while_unlocked([&sites, name = module->name] {
      if (!cache::report_misaligned(name, code::variant, {sites.begin(), sites.size()})) has_given_up = true;
    });
    sites.reset();
  }
  set_watch(kUnreportedSites, false);
}

}  // namespace transom::runtime
