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

CASE(thread_around_exec) {
  thread();
  EXPECT(execl("/proc/self/exe", "ordering", "thread", NULL) == 0);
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

// Each half of this lies in its own 16 bytes.
typedef union __attribute__((packed)) {
  uint64_t whole;
  uint32_t half[2];
} Split;
static const uint64_t kOneInEachHalf = 0x100000001;
enum { kSplitAdditions = 1000 };
static int finished;

static uint64_t add_to_each_half(void* split) {
  return __atomic_fetch_add((uint64_t*)split, kOneInEachHalf, __ATOMIC_SEQ_CST);
}

static void* watch_halves(void* argument) {
  const volatile Split* split = argument;
  while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {
    for (int first = 0; first < 2; ++first) {
      const uint32_t earlier = split->half[first];
      EXPECT(split->half[1 - first] >= earlier);
    }
  }
  return NULL;
}

CASE(split_against_plain) {
  Split* split = (Split*)(bytes + 12);
  pthread_t other;
  EXPECT(pthread_create(&other, NULL, watch_halves, split) == 0);
  for (int i = 0; i < kSplitAdditions; ++i) {
    EXPECT(add_to_each_half(split) == i * kOneInEachHalf);
    if (i % 8 == 0) usleep(100);
  }
  __atomic_store_n(&finished, 1, __ATOMIC_RELAXED);
  EXPECT(pthread_join(other, NULL) == 0);
}

CASE(split_between_processes) {
  uint8_t* page = mmap(NULL, kPage, kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  __atomic_fetch_add(page, 1, __ATOMIC_SEQ_CST);
  while (*(volatile uint8_t*)page != 2) sched_yield();
  for (int i = 0; i < kAdditions; ++i) EXPECT(add_to_each_half(page + 12) % kOneInEachHalf == 0);
  if (child == 0) _exit(0);
  int status = 1;
  EXPECT(wait(&status) == child && status == 0);
  EXPECT(add_to_each_half(page + 12) == 2 * kAdditions * kOneInEachHalf);
}

static void* sleep_often(void* unused) {
  while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) EXPECT(usleep(20) == 0);
  return unused;
}

CASE(split_beside_sleeper) {
  pthread_t other;
  EXPECT(pthread_create(&other, NULL, sleep_often, NULL) == 0);
  for (int i = 0; i < kAdditions; ++i) add_to_each_half(bytes + 12);
  __atomic_store_n(&finished, 1, __ATOMIC_RELAXED);
  EXPECT(pthread_join(other, NULL) == 0);
}

CASE(hot_misaligned_access) {
  thread();
  volatile uint64_t* volatile place = (volatile uint64_t*)(bytes + 13);
  for (int i = 0; i < 100000; ++i) *place += 1;
  EXPECT(*place == 100000);
}
