#include "loader/code/lookup.h"

#include "loader/base/descriptor.h"
#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"

namespace transom::code {
namespace {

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
  const Status status = ask(memory, request, ticket, reply);
  Module* still = memory->modules.by_serial(serial);
  if (still != nullptr && still->complete()) {
    if (status == Status::kUnit) memory->generated.add_module_unit({reply.begin(), reply.size()}, scope);
    if (status == Status::kUnknownModule) still->named = false;
  }
  reply.reset();
  return status == Status::kInImage || status == Status::kUnit;
}

// False if there is nothing to run there.
bool translate_generated(LockedMemory& memory, uint64_t address, Scope scope) {
  memory->aliases.settle_views(address);
  Window window = memory->generated.choose_window(address, scope);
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
    if (ask(memory, request, {bytes.begin(), window.range.size()}, reply) != Status::kUnit) {
      fatal(kCannotRun, "cannot translate the code at 0x", Hex{address}, ": ",
            std::string_view(reinterpret_cast<const char*>(reply.begin()), reply.size()));
    }
    memory->generated.add_unit({reply.begin(), reply.size()}, address, window, bytes.begin());
    reply.reset();
  }
  bytes.reset();
  return readable;
}

[[gnu::noinline]] uint64_t find_or_translate(LockedMemory& memory, uint64_t address, Scope scope) {
  bool by_name = true;
  for (int tries = 0;; ++tries) {
    Module* module = memory->modules.at(address);
    if (module != nullptr && module->wants_image && tries == 0) {
      memory->readers.dispose_of_unreachable();
      reattach_image(memory, *module);
      continue;
    }
    if (module != nullptr && module->image != nullptr) {
      if (const uint64_t found = module->image->find(address, scope)) return found;
    }
    if (const uint64_t found = memory->generated.find(address, scope)) return found;
    memory->readers.dispose_of_unreachable();
    if (module != nullptr && module->named && by_name) {
      by_name = translate_in_module(memory, *module, address, scope, tries < 2);
    } else if (!translate_generated(memory, address, scope)) {
      return 0;
    }
  }
}

}  // namespace

uint64_t find_entry(uint64_t guest_address, Scope scope) {
  LockedMemory memory(process_memory);
  const Module* module = memory->modules.at(guest_address);
  uint64_t found =
      module != nullptr && module->image != nullptr ? module->image->find(guest_address, scope) : 0;
  if (found == 0) found = find_or_translate(memory, guest_address, scope);
  // Another core may have written the code.
  asm volatile("isb" ::: "memory");
  return found;
}

uint64_t find_entry_near(uint64_t guest_address, uint64_t veneer) {
  const uint64_t entry = find_entry(guest_address, Scope::kFunctions);
  if (entry == 0 || is_within_reach(veneer, entry)) return entry;
  LockedMemory memory(process_memory);
  // Only for generated code: a copy that asked for copies would in the end take in the whole module.
  const PrivateUnit* from = memory->arena.unit_at(veneer);
  const Module* module = memory->modules.at(guest_address);
  if (from == nullptr || from->source == nullptr || module == nullptr || !module->named) return entry;
  // A copy takes the daemon about as long as this many samples' detours have taken.
  constexpr uint32_t kSamplesForEachCopy = 128;
  if (memory->generated.find(guest_address, Scope::kFunctions) == 0 &&
      ++memory->distant_samples % kSamplesForEachCopy == 0)
    translate_in_module(memory, *module, guest_address, Scope::kFunctions, false);
  const uint64_t copy = memory->generated.find(guest_address, Scope::kFunctions);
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
