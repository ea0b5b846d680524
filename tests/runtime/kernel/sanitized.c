// A correct program, or with an argument one that has that fault. `run` builds it with each sanitizer.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* fault = "";
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int count;
static int added;
static volatile int lingers = 1;  // until a debugger clears it

static int has(const char* name) { return strcmp(fault, name) == 0; }

static void add(void) {
  if (!has("race")) pthread_mutex_lock(&lock);
  ++count;
  if (!has("race")) pthread_mutex_unlock(&lock);
}

// It is still asleep when the leak check runs, and holds the only pointer to its block.
static void* hold_block(void* unused) {
  char* volatile block = malloc(99);
  add();
  __atomic_store_n(&added, 1, __ATOMIC_RELAXED);
  while (block != NULL) pause();
  return unused;
}

static void use_blocks(void) {
  for (int i = 0; i < 10; ++i) {
    char* volatile block = malloc(10);
    block[has("overflow") ? 10 : 9] = 1;
    if (block[has("uninitialised") ? 0 : 9] == 7) puts("seven");
    if (!has("leak")) free(block);
  }
}

int main(int word_count, char** words) {
  if (word_count > 1) fault = words[1];
  pthread_t thread;
  if (pthread_create(&thread, NULL, hold_block, NULL) != 0) return 2;
  while (!__atomic_load_n(&added, __ATOMIC_RELAXED)) usleep(1000);
  add();
  use_blocks();
  if (has("crash")) abort();
  if (has("linger") && write(STDOUT_FILENO, "ready\n", 6) > 0) {
    while (lingers) usleep(100000);
  }
  return (has("wrap") ? INT_MAX : 0) + count == 2 ? 0 : 3;
}
