// Two threads multiply matrices with OpenBLAS. Its own pool would spin while it waits, which no count repeats.
// Usage: matrices ROUNDS
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

void cblas_dgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                 const double* a, int a_stride, const double* b, int b_stride, double beta, double* c,
                 int c_stride);

enum { kRowMajor = 101, kNotTransposed = 111, kSide = 256 };
static double a[kSide][kSide], b[kSide][kSide], product[kSide][kSide];
static int rounds;

static void* multiply_half(void* first_row) {
  for (int round = 0; round < rounds; round++) {
    cblas_dgemm(kRowMajor, kNotTransposed, kNotTransposed, kSide / 2, kSide, kSide, 1, a[(size_t)first_row],
                kSide, b[0], kSide, 1, product[(size_t)first_row], kSide);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  rounds = 4 * atoi(argv[1]);
  // Small whole numbers, so that the kernel chosen for the processor does not change the sums.
  for (int i = 0; i < kSide; i++) {
    for (int j = 0; j < kSide; j++) {
      a[i][j] = (i + 3 * j) % 23 - 11;
      b[i][j] = i * j % 17;
    }
  }
  pthread_t other;
  if (pthread_create(&other, NULL, multiply_half, (void*)(kSide / 2)) != 0) return 1;
  multiply_half(NULL);
  pthread_join(other, NULL);
  double trace = 0;
  for (int i = 0; i < kSide; i++) trace += product[i][i];
  printf("%.0f\n", trace);
}
