#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

int main(void) {
  printf("real %u effective %u secure %lu\n", getuid(), geteuid(), getauxval(AT_SECURE));
  return 0;
}
