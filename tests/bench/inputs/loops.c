// Numeric loops as a compiler vectorises them, or fails to: a Fourier transform, a filter, clustering, a sparse
// product, an escape-time fractal, and blending and comparing bytes.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSize = 4096, kTaps = 24, kCentres = 8, kRowLength = 9 };
static float real[2][kSize], imaginary[2][kSize], cosine[kSize / 2], sine[kSize / 2];
static float wave[kSize + kTaps], taps[kTaps], filtered[kSize], distance[kSize];
static int nearest[kSize], columns[kSize * kRowLength];
static double entries[kSize * kRowLength], vector[2][kSize];
static uint8_t front[4 * kSize], back[4 * kSize], alpha[4 * kSize];

// Stockham's form, which needs no reordering.
static void transform(void) {
  for (int run = kSize / 2, from = 0; run > 0; run /= 2, from ^= 1) {
    for (int start = 0; start < kSize / 2; start += run) {
      const float c = cosine[start], s = sine[start];
      const float *x = real[from] + 2 * start, *y = imaginary[from] + 2 * start;
      float *u = real[!from] + start, *v = imaginary[!from] + start;
#pragma GCC ivdep
      for (int i = 0; i < run; i++) {
        const float p = c * x[run + i] - s * y[run + i], q = s * x[run + i] + c * y[run + i];
        u[i] = x[i] + p;
        v[i] = y[i] + q;
        u[kSize / 2 + i] = x[i] - p;
        v[kSize / 2 + i] = y[i] - q;
      }
    }
  }
}

static void filter(void) {
  for (int i = 0; i < kSize; i++) filtered[i] = 0;
  for (int tap = 0; tap < kTaps; tap++)
    for (int i = 0; i < kSize; i++) filtered[i] += taps[tap] * wave[i + tap];
}

static void cluster(void) {
  for (int i = 0; i < kSize; i++) distance[i] = INFINITY;
  for (int centre = 0; centre < kCentres; centre++) {
    for (int i = 0; i < kSize; i++) {
      const float x = wave[i] - taps[centre], y = filtered[i] - taps[kCentres + centre];
      const float length = sqrtf(x * x + y * y), best = distance[i];
      nearest[i] += (length < best) * (centre - nearest[i]);
      distance[i] = length < best ? length : best;
    }
  }
}

static void multiply_sparse(double* restrict to, const double* restrict from) {
  for (int row = 0; row < kSize; row++) {
    double sum = 0.25;
    for (int i = row * kRowLength; i < (row + 1) * kRowLength; i++) sum += entries[i] * from[columns[i]];
    to[row] = sum;
  }
}

static int escape(double b) {
  int steps = 0;
  for (double a = -2; a < 0.5; a += 1.0 / 256) {
    double x = 0, y = 0;
    for (int i = 0; i < 40 && x * x + y * y < 4; i++, steps++) {
      const double next = x * x - y * y + a;
      y = 2 * x * y + b;
      x = next;
    }
  }
  return steps;
}

static int blend(void) {
  int difference = 0;
  for (int i = 0; i < 4 * kSize; i++) back[i] = (front[i] * alpha[i] + back[i] * (255 - alpha[i]) + 128) >> 8;
  for (int i = 0; i < 4 * kSize; i++) difference += abs(front[i] - back[i]);
  return difference;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (int i = 0; i < kSize / 2; i++) {
    cosine[i] = cosf(i * (float)(2 * M_PI / kSize));
    sine[i] = -sinf(i * (float)(2 * M_PI / kSize));
  }
  for (int i = 0; i < kSize + kTaps; i++) wave[i] = i * 7919 % 1009 / 500.0f - 1;
  for (int i = 0; i < kTaps; i++) taps[i] = (i * 7 % 11 - 5) / 8.0f;
  for (int i = 0; i < kSize * kRowLength; i++) {
    columns[i] = i * 7919 % kSize;
    entries[i] = 0.1 / (1 + i % 7);
  }
  for (int i = 0; i < 4 * kSize; i++) {
    front[i] = i * 31;
    alpha[i] = i % 61;
  }
  long total = 0;
  for (int round = 40 * atoi(argv[1]); round > 0; round--) {
    filter();
    cluster();
    for (int i = 0; i < kSize; i++) {
      real[0][i] = filtered[i];
      imaginary[0][i] = nearest[i];
    }
    transform();
    multiply_sparse(vector[round & 1], vector[~round & 1]);
    total += escape(round % 40 / 40.0) + blend();
  }
  printf("%ld %a %a %a\n", total, real[0][5], imaginary[0][77], vector[1][9]);
}
