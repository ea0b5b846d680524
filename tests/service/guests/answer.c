// Prints "answer 1". Given a path, it first says "ready" and waits for that file, and only then runs most of
// its code. A second argument is a folder to make its root first.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

int main(int count, char** arguments) {
  if (count > 2 && chroot(arguments[2]) != 0) return 1;
  if (count > 1) {
    if (write(STDOUT_FILENO, "ready\n", 6) != 6) return 1;
    while (access(arguments[1], F_OK) != 0) usleep(2000);
  }
  int numbers[] = {900, 1, 0};
  qsort(numbers, 3, sizeof numbers[0], compare);
  printf("answer %d\n", numbers[1]);
  return 0;
}
