// Prints what a program finds when it starts.
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;
extern char _start[];
static char zeros[100000];

int main(int argc, char** argv) {
  for (int i = 0; i < argc; ++i) printf("[%s]\n", argv[i]);
  int sum = 0;
  for (size_t i = 0; i < sizeof zeros; ++i) sum |= ((volatile char*)zeros)[i];
  printf("bss %d, aligned %d, variable %s\n", sum, (size_t)argv % 16 == 8, getenv("SHOWN"));
  printf("page %lu, platform %s, name %s\n", getauxval(AT_PAGESZ), (char*)getauxval(AT_PLATFORM),
         (char*)getauxval(AT_EXECFN));
  printf("headers %d %d, entry %d, linker %d\n",
         getauxval(AT_PHDR) == (size_t)&__ehdr_start + __ehdr_start.e_phoff,
         getauxval(AT_PHNUM) == __ehdr_start.e_phnum, getauxval(AT_ENTRY) == (size_t)_start,
         getauxval(AT_BASE) != 0);
  return 7;
}
