// Awkward data for the instructions that have a quick way and a general one.
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/processor/guests/scenes.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static uint64_t digest;

static void mix(uint64_t word) {
  digest = (digest ^ word) * 0x9e3779b97f4a7c15;
  digest ^= digest >> 32;
}

static uint64_t next_random(void) {
  static uint64_t state = 1;
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

// Zeros, denormals, factors whose products lie on either side of the least normal number, the greatest number,
// infinity and NaNs. As singles and as doubles; the last double narrows to just under the least normal single.
static const uint64_t kEdges[] = {
    0x0000000080000000, 0x8000000000000001, 0x0080000100800001, 0x3f7ffffe3f7fffff, 0x0010000000000001,
    0x3feffffffffffffe, 0x3fefffffffffffff, 0x8010000000000000, 0x1f00000080800000, 0x7f7fffffff800000,
    0xfff0000000000000, 0x7fefffffffffffff, 0x7ff800007fc00005, 0xfff40000ffa00007, 0x380fffffffffffff,
};

// Each is a run of its own, with no load of MXCSR before it.
#define TRY(instruction)                                                  \
  do {                                                                    \
    uint64_t result[2];                                                   \
    asm volatile("vmovdqa %3, %%xmm0;" instruction "; vmovdqu %%xmm0, %0" \
                 : "=m"(result)                                           \
                 : "x"(a), "x"(b), "x"(c)                                 \
                 : "xmm0");                                               \
    mix(result[0]), mix(result[1]);                                       \
  } while (0)
#define TRY_SHAPES(name)         \
  TRY(name "ps %2, %1, %%xmm0"); \
  TRY(name "pd %2, %1, %%xmm0"); \
  TRY(name "ss %2, %1, %%xmm0"); \
  TRY(name "sd %2, %1, %%xmm0")

static void compute(__m128i a, __m128i b, __m128i c) {
  TRY_SHAPES("vmul");
  TRY_SHAPES("vfmadd231");
  TRY_SHAPES("vfnmsub213");
  TRY_SHAPES("vsub");
  if (_mm_getcsr() & _MM_MASK_DIV_ZERO) {
    TRY_SHAPES("vdiv");
  }
  TRY_SHAPES("vmin");
  TRY("vfmaddsub231ps %2, %1, %%xmm0");
  TRY("vcvtpd2ps %1, %%xmm0");
  TRY("vmovdqu %%xmm0, %0; vcvtps2ph $4, %1, %0; vmovdqu %0, %%xmm0");
  TRY("vcvtsd2ss %2, %1, %%xmm0");
  TRY("vmulps %2, %1, %%xmm0; vmaxps %3, %%xmm0, %%xmm0; vaddps %1, %%xmm0, %%xmm0; vsqrtps %%xmm0, %%xmm0");
}

static void floats(void) {
  enum { kDefault = 0x1f80, kDaz = 0x40, kFtz = 0x8000, kUp = 0x4000, kDivideMask = 0x200 };
  static const unsigned kModes[] = {0, kFtz | kDaz, kFtz | kDaz | kUp, kFtz, kDaz, kDivideMask};
  for (size_t mode = 0; mode < COUNT(kModes); mode++) {
    digest = 0;
    _mm_setcsr(kDefault ^ kModes[mode]);
    for (size_t i = 0; i < COUNT(kEdges) * COUNT(kEdges) * COUNT(kEdges); i++) {
      compute(_mm_set1_epi64x((long)kEdges[i % COUNT(kEdges)]),
              _mm_set1_epi64x((long)kEdges[i / COUNT(kEdges) % COUNT(kEdges)]),
              _mm_set1_epi64x((long)kEdges[i / COUNT(kEdges) / COUNT(kEdges)]));
      if (mode != 0) mix(_mm_getcsr());
    }
    _mm_setcsr(kDefault);
    printf("%016lx\n", digest);
  }
}

static void report_and_leave(int number, siginfo_t* info, void* context) {
  (void)context;
  printf("signal %d code %d\n", number, info->si_code);
  exit(0);
}

static void tiny_half(void) {
  on_signal(SIGFPE, report_and_leave);
  _mm_setcsr(_mm_getcsr() & ~_MM_MASK_UNDERFLOW);
  static volatile float tiny = 0x1p-20F;
  printf("%x\n", _cvtss_sh(tiny, 0));
}

// Each string ends at an unmapped page, which the count reaches into.
static void searches(void) {
  char* pages = mmap(NULL, (size_t)4 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + kPage, kPage, PROT_NONE);
  mprotect(pages + 3 * kPage, kPage, PROT_NONE);
  int wrong = 0;
  for (long length = 1; length < 40; length++) {
    for (long end = 0; end < length; end++) {
      char* const first = memset(pages + kPage - length, 0x81, length);
      char* const second = memset(pages + 3 * kPage - length, 0x81, length);
      second[end] = 0;
      char* a = first;
      char* b = second;
      long count = 100;
      _Bool above;
      asm volatile("repe cmpsb" : "+S"(a), "+D"(b), "+c"(count), "=@cca"(above) : : "memory");
      wrong += !above || a != first + end + 1 || b != second + end + 1 || count != 99 - end;
      b = second, count = -1;
      asm volatile("repne scasb" : "+D"(b), "+c"(count) : "a"(0) : "memory", "cc");
      wrong += b != second + end + 1 || count != -2 - end;
      b = first, count = length;
      _Bool equal;
      asm volatile("repe scasb" : "+D"(b), "+c"(count), "=@ccz"(equal) : "a"(0x81) : "memory");
      wrong += !equal || b != first + length || count != 0;
    }
  }
  printf("%d wrong\n", wrong);
}

static void sets(void) {
  for (int i = 0; i < 4000; i++) {
    unsigned char bytes[2][16];
    for (int k = 0; k < 32; k++) bytes[k / 16][k % 16] = (next_random() % (4 + i % 40)) * 7;
    const __m128i set = _mm_loadu_si128((const __m128i*)bytes[0]);
    const __m128i text = _mm_loadu_si128((const __m128i*)bytes[1]);
#define SEARCH(control)                                                               \
  mix(_mm_cmpistri(set, text, control) | _mm_cmpistrc(set, text, control) << 5 |      \
      _mm_cmpistro(set, text, control) << 6 | _mm_cmpistrs(set, text, control) << 7 | \
      _mm_cmpistrz(set, text, control) << 8)
    SEARCH(0x00), SEARCH(0x12), SEARCH(0x22), SEARCH(0x30);
  }
  printf("%016lx\n", digest);
}

static void gathers(void) {
  static long table[64];
  for (size_t i = 0; i < COUNT(table); i++) table[i] = (long)next_random();
  const long* middle = table + COUNT(table) / 2;
  const __m256i dwords = _mm256_setr_epi32(3, -7, 0, 21, -30, 5, 5, -1);
  const __m256i qwords = _mm256_setr_epi64x(-9, 30, 2, -1);
  const __m256i results[] = {
      _mm256_i32gather_epi32((const int*)middle, dwords, 4),
      _mm256_i32gather_epi32((const int*)middle, dwords, 1),
      _mm256_i32gather_epi32((const int*)middle, dwords, 8),
      _mm256_i32gather_epi64((const long long*)middle, _mm256_castsi256_si128(dwords), 8),
      _mm256_i64gather_epi64((const long long*)middle, qwords, 8),
      _mm256_i64gather_epi64((const long long*)middle, qwords, 1),
      _mm256_zextsi128_si256(_mm256_i64gather_epi32((const int*)middle, qwords, 4)),
      _mm256_zextsi128_si256(_mm_i64gather_epi32((const int*)middle, _mm256_castsi256_si128(qwords), 4)),
      _mm256_zextsi128_si256(_mm_i32gather_epi64((const long long*)middle, _mm256_castsi256_si128(dwords), 8)),
  };
  for (size_t i = 0; i < 4 * COUNT(results); i++) mix(results[i / 4][i % 4]);
  printf("%016lx\n", digest);
}

// Long doubles whose significands are runs of ones and zeros, so that roundings carry and sums cancel.
static long double awkward_long_double(void) {
  union {
    struct {
      uint64_t significand;
      uint16_t head;
    };
    long double value;
  } number = {{(next_random() % 2 ? ~0UL << next_random() % 64 : next_random() % 4) | 1UL << 63, 0}};
  const uint64_t spread = next_random() % 2 ? 3 : 140;
  number.head = 0x3fff + next_random() % spread;
  number.head |= next_random() % 2 << 15;
  return next_random() % 16 == 0 ? number.value * 0 : number.value;
}

static void long_doubles(void) {
  for (int i = 0; i < 20000; i++) {
    const long double a = awkward_long_double();
    const long double b = awkward_long_double();
    if (i % 4 == 0) asm volatile("fnclex");
    const volatile long double results[] = {a + b, a - b, a * b, a / b, 1 / a * a, (double)(a - b)};
    uint16_t status;
    asm volatile("fnstsw %0" : "=a"(status) : : "memory");
    mix((status & 0x3f) | (a < b) << 8);
    for (size_t k = 0; k < COUNT(results); k++) {
      uint64_t words[2] = {0};
      memcpy(words, (const void*)&results[k], 10);
      mix(words[0]), mix(words[1]);
    }
  }
  printf("%016lx\n", digest);
}

int main(int argc, char** argv) {
  SCENE(floats);
  SCENE(tiny_half);
  SCENE(searches);
  SCENE(sets);
  SCENE(gathers);
  SCENE(long_doubles);
  return 2;
}
