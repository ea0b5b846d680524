// A program whose functions are each reached in one known way.
#include <stdio.h>

static int first_in_table(void) { return puts("first"); }
static int second_in_table(void) { return puts("second"); }
__attribute__((constructor)) static void constructor(void) { puts("constructor"); }
__attribute__((noipa)) static int only_called(void) { return puts("called"); }

int (*table[])(void) = {first_in_table, second_in_table};

int main(int count, char** arguments) {
  (void)arguments;
  return table[count & 1]() + only_called();
}
