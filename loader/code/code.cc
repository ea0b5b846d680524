#include "loader/code/code.h"

#include "loader/abi/host_level.h"
#include "loader/base/guest_copy.h"
#include "loader/base/host.h"
#include "loader/base/memory_model.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"
#include "loader/code/aliases.h"
#include "loader/code/generated.h"
#include "loader/code/modules.h"
#include "loader/code/readers.h"
#include "loader/memory/space.h"

namespace transom::code {
namespace {

using abi::Scope;
using abi::Status;
using memory::space;

// Each function here is entered with space.mutex held, and drops it for as long as one of these lives.
class Unlock {
 public:
  Unlock() { space.mutex.unlock(); }
  Unlock(const Unlock&) = delete;
  Unlock& operator=(const Unlock&) = delete;
  ~Unlock() { space.mutex.lock(); }
};

Status ask(const abi::Request& request, std::span<const uint8_t> payload, Array<uint8_t>& reply) {
  const Unlock unlock;
  count(statistics.translations);
  return cache::translate(request, payload, reply);
}

// False if the daemon cannot do it by the module's name.
bool translate_in_module(const Module& module, uint64_t address, Scope scope, bool into_image) {
  abi::Request request = {.op = abi::Op::kTranslate, .scope = scope, .variant = variant, .address = address};
  request.base = module.bias;
  request.module = module.name.id;
  const abi::Ticket ticket = module.name.ticket;
  if (into_image && module.image != nullptr && module.image->limit == UINT32_MAX) {
    request.image_device = module.image->device;
    request.image_inode = module.image->inode;
  }
  const uint64_t serial = module.serial;
  Array<uint8_t> reply;
  const Status status = ask(request, ticket, reply);
  Module* still = module_by_serial(serial);
  if (still != nullptr && still->complete()) {
    if (status == Status::kUnit) add_module_unit({reply.begin(), reply.size()}, scope);
    if (status == Status::kUnknownModule) still->named = false;
  }
  reply.reset();
  return status == Status::kInImage || status == Status::kUnit;
}

// False if there is nothing to run there.
bool translate_generated(uint64_t address, Scope scope) {
  settle_views(address);
  Window window = choose_window(address, scope);
  if (window.range.empty()) return false;
  Array<uint8_t> bytes;
  bytes.resize(window.range.size());
  // A file's mapping may reach past its end.
  while (window.range.end > address &&
         !copy_from_guest(bytes.begin(), window.range.begin, window.range.size())) {
    window.range.end = align_down(window.range.end - 1, kGuestPageSize);
  }
  const bool readable = window.range.end > address;
  if (readable) {
    const abi::Request request = {.op = abi::Op::kTranslateBytes,
                                  .scope = window.scope,
                                  .variant = variant,
                                  .address = address,
                                  .base = window.range.begin};
    Array<uint8_t> reply;
    if (ask(request, {bytes.begin(), window.range.size()}, reply) != Status::kUnit) {
      fatal(kCannotRun, "cannot translate the code at 0x", Hex{address}, ": ",
            std::string_view(reinterpret_cast<const char*>(reply.begin()), reply.size()));
    }
    add_generated_unit({reply.begin(), reply.size()}, address, window, bytes.begin());
    reply.reset();
  }
  bytes.reset();
  return readable;
}

[[gnu::noinline]] uint64_t find_or_translate(uint64_t address, Scope scope) {
  bool by_name = true;
  for (int tries = 0;; ++tries) {
    Module* module = module_at(address);
    if (module != nullptr && module->wants_image && tries == 0) {
      const uint64_t serial = module->serial;
      dispose_of_unreachable();
      const Unlock unlock;
      reattach_image(serial);
      continue;
    }
    if (module != nullptr && module->image != nullptr) {
      if (const uint64_t found = module->image->find(address, scope)) return found;
    }
    if (const uint64_t found = find_private(address, scope)) return found;
    dispose_of_unreachable();
    if (module != nullptr && module->named && by_name) {
      by_name = translate_in_module(*module, address, scope, tries < 2);
    } else if (!translate_generated(address, scope)) {
      return 0;
    }
  }
}

}  // namespace

uint64_t find_entry(uint64_t guest_address, Scope scope) {
  const Lock lock(space.mutex);
  const Module* module = module_at(guest_address);
  uint64_t found =
      module != nullptr && module->image != nullptr ? module->image->find(guest_address, scope) : 0;
  if (found == 0) found = find_or_translate(guest_address, scope);
  // Another core may have written the code.
  asm volatile("isb" ::: "memory");
  return found;
}

uint64_t find_entry_near(uint64_t guest_address, uint64_t veneer) {
  const uint64_t entry = find_entry(guest_address, Scope::kFunctions);
  if (entry == 0 || is_within_reach(veneer, entry)) return entry;
  const Lock lock(space.mutex);
  // Only for generated code: a copy that asked for copies would in the end take in the whole module.
  const PrivateUnit* from = private_unit_at(veneer);
  const Module* module = module_at(guest_address);
  if (from == nullptr || from->source == nullptr || module == nullptr || !module->named) return entry;
  // A copy takes the daemon about as long as this many samples' detours have taken.
  constexpr uint32_t kSamplesForEachCopy = 128;
  static constinit uint32_t samples = 0;
  if (find_private(guest_address, Scope::kFunctions) == 0 && ++samples % kSamplesForEachCopy == 0)
    translate_in_module(*module, guest_address, Scope::kFunctions, false);
  const uint64_t copy = find_private(guest_address, Scope::kFunctions);
  asm volatile("isb" ::: "memory");
  return copy != 0 ? copy : entry;
}

Site locate(uint64_t host_address) {
  Site site;
  uint64_t bias = 0;
  if (const MappedImage* image = image_at(host_address)) {
    if (image->range.contains(host_address))
      site.unit = image->view().unit_at(host_address - image->range.begin);
    bias = image->bias;
  } else if (PrivateUnit* unit = private_unit_at(host_address)) {
    site.unit = &unit->view().header();
    site.private_unit = unit;
    site.in_gate = unit->gate.contains(host_address);
    if (site.in_gate) site.point = GuestPoint{unit->gate_entry};
  }
  if (site.unit == nullptr || site.in_gate) return site;
  const uint64_t base = to_address(site.unit);
  abi::UnitView(site.unit).for_each_state_point(
      host_address - base, [&](uint32_t offset, abi::StatePoint point) {
        if (base + offset == host_address) {
          site.point = GuestPoint{bias + site.unit->guest_base + point.guest_offset, point.replay,
                                  point.direct_carry, point.midway};
        }
        if (!point.midway) site.next_boundary = base + offset;
        return point.midway;
      });
  return site;
}

bool replace_instruction(uint64_t host_address, const Replacement& replacement) {
  if (MappedImage* image = image_at(host_address)) {
    return !image->retired && image->replace_instruction(host_address, replacement);
  }
  PrivateUnit* unit = private_unit_at(host_address);
  return unit != nullptr && unit->replace_instruction(host_address, replacement);
}

uint64_t replaced_site(uint64_t host_address) {
  const MappedImage* image = image_at(host_address);
  return image != nullptr ? image->thunks.site_of(host_address) : private_site_of(host_address);
}

void forget(Range range) {
  detach_modules(range, [](Range span) { discard_units(span); });
  discard_units(range);
  allow_watching(range);
  dispose_of_unreachable();
}

void reprotect(Range range, int protection) {
  if ((protection & (PROT_EXEC | PROT_WRITE)) != PROT_EXEC) {
    detach_modules(range, [](Range span) { discard_units(span); });
  }
  suspend_units(range);
  dispose_of_unreachable();
}

void switch_to_ordered() {
  if (variant.ordering != abi::Ordering::kSolo) return;
  variant.ordering = request_hardware_tso() ? abi::Ordering::kHardwareTso : abi::Ordering::kOrdered;
  if (variant.ordering == abi::Ordering::kOrdered)
    variant.level = abi::ordered_level(variant.level, host.hwcap);
  count(statistics.variant_switches);
  drop_all_images();
  discard_units({0, kGuestAddressLimit});
  ++epoch;
  dispose_of_unreachable();
}

void catch_up_with_ordering() {
  if (variant.ordering == abi::Ordering::kHardwareTso) request_hardware_tso();
}

}  // namespace transom::code
