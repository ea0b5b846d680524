// For `inspect --check`: a program with AVX-512 code that it runs, asks about first, or never calls.
__attribute__((noinline)) void never_called(void) { __asm__ volatile("vpord %zmm0, %zmm0, %zmm0"); }

__attribute__((noinline)) static void if_supported(void) { __asm__ volatile("vpandd %zmm0, %zmm0, %zmm0"); }

#ifdef DOES_NOT_ASK
__attribute__((noinline)) static void regardless(void) { __asm__ volatile("vpxord %zmm0, %zmm0, %zmm0"); }
#endif

int main(int count, char** words) {
  (void)count, (void)words;
#ifdef DOES_NOT_ASK
  if (count > 1) regardless();
#endif
  if (__builtin_cpu_supports("avx512f")) if_supported();
}
