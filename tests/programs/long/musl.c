#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

static void note(int number) { caught = number; }

static void* sleep_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  void* result = NULL;
  signal(SIGUSR1, note);
  raise(SIGUSR1);
  // musl cancels a thread by editing its signal context, and changes ids by signalling every thread.
  if (pthread_create(&thread, NULL, sleep_for_ever, NULL) || setuid(getuid()) || pthread_cancel(thread) ||
      pthread_join(thread, &result)) {
    return 1;
  }
  printf("%d %d %.18Lg %d\n", caught, result == PTHREAD_CANCELED, powl(strtold("2.5", NULL), 3),
         system("exit 3"));
  return 0;
}
