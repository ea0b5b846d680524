// Runs generated code that holds the first four characters of its argument: mov $..., %eax; ret
#include <string.h>
#include <sys/mman.h>

int main(int count, char** arguments) {
  char* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\xb8....\xc3", 6);
  memcpy(code + 1, arguments[count - 1], 4);
  const int result = ((int (*)(void))code)();
  return memcmp(&result, code + 1, 4) != 0;
}
