// Starts as many threads as its argument says. Each works a little, and is still there when the program exits.
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_barrier_t done;

static int compare(const void* a, const void* b) { return strcmp(a, b); }

static void* work(void* unused) {
  char words[64][16];
  for (int i = 0; i < 64; ++i) snprintf(words[i], sizeof words[i], "%g", i * 7919 % 64 / 8.0);
  qsort(words, 64, sizeof words[0], compare);
  regex_t pattern;
  if (regcomp(&pattern, "^[0-9]+([.][0-9]*)?$", REG_EXTENDED) || regexec(&pattern, words[9], 0, NULL, 0))
    abort();
  pthread_barrier_wait(&done);
  pause();
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const unsigned count = strtoul(argv[1], NULL, 10);
  pthread_barrier_init(&done, NULL, count + 1);
  // Stacks of the usual size get huge pages by chance.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  for (unsigned i = 0; i < count; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, &attributes, work, NULL) != 0) return 1;
  }
  pthread_barrier_wait(&done);
  return 0;
}
