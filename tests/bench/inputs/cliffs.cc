// Small x86-64 loops that each stress one thing, where a translator may be far slower than usual.
// Usage: cliffs LOOP ROUNDS SIZE [threaded]      It runs ROUNDS * SIZE rounds, if asked after starting a
// thread.
#include <dlfcn.h>
#include <immintrin.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cfenv>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#define OPAQUE [[gnu::noipa]]

extern "C" {
void switch_fiber(void** from, void* to);
int through_retpoline(int argument, int (*function)(int));
}
asm(R"(
  .text
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
through_retpoline:
  call 1f
2:pause
  lfence
  jmp 2b
1:mov %rsi, (%rsp)
  ret
)");

namespace {

// Where results go. All but the last are printed; x87's transcendentals differ between processors.
volatile double real;
volatile float single;
volatile long whole;
volatile long double extended;

constexpr int kLength = 1024;
float left[kLength], right[kLength], sums[kLength];
alignas(64) char buffer[1 << 16];

void forget_memory() { asm volatile("" ::: "memory"); }

// Floating point

OPAQUE void fill(float a, float b) {
  for (int i = 0; i < kLength; i++) {
    left[i] = a + i * a / 999;
    right[i] = b;
  }
}

void fill_with_nans(int every) {
  fill(1, 2);
  for (int i = 0; i < kLength; i += every) left[i] = NAN;
}

void fill_to_underflow() { fill(1e-30f, 1e-10f); }
void flush_to_zero() { _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }

OPAQUE void multiply_and_add(long rounds) {
  for (long round = 0; round < rounds; round++) {
    for (int i = 0; i < kLength; i++) sums[i] = left[i] * right[i] + sums[i] * 0.5f;
    forget_memory();
  }
}

[[gnu::target("avx2,fma")]] OPAQUE void fuse(long rounds) {
  for (long round = 0; round < rounds; round++) {
    for (int i = 0; i < kLength; i += 8) {
      _mm256_storeu_ps(sums + i, _mm256_fmadd_ps(_mm256_loadu_ps(left + i), _mm256_loadu_ps(right + i),
                                                 _mm256_loadu_ps(sums + i)));
    }
    forget_memory();
  }
}

OPAQUE float biquad(float x, float* state) {
  const float y = 0.2f * x + state[0];
  state[0] = 0.4f * x + 0.9f * y + state[1];
  state[1] = 0.2f * x - 0.3f * y;
  return y;
}

void filter(long rounds, float level, float start) {
  float state[2] = {start, start};
  for (long i = 0; i < rounds * 256; i++) single = biquad(i & 1 ? level : -level, state);
}

void call_libm(long rounds) {
  for (long i = 0; i < rounds * 20; i++) {
    real = i * 1e-3;
    real = sin(real) + exp(-real) + log(real + 1) + pow(real, 1.5);
  }
}

void test_exceptions(long rounds) {
  for (long i = 0; i < rounds * 50; i++) {
    feclearexcept(FE_ALL_EXCEPT);
    real = real + 1;
    whole = fetestexcept(FE_OVERFLOW);
  }
}

void change_rounding(long rounds) {
  for (long i = 0; i < rounds * 50; i++) {
    fesetround(FE_UPWARD);
    real = real + 1;
    fesetround(FE_TONEAREST);
  }
}

void sum_on_x87(long rounds) {
  long double sum = 0;
  for (long i = 1; i < rounds * 50; i++) sum += 1.0L / i * i;
  real = sum;
}

void call_x87_libm(long rounds) {
  for (long i = 1; i < rounds * 2; i++) {
    extended = i * 1e-3L;
    extended = expl(extended) + logl(extended) + sinl(extended);
  }
}

void reduce(long rounds, double (*remainder_of)(double, double)) {
  for (long i = 1; i < rounds * 20; i++) real = remainder_of(i * 1.7, 6.28);
}

void print_and_parse(long rounds) {
  for (long i = 1; i < rounds; i++) {
    snprintf(buffer, 64, "%f", i * 1.7);
    real = strtod(buffer, nullptr);
  }
}

// Integers and strings

[[gnu::target("bmi2")]] OPAQUE void permute_bits(long rounds) {
  uint64_t x = 1;
  for (long i = 0; i < rounds * 200; i++)
    x = _pext_u64(x * 0x9e3779b97f4a7c15 + i, 0x5555555555555555 ^ whole) +
        _pdep_u64(x, 0x7f7f7f7f7f7f7f7f ^ whole);
  whole = x;
}

void divide_128(long rounds) {
  uint64_t x = 12345678901234567;
  for (long i = 0; i < rounds * 200; i++) x = __uint128_t{x} * (x + i) % (0xffffffffffffffc5 + whole);
  whole = x;
}

[[gnu::target("avx2")]] OPAQUE void gather(long rounds) {
  forget_memory();
  __m256i x = _mm256_set1_epi32(1);
  for (long i = 0; i < rounds * 100; i++) x = _mm256_i32gather_epi32(reinterpret_cast<int*>(buffer), x, 4);
  whole = _mm256_extract_epi32(x, 0);
}

void scan(long rounds, long (*scanner)()) {
  memset(buffer, 'a', 1000);
  for (long i = 0; i < rounds * 4; i++) {
    forget_memory();
    whole = scanner();
  }
}

long spans() { return strcspn(buffer, ",;\n") + strspn(buffer, "abc"); }
long searches() {
  return strlen(buffer) + !memchr(buffer, 1, 1000) + !strstr(buffer, "xy") + !strrchr(buffer, 'q');
}

void compare_with_rep(long rounds) {
  for (long i = 0; i < rounds; i++) {
    const char *a = buffer, *b = buffer + 4096;
    long count = 256;
    asm volatile("repe cmpsb" : "+S"(a), "+D"(b), "+c"(count)::"memory", "cc");
    whole = count;
  }
}

// Memory

OPAQUE void increment_words(long rounds, char* start) {
  auto* words = reinterpret_cast<volatile uint64_t*>(start);
  for (long round = 0; round < rounds; round++)
    for (int i = 0; i < 256; i++) words[i] = words[i] + 1;
  whole = words[0];
}

OPAQUE void increment_atomically(long rounds, char* place) {
  auto* word = reinterpret_cast<uint32_t*>(place);
  for (long i = 0; i < rounds * 10; i++) __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
  whole = *word;
}

constexpr int kData = PROT_READ | PROT_WRITE;
constexpr int kCode = PROT_READ | PROT_EXEC;

char* map(size_t size, int protection) {
  void* memory = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) abort();
  return static_cast<char*>(memory);
}

