// 32-bit system calls and segments in a 64-bit process.
#include <asm/ldt.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "tests/linux/guests/signal_tools.h"

enum { kWritev32 = 146, kGetpid32 = 20, kMremap32 = 163, kMmap2 = 192, kShmat32 = 397 };

static long call_32(long number, long first, long second, long third, long fourth, long fifth) {
  __asm__ volatile("sub $128, %%rsp; push %%rbp; xor %%ebp, %%ebp; int $0x80; pop %%rbp; add $128, %%rsp"
                   : "+a"(number)
                   : "b"(first), "c"(second), "d"(third), "S"(fourth), "D"(fifth)
                   : "memory", "cc");
  return number;
}

CASE(int80_takes_i386_numbers_and_structures) {
  const long kHighBits = 0x1234L << 32;
  CHECK(call_32(kGetpid32, 0, 0, 0, 0, 0) == getpid() && call_32(1000, 0, 0, 0, 0, 0) == -ENOSYS);
  uint32_t* low = (uint32_t*)call_32(kMmap2, 0, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  CHECK((uintptr_t)low >> 32 == 0);
  const uint32_t text = (uint32_t)(uintptr_t)strcpy((char*)low + 100, "abcd");
  memcpy(low, (uint32_t[]){text + 2, 2, text, 2}, 16);
  int ends[2];
  char bytes[5] = "";
  CHECK(pipe(ends) == 0 && call_32(kWritev32, ends[1] | kHighBits, (long)low | kHighBits, 2, 0, 0) == 4);
  CHECK(read(ends[0], bytes, 4) == 4 && strcmp(bytes, "cdab") == 0);
}

CASE(int80_maps_only_where_32_bits_reach) {
  char* first = (char*)call_32(kMmap2, 0, 32 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  *first = 7;
  const long moved = call_32(kMremap32, (long)first, 16 * kPage, 64 * kPage, MREMAP_MAYMOVE, 0);
  CHECK(moved >> 32 == 0 && moved != (long)first && *(char*)moved == 7);
  const int segment = shmget(IPC_PRIVATE, kPage, 0600);
  const long attached = call_32(kShmat32, segment, 0, 0, 0, 0);
  CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && attached >> 32 == 0 && *(char*)attached == 0);
}

CASE(the_local_table_gives_a_64_bit_process_segments) {
  uint32_t* low = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
  low[1] = 42;
  const struct user_desc segment = {
      .entry_number = 2, .base_addr = (uintptr_t)low, .limit = 99, .seg_32bit = 1};
  CHECK(syscall(SYS_modify_ldt, 0x11, &segment, sizeof segment) == 0);
  // The kernel gives this call's errors as unsigned numbers.
  CHECK(syscall(SYS_modify_ldt, 0x11, &segment, 1) == (unsigned)-EINVAL);
  uint32_t word = 0;
  __asm__ volatile("mov %1, %%gs; mov %%gs:4, %0" : "=r"(word) : "r"(2 << 3 | 7) : "memory");
  CHECK(word == 42);
}
