// Prints "answer ANSWER" with no C library, so that the whole of it is translated in an instant.
#include <sys/syscall.h>

#ifndef ANSWER
#define ANSWER 1
#endif

static long call(long number, long first, const void* second, long third) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
  return number;
}

__attribute__((noipa)) int answer(void) { return ANSWER; }

__attribute__((force_align_arg_pointer)) void _start(void) {
  char text[] = "answer ?\n";
  text[7] = (char)('0' + answer());
  call(SYS_write, 1, text, sizeof text - 1);
  call(SYS_exit, 0, 0, 0);
}