// Neighbours differ, so that they are not merged.
char* map_alternately(size_t size, long number) { return map(size, number & 1 ? PROT_READ : kData); }

void map_many(long rounds) {
  for (long i = 0; i < rounds * 10; i++) map_alternately(4096, i);
}

void replace_mappings(long rounds) {
  const long count = rounds * 10;
  auto* mappings = new char*[count];
  for (long i = 0; i < count; i++) mappings[i] = map_alternately(4096, i);
  for (long i = 0; i < count; i++) {
    const long chosen = i * 7919 % count;
    munmap(mappings[chosen], 4096);
    mappings[chosen] = map_alternately(8192, chosen);
  }
  delete[] mappings;
}

void map_and_unmap(long rounds) {
  for (long i = 0; i < rounds * 10; i++) munmap(map(1 << 20, kData), 1 << 20);
}

void open_library(long rounds) {
  for (long i = 0; i < rounds; i++) {
    void* library = dlopen("libz.so.1", RTLD_NOW);
    whole = *reinterpret_cast<const char* (*)()>(dlsym(library, "zlibVersion"))();
    dlclose(library);
  }
}

// Generated code

void emit_adder(char* code, int amount) {
  memcpy(code, "\x8d\x87....\xc3", 7);  // lea amount(%rdi), %eax; ret
  memcpy(code + 2, &amount, 4);
}

void call_adder(char* code, int argument) { whole = reinterpret_cast<int (*)(int)>(code)(argument); }

void write_near_code(long rounds, size_t distance) {
  char* code = map(8192, kData | kCode);
  emit_adder(code, 1);
  auto* counter = reinterpret_cast<volatile int*>(code + distance);
  for (long i = 0; i < rounds * 100; i++) {
    call_adder(code, i);
    *counter = *counter + 1;
  }
}

