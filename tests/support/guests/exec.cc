// Becomes the command in its arguments, as a translator would that let a child escape.
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc == 1) return std::puts("end of the chain") < 0 ? 1 : 0;
  execv(argv[1], argv + 1);
  return 126;
}
