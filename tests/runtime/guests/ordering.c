#include <fcntl.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "tests/runtime/guests/cases.h"

static void* nothing(void* unused) { return unused; }

CASE(alone) {
  if (vfork() == 0) _exit(0);
  if (fork() == 0) kill(getpid(), SIGKILL);
  while (wait(NULL) > 0) {
  }
}

CASE(thread) {
  pthread_t other;
  EXPECT(pthread_create(&other, NULL, nothing, NULL) == 0 && pthread_join(other, NULL) == 0);
}

CASE(shared_memory) { EXPECT(mmap(NULL, kPage, kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED); }

CASE(shared_file) {
  EXPECT(mmap(NULL, kPage, PROT_READ, MAP_SHARED, memfd_create("shared", 0), 0) != MAP_FAILED);
}

CASE(system_v) {
  const int id = shmget(IPC_PRIVATE, kPage, 0600);
  EXPECT(shmat(id, NULL, 0) != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
}

static _Alignas(64) uint8_t bytes[128];

#define TRY_EVERY_FORM(Type, at)                                                            \
  do {                                                                                      \
    Type* const place = (Type*)(at);                                                        \
    const Type pattern = (Type)0x8877665544332211;                                          \
    *(volatile Type*)place = pattern;                                                       \
    EXPECT(*(volatile Type*)place == pattern);                                              \
    EXPECT(__atomic_exchange_n(place, (Type) - 1, __ATOMIC_SEQ_CST) == pattern);            \
    EXPECT(__atomic_fetch_add(place, 7, __ATOMIC_SEQ_CST) == (Type) - 1);                   \
    __atomic_fetch_or(place, pattern, __ATOMIC_SEQ_CST);                                    \
    __atomic_fetch_and(place, (Type)~2, __ATOMIC_SEQ_CST);                                  \
    __atomic_fetch_xor(place, 4, __ATOMIC_SEQ_CST);                                         \
    EXPECT(__sync_val_compare_and_swap(place, 0, 1) == pattern);                            \
    EXPECT(__sync_bool_compare_and_swap(place, pattern, 0) && *(volatile Type*)place == 0); \
  } while (0)

CASE(misaligned) {
  thread();
  for (int offset = 49; offset < 64; ++offset) {
    memset(bytes, 0xa5, sizeof bytes);
    TRY_EVERY_FORM(uint16_t, bytes + offset);
    TRY_EVERY_FORM(uint32_t, bytes + offset);
    TRY_EVERY_FORM(uint64_t, bytes + offset);
    EXPECT(bytes[offset - 1] == 0xa5 && bytes[offset + 8] == 0xa5);
  }
}

enum { kAdditions = 2000 };
static void* add_often(void* counter) {
  for (int i = 0; i < kAdditions; ++i) __atomic_fetch_add((uint32_t*)counter, 0x101, __ATOMIC_SEQ_CST);
  return NULL;
}

CASE(contended) {
  for (int offset = 1; offset < 16; offset += 14) {
    pthread_t other;
    EXPECT(pthread_create(&other, NULL, add_often, bytes + offset) == 0);
    add_often(bytes + offset);
    EXPECT(pthread_join(other, NULL) == 0 && *(volatile uint32_t*)(bytes + offset) == 2 * kAdditions * 0x101);
  }
}

CASE(hot_misaligned_access) {
  thread();
  volatile uint64_t* volatile place = (volatile uint64_t*)(bytes + 13);
  for (int i = 0; i < 100000; ++i) *place += 1;
  EXPECT(*place == 100000);
}
