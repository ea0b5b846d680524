// Changes what a library's calls of its own functions lead to, and interrupts them.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { kPage = 4096 };

static int (*both)(const int*);
static char* leaf;
static const int kOne = 1;

static void* page_of(void* address) { return (char*)address - (uintptr_t)address % kPage; }

// The word of the library's GOT that is for `leaf`.
static void** find_slot(void* library) {
  struct link_map* map = NULL;
  dlinfo(library, RTLD_DI_LINKMAP, (void*)&map);
  uintptr_t tags[DT_NUM] = {};
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
  }
  for (int plt = 0; plt < 2; ++plt) {
    const ElfW(Rela)* table = (const ElfW(Rela)*)tags[plt ? DT_JMPREL : DT_RELA];
    for (size_t i = 0; i < tags[plt ? DT_PLTRELSZ : DT_RELASZ] / sizeof *table; ++i) {
      const ElfW(Sym)* symbol = (const ElfW(Sym)*)tags[DT_SYMTAB] + ELF64_R_SYM(table[i].r_info);
      if (strcmp((const char*)tags[DT_STRTAB] + symbol->st_name, "leaf") == 0)
        return (void**)(map->l_addr + table[i].r_offset);
    }
  }
  return NULL;
}

static int replacement(const int* number) { return *number + 40; }

static void allow_access(int number, siginfo_t* info, void* context) {
  const greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  Dl_info caller = {};
  const int in_leaf = (uintptr_t)((char*)registers[REG_RIP] - leaf) < 16;
  mprotect(page_of(info->si_addr), kPage, PROT_READ | PROT_WRITE);
  if (in_leaf) dladdr(*(void**)registers[REG_RSP], &caller);
  printf("signal %d %s\n", number, in_leaf ? caller.dli_sname : "elsewhere");
}

int main(int count, char** words) {
  void* library = count == 2 ? dlopen(words[1], RTLD_LAZY) : NULL;
  if (library == NULL) return 2;
  both = (int (*)(const int*))dlsym(library, "both");
  leaf = dlsym(library, "leaf");
  for (int i = 0; i < 2; ++i) printf("bound: %d\n", both(&kOne));

  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow_access, .sa_flags = SA_SIGINFO}, NULL);
  printf("fault in the leaf: %d\n", both(mmap(NULL, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));

  void** slot = find_slot(library);
  mprotect(page_of((void*)slot), kPage, PROT_NONE);
  printf("unreadable: %d\n", both(&kOne));

  void* const before = *slot;
  *slot = (void*)replacement;
  printf("rewritten: %d\n", both(&kOne));
  *slot = before;
  printf("restored: %d\n", both(&kOne));
  return 0;
}
