#include "loader/code/lookup.h"

#include "loader/base/descriptor.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"

namespace transom::code {
namespace {

using abi::Mode;
using abi::Scope;
using abi::Status;

// The cache calls this with the lock dropped, perhaps on a side thread.
auto image_user(const Module& module) {
  return [serial = module.serial](const cache::OpenImage& image) {
    return process_memory.lock()->modules.use_image(serial, image);
  };
}

// For a module that wants_image.
void reattach_image(LockedMemory& memory, const Module& module) {
  const uint64_t serial = module.serial;
  memory.while_unlocked([name = module.name, builtin = module.builtin, use = image_user(module)] {
    if (builtin.empty()) {
      cache::use_image_of_module(name, variant, use);
    } else {
      cache::use_image_of_bytes(builtin, name, variant, use);
    }
  });
  if (Module* still = memory->modules.by_serial(serial)) still->wants_image = false;
}

Status ask(LockedMemory& memory, const abi::Request& request, std::span<const uint8_t> payload,
           Array<uint8_t>& reply) {
  count(statistics.translations);
  return memory.while_unlocked([&] { return cache::translate(request, payload, reply); });
}

// False if the daemon cannot do it by the module's name.
bool translate_in_module(LockedMemory& memory, const Module& module, uint64_t address, Scope scope,
                         bool into_image) {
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
  Status status = ask(memory, request, ticket, reply);
  Module* still = memory->modules.by_serial(serial);
  if (still != nullptr && still->complete()) {
    if (status == Status::kUnit) {
      const abi::UnitHeader& unit = abi::UnitView(reply.begin()).header();
      if (still->doubts.bytes().overlaps({unit.guest_base, unit.guest_base + unit.guest_size})) {
        status = Status::kRefused;
      } else {
        memory->generated.add_module_unit({reply.begin(), reply.size()}, scope, still->mode);
      }
    }
    if (status == Status::kUnknownModule) still->named = false;
  }
  reply.reset();
  return status == Status::kInImage || status == Status::kUnit;
}

// Whether the module's own translation of this address would be of no use.
bool depends_on_doubts(const Module& module, uint64_t address, Scope scope) {
  const RangeSet& doubted = module.doubts.bytes();
  return !doubted.empty() && (doubted.overlaps({address, address + 1}) ||
                              (module.image != nullptr &&
                               module.image->view().find(address - module.bias, scope, module.image->limit)));
}

// The first module that was mapped, which is the program.
abi::ModuleId program_of(const Modules& modules) {
  const auto all = modules.all();
  return all.empty() ? abi::ModuleId{} : (*std::ranges::min_element(all, {}, &Module::serial))->name.id;
}

abi::Variant variant_in(Mode mode) { return {variant.level, variant.ordering, mode}; }

void open_templates(LockedMemory& memory, Mode mode) {
  memory.while_unlocked([program = program_of(memory->modules), mode] {
    cache::use_templates(program, variant_in(mode), [mode](const cache::OpenImage& file) {
      return process_memory.lock()->templates_of(mode).map(file, variant_in(mode));
    });
  });
}

// False if there is nothing to run there.
[[gnu::noinline]] bool translate_generated(LockedMemory& memory, uint64_t address, Scope scope, Mode mode) {
  const memory::Region* region = memory->space.regions.find(address);
  if (region == nullptr || !region->allows(PROT_EXEC)) return false;
  Templates& templates = memory->templates_of(mode);
  if (templates.claim_opening()) open_templates(memory, mode);
  memory->generated.discard_if_wasteful();
  memory->aliases.settle_views(address);
  // A function whose inline cache has changed is still the same template, with an entry at each return site.
  const uint64_t origin = scope == Scope::kFunctions ? memory->generated.take_fallen_origin(address) : 0;
  if (origin != 0 && origin != address &&
      templates.use_known(memory->generated, origin, window_in_use(memory->generated, origin, scope, mode)))
    return true;

  const Window window = window_in_use(memory->generated, address, scope, mode);
  if (window.range.empty()) return false;
  if (templates.use_known(memory->generated, address, window)) return true;
  Array<uint8_t> bytes;
  const abi::CodeWindow code = copy_code(window.range, address, bytes);
  const abi::Request request = {.op = abi::Op::kTranslateBytes,
                                .scope = window.scope,
                                .variant = variant_in(mode),
                                .address = address,
                                .base = code.address,
                                .module = program_of(memory->modules)};
  Array<uint8_t> reply;
  if (ask(memory, request, code.bytes, reply) != Status::kUnit) {
    fatal(kCannotRun, "cannot translate the code at 0x", Hex{address}, ": ",
          std::string_view(reinterpret_cast<const char*>(reply.begin()), reply.size()));
  }
  const abi::TemplateView made(*reinterpret_cast<const abi::RecordHeader*>(reply.begin()));
  templates.use_sent(memory->generated, made, code, window);
  bytes.reset();
  reply.reset();
  return true;
}

Module* module_at(const Modules& modules, uint64_t address, Mode mode) {
  Module* module = modules.at(address);
  return module != nullptr && module->mode == mode ? module : nullptr;
}

[[gnu::noinline]] uint64_t find_or_translate(LockedMemory& memory, Module* module, uint64_t address,
                                             Scope scope, Mode mode) {
  bool by_name = true;
  for (int tries = 0;; ++tries, module = module_at(memory->modules, address, mode)) {
    if (module != nullptr && module->wants_image && tries == 0) {
      memory->readers.dispose_of_unreachable();
      reattach_image(memory, *module);
      continue;
    }
    if (module != nullptr) {
      if (const uint64_t found = memory->modules.find(*module, address, scope)) return found;
    }
    if (const uint64_t found = memory->generated.find(address, scope, mode)) return found;
    memory->readers.dispose_of_unreachable();
    if (module != nullptr && module->named && by_name && !depends_on_doubts(*module, address, scope)) {
      by_name = translate_in_module(memory, *module, address, scope, tries < 2);
    } else if (!translate_generated(memory, address, scope, mode)) {
      return 0;
    } else if (const uint64_t made = memory->generated.find(address, scope, mode)) {
      return made;
    }
  }
}

}  // namespace

uint64_t find_entry(uint64_t guest_address, Scope scope, Mode mode) {
  LockedMemory memory(process_memory);
  Module* module = module_at(memory->modules, guest_address, mode);
  uint64_t found = module != nullptr ? memory->modules.find(*module, guest_address, scope) : 0;
  if (found == 0) found = find_or_translate(memory, module, guest_address, scope, mode);
  // Another core may have written the code.
  asm volatile("isb" ::: "memory");
  return found;
}

uint64_t find_entry_near(uint64_t guest_address, Mode mode, uint64_t veneer) {
  const uint64_t entry = find_entry(guest_address, Scope::kFunctions, mode);
  if (entry == 0 || is_within_reach(veneer, entry)) return entry;
  LockedMemory memory(process_memory);
  // Only for generated code: a copy that asked for copies would in the end take in the whole module.
  const PrivateUnit* from = memory->arena.unit_at(veneer);
  const Module* module = module_at(memory->modules, guest_address, mode);
  if (from == nullptr || !from->is_generated() || module == nullptr || !module->named) return entry;
  // A copy takes the daemon about as long as this many samples' detours have taken.
  constexpr uint32_t kSamplesForEachCopy = 128;
  if (memory->generated.find(guest_address, Scope::kFunctions, mode) == 0 &&
      ++memory->distant_samples % kSamplesForEachCopy == 0)
    translate_in_module(memory, *module, guest_address, Scope::kFunctions, false);
  const uint64_t copy = memory->generated.find(guest_address, Scope::kFunctions, mode);
  asm volatile("isb" ::: "memory");
  return copy != 0 ? copy : entry;
}

void attach_image(LockedMemory& memory, const Module& module, int fd) {
  if (PerfMap::wanted) memory->perf_map.add_module(module.span, module.bias, fd);
  memory.while_unlocked([fd, file = module.file, use = image_user(module)] {
    cache::use_image_of_file(fd, file.identity, file.owner == 0, variant, use);
  });
}

void reattach_known_images(LockedMemory& memory) {
  defer_closing();
  for (Module* module : memory->modules.all()) {
    if (!module->named || !module->wants_image) continue;
    module->wants_image = !memory.while_unlocked(
        [&] { return cache::use_memo_of_module(module->name, variant, image_user(*module)); });
  }
  close_deferred();
}

}  // namespace transom::code
