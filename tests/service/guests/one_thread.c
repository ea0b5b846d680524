#include <pthread.h>
#include <stdio.h>

static void* greet(void* unused) {
  puts("thread");
  return unused;
}

int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, greet, NULL) != 0 || pthread_join(thread, NULL) != 0;
}