void patch_code(long rounds) {
  char* code = map(8192, kData | kCode);
  for (long i = 0; i < rounds; i++) {
    emit_adder(code, i);
    for (int call = 0; call < 100; call++) call_adder(code, call);
  }
}

void append_code(long rounds, bool protects) {
  constexpr size_t kSize = 1 << 24;
  char* code = map(kSize, kData | kCode);
  for (long i = 0; i < rounds; i++) {
    if (protects) mprotect(code, kSize, kData);
    emit_adder(code + i * 16, i);
    if (protects) mprotect(code, kSize, kCode);
    for (int back = 0; back < 100; back++) call_adder(code + (i > back ? i - back : 0) * 16, back);
  }
}

// Control

void start_threads(long rounds) {
  for (long i = 0; i < rounds; i++) {
    std::thread([] {
      whole = snprintf(buffer, 64, "%ld %s", whole, "x");
      void* volatile block = malloc(whole + 10);
      free(block);
    }).join();
  }
}

OPAQUE void throw_from(int depth) {
  const std::string needs_cleaning(40, 'x');
  if (depth == 0) throw std::runtime_error("x");
  throw_from(depth - 1);
  whole = needs_cleaning.size();
}

void catch_exceptions(long rounds) {
  for (long i = 0; i < rounds; i++) {
    try {
      throw_from(5);
    } catch (const std::exception&) {
      whole = i;
    }
  }
}

jmp_buf landing;

OPAQUE void jump_from(int depth) {
  if (depth == 0) _longjmp(landing, 1);
  if (depth > 0) jump_from(depth - 1);
  whole = depth;
}

void jump_far(long rounds) {
  static long i;  // in memory, which a jump does not undo
  for (; i < rounds * 20; i++)
    if (!_setjmp(landing)) jump_from(5);
}

void swap_contexts(long rounds) {
  static ucontext_t caller, coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {buffer, 0, sizeof buffer};
  const auto yield_for_ever = [] {
    for (;;) swapcontext(&coroutine, &caller);
  };
  makecontext(&coroutine, yield_for_ever, 0);
  for (long i = 0; i < rounds * 10; i++) swapcontext(&caller, &coroutine);
}

void switch_fibers(long rounds) {
  static void *caller, *fiber;
  const auto yield_for_ever = [] {
    for (;;) switch_fiber(&fiber, caller);
  };
  auto* frame = reinterpret_cast<void (**)()>(buffer) + 8000;
  frame[6] = yield_for_ever;  // after the saved registers
  fiber = frame;
  for (long i = 0; i < rounds * 100; i++) switch_fiber(&caller, fiber);
}

void raise_signals(long rounds) {
  signal(SIGUSR1, [](int) { whole = whole + 1; });
  for (long i = 0; i < rounds; i++) raise(SIGUSR1);
}

// As a garbage collector's write barrier does.
void fault_and_resume(long rounds) {
  static char* const page = map(4096, kData);
  signal(SIGSEGV, [](int) { mprotect(page, 4096, kData); });
  for (long i = 0; i < rounds; i++) {
    mprotect(page, 4096, PROT_READ);
    *static_cast<volatile char*>(page) = 1;
  }
}

OPAQUE long descend(long depth) {
  if (depth == 0) return 0;
  const long below = descend(depth - 1);
  whole = below;
  return below + 1;
}

void recurse(long rounds, long depth) {
  for (long i = 0; i < rounds; i++) descend(depth);
}

void call_through_retpoline(long rounds) {
  for (long i = 0; i < rounds * 100; i++) whole = through_retpoline(i, [](int x) { return x + 1; });
}

