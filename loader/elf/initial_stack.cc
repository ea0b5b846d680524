#include "loader/elf/initial_stack.h"

#include <cstring>

#include "loader/abi/guest_processor.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/code/process_memory.h"
#include "loader/memory/program_areas.h"

namespace transom::elf {
namespace {

constexpr size_t kRandomSize = 16;
constexpr size_t kAuxvWords = 2 * 24;
constexpr uint64_t kMinSignalStack = 1776;  // what Linux says with AVX

std::span<const char* const> up_to_null(const char* const* strings) {
  size_t count = 0;
  while (strings[count] != nullptr) ++count;
  return {strings, count};
}

template <typename Word>
InitialStack build_with(const StackContents& contents, std::string_view platform_name) {
  const std::span<const char* const> lists[] = {contents.leading_arguments,
                                                up_to_null(contents.arguments),
                                                up_to_null(contents.environment),
                                                {&contents.name, 1}};
  size_t text_size = 0;
  size_t words = 2 + kAuxvWords;
  for (const auto list : lists) {
    words += list.size();
    for (const char* text : list) text_size += std::strlen(text) + 1;
  }

  const Elf64_Phdr* stack_header = contents.headers->find(PT_GNU_STACK);
  const bool executable =
      stack_header != nullptr ? (stack_header->p_flags & PF_X) != 0 : contents.headers->is_32_bit();
  Range stack;
  {
    code::LockedMemory memory(code::process_memory);
    stack = memory::map_main_stack(memory->space, text_size + (sizeof(Word) * words),
                                   PROT_READ | PROT_WRITE | (executable ? PROT_EXEC : 0));
  }
  if (stack.empty()) fatal(kCannotRun, contents.name, ": no memory for its stack");

  uint64_t text = stack.end - 8 - text_size;
  const uint64_t platform = text - platform_name.size() - 1;
  const uint64_t random = platform - kRandomSize;
  InitialStack result = {.pointer = align_down(random - (sizeof(Word) * words), 16),
                         .arguments = {},
                         .environment = {},
                         .auxv = {}};
  auto* word = to_pointer<Word>(result.pointer);
  const auto copy = [&](std::span<const char* const> list) {
    for (const char* string : list) {
      const size_t size = std::strlen(string) + 1;
      std::memcpy(to_pointer(text), string, size);
      *word++ = std::exchange(text, text + size);
    }
    return text;
  };
  *word++ = lists[0].size() + lists[1].size();
  result.arguments.begin = text;
  copy(lists[0]);
  result.environment.begin = result.arguments.end = copy(lists[1]);
  *word++ = 0;
  const uint64_t name = result.environment.end = copy(lists[2]);
  copy(lists[3]);
  word[-1] = 0;
  std::memcpy(to_pointer(platform), platform_name.data(), platform_name.size());

  uint64_t inherited[AT_RANDOM + 1] = {};
  for (const uint64_t* pair = host.auxv; pair[0] != AT_NULL; pair += 2) {
    if (pair[0] < std::size(inherited)) inherited[pair[0]] = pair[1];
  }
  std::memcpy(to_pointer(random), to_pointer(inherited[AT_RANDOM]), kRandomSize);

  const Word* auxv = word;
  const auto add = [&](uint64_t type, uint64_t value) {
    *word++ = type;
    *word++ = value;
  };
  if (contents.vdso.entry != 0) add(AT_SYSINFO, contents.vdso.entry);
  if (contents.vdso.bias != 0) add(AT_SYSINFO_EHDR, contents.vdso.bias);
  add(AT_MINSIGSTKSZ, kMinSignalStack);
  add(AT_HWCAP, abi::kGuestHwcap);
  add(AT_PAGESZ, kGuestPageSize);
  add(AT_CLKTCK, inherited[AT_CLKTCK]);
  add(AT_PHDR, contents.program.program_headers);
  add(AT_PHENT, contents.headers->file().e_phentsize);
  add(AT_PHNUM, contents.headers->segments().size());
  add(AT_BASE, contents.linker_base);
  add(AT_FLAGS, 0);
  add(AT_ENTRY, contents.program.entry);
  for (const int type : {AT_UID, AT_EUID, AT_GID, AT_EGID, AT_SECURE}) add(type, inherited[type]);
  add(AT_RANDOM, random);
  add(AT_HWCAP2, abi::kGuestHwcap2);
  add(AT_EXECFN, name);
  add(AT_PLATFORM, platform);
  add(AT_NULL, 0);

  // The guest may overwrite its own.
  const size_t size = (word - auxv) * sizeof(Word);
  result.auxv = {static_cast<uint64_t*>(std::memcpy(allocate(size), auxv, size)), size / sizeof(uint64_t)};
  return result;
}

// Apart, so that a 64-bit launch does not have it among its pages.
[[gnu::cold, gnu::noinline]] InitialStack build_for_i386(const StackContents& contents) {
  return build_with<uint32_t>(contents, "i686");
}

}  // namespace

InitialStack build_stack(const StackContents& contents) {
  return contents.headers->is_32_bit() ? build_for_i386(contents) : build_with<uint64_t>(contents, "x86_64");
}

}  // namespace transom::elf
