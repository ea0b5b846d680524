// What only AMD's processors do.
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

#include "tests/processor/guests/scenes.h"

static void far_pointers(void) {
  // Read as Intel does, its selector would be a bad one.
  static struct __attribute__((packed)) {
    uint32_t offset;
    uint16_t selector;
    uint32_t beyond;
  } pointer = {0, 0x33, 0xffffffff};
  long pushed;
  __asm__ volatile(
      "movl $1f, (%1); rex64 ljmp *(%1); ud2\n"
      "1: movl $2f, (%1); sub $128, %%rsp; mov %%rsp, %0; rex64 lcall *(%1); ud2\n"
      "2: sub %%rsp, %0; lea 128(%%rsp, %0), %%rsp"
      : "=&r"(pushed)
      : "b"(&pointer)
      : "memory");
  pointer.offset = 0x80001234;
  pointer.selector = 0;
  long loaded = -1;
  __asm__ volatile("rex64 lgs (%1), %k0" : "+a"(loaded) : "b"(&pointer) : "memory");
  printf("pushed %ld, loaded %lx\n", pushed, loaded);
}

__attribute__((target("sse4a"))) static void bit_fields(void) {
  static volatile uint64_t first = 0x0123456789abcdef;
  static volatile uint64_t second = 0xf0e1d2c3b4a59687;
  const __m128i target = _mm_set1_epi64x((long long)first);
  int wrong = 0;
  for (unsigned length = 1; length <= 64; ++length) {
    for (unsigned at = 0; at + length <= 64; ++at) {
      const uint64_t mask = UINT64_MAX >> (64 - length);
      const long long field = (at << 8 | length % 64) | 0xc0c0;  // the upper bits do not count
      wrong += (uint64_t)_mm_extract_si64(target, _mm_cvtsi64_si128(field))[0] != (first >> at & mask);
      wrong += (uint64_t)_mm_insert_si64(target, _mm_set_epi64x(field, (long long)second))[0] !=
               ((first & ~(mask << at)) | (second & mask) << at);
    }
  }
  printf("%d wrong, %llx %llx\n", wrong, _mm_extracti_si64(target, 12, 8)[0],
         _mm_inserti_si64(target, _mm_cvtsi64_si128((long long)second), 12, 8)[0]);
}

__attribute__((target("sse4a,clzero"))) static void streaming_stores(void) {
  static _Alignas(64) char lines[192];
  memset(lines, 'x', sizeof lines);
  _mm_clzero(lines + 100);
  _mm_mfence();
  __asm__ volatile("" : : "r"(lines) : "memory");
  printf("%zu %zu, ", strlen(lines), (size_t)((char*)memchr(lines + 64, 'x', 128) - lines));
  static volatile double doubles[2];
  static volatile float floats[2];
  _mm_stream_sd((double*)doubles, _mm_set1_pd(1.5));
  _mm_stream_ss((float*)floats, _mm_set1_ps(2.5F));
  _mm_mfence();
  printf("%g %g %g %g\n", doubles[0], doubles[1], floats[0], floats[1]);
}

int main(int argc, char** argv) {
  SCENE(far_pointers);
  SCENE(bit_fields);
  SCENE(streaming_stores);
  return 2;
}