// clang-format off
const std::map<std::string, void (*)(long)> kLoops = {
    {"sse",               [](long n) { fill(1, 2); multiply_and_add(n); }},
    {"sse-one-nan",       [](long n) { fill_with_nans(kLength); multiply_and_add(n); }},
    {"sse-some-nans",     [](long n) { fill_with_nans(10); multiply_and_add(n); }},
    {"sse-all-nans",      [](long n) { fill_with_nans(1); multiply_and_add(n); }},
    {"sse-infinities",    [](long n) { fill(1, INFINITY); multiply_and_add(n); }},
    {"sse-denormals",     [](long n) { fill_to_underflow(); multiply_and_add(n); }},
    {"sse-ftz",           [](long n) { flush_to_zero(); fill(1, 2); multiply_and_add(n); }},
    {"sse-ftz-underflow", [](long n) { flush_to_zero(); fill_to_underflow(); multiply_and_add(n); }},
    {"sse-round-up",      [](long n) { fesetround(FE_UPWARD); fill(1, 2); multiply_and_add(n); }},
    {"sse-traps",         [](long n) { feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW); fill(1, 2);
                                       multiply_and_add(n); }},
    {"fma",               [](long n) { fill(1, 2); fuse(n); }},
    {"fma-some-nans",     [](long n) { fill_with_nans(10); fuse(n); }},
    {"fma-ftz",           [](long n) { flush_to_zero(); fill(1, 2); fuse(n); }},
    {"fma-ftz-underflow", [](long n) { flush_to_zero(); fill_to_underflow(); fuse(n); }},
    {"biquad",            [](long n) { filter(n, 1, 0); }},
    {"biquad-nan",        [](long n) { filter(n, 1, NAN); }},
    {"biquad-ftz",        [](long n) { flush_to_zero(); filter(n, 1, 0); }},
    {"biquad-ftz-silence", [](long n) { flush_to_zero(); filter(n, 0, 1); }},
    {"libm",              call_libm},
    {"libm-ftz",          [](long n) { flush_to_zero(); call_libm(n); }},
    {"libm-round-up",     [](long n) { fesetround(FE_UPWARD); call_libm(n); }},
    {"fetestexcept",      test_exceptions},
    {"fesetround",        change_rounding},
    {"x87-sum",           sum_on_x87},
    {"x87-libm",          call_x87_libm},
    {"fmod",              [](long n) { reduce(n, fmod); }},
    {"remainder",         [](long n) { reduce(n, remainder); }},
    {"printf",            print_and_parse},
    {"pdep",              permute_bits},
    {"divide-128",        divide_128},
    {"gather",            gather},
    {"strspn",            [](long n) { scan(n, spans); }},
    {"strstr",            [](long n) { scan(n, searches); }},
    {"rep-cmpsb",         compare_with_rep},
    {"aligned",           [](long n) { increment_words(n, buffer); }},
    {"misaligned",        [](long n) { increment_words(n, buffer + 3); }},
    {"atomic",            [](long n) { increment_atomically(n, buffer); }},
    {"atomic-misaligned", [](long n) { increment_atomically(n, buffer + 2); }},
    {"atomic-across-16",  [](long n) { increment_atomically(n, buffer + 14); }},
    {"mmap-many",         map_many},
    {"mmap-churn",        replace_mappings},
    {"mmap-munmap",       map_and_unmap},
    {"dlopen",            open_library},
    {"jit",               [](long n) { write_near_code(n, 6000); }},
    {"jit-beside-data",   [](long n) { write_near_code(n, 2000); }},
    {"jit-patch",         patch_code},
    {"jit-append",        [](long n) { append_code(n, false); }},
    {"jit-mprotect",      [](long n) { append_code(n, true); }},
    {"short-threads",     start_threads},
    {"exceptions",        catch_exceptions},
    {"longjmp",           jump_far},
    {"swapcontext",       swap_contexts},
    {"fibers",            switch_fibers},
    {"signals",           raise_signals},
    {"write-barrier",     fault_and_resume},
    {"recursion",         [](long n) { recurse(n, 1000); }},
    {"recursion-deep",    [](long n) { recurse(n, 100'000); }},
    {"retpoline",         call_through_retpoline},
};
// clang-format on

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4 || !kLoops.contains(argv[1])) {
    fputs("Usage: cliffs LOOP ROUNDS SIZE [threaded]\n", stderr);
    return 2;
  }
  if (argc > 4) std::thread([] {}).join();
  kLoops.at(argv[1])(atol(argv[2]) * atol(argv[3]));
  printf("%a %a %ld\n", real, single, whole);
  fwrite(sums, sizeof sums, 1, stdout);
}
