// A matrix product, a stencil and gravity between a few bodies.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSide = 96, kBodies = 32 };
static double a[kSide][kSide], b[kSide][kSide], product[kSide][kSide];
static float heat[2][kSide][kSide];
static double position[kBodies][3], velocity[kBodies][3];

static void multiply(void) {
  for (int i = 0; i < kSide; i++)
    for (int k = 0; k < kSide; k++)
      for (int j = 0; j < kSide; j++) product[i][j] += a[i][k] * b[k][j];
}

static void diffuse(float (*restrict to)[kSide], float (*restrict from)[kSide]) {
  for (int i = 1; i < kSide - 1; i++)
    for (int j = 1; j < kSide - 1; j++)
      to[i][j] = 0.6f * from[i][j] + 0.1f * (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
}

static void attract(void) {
  for (int i = 0; i < kBodies; i++) {
    for (int j = 0; j < kBodies; j++) {
      double offset[3], square = 0.01;
      for (int k = 0; k < 3; k++) {
        offset[k] = position[j][k] - position[i][k];
        square += offset[k] * offset[k];
      }
      const double pull = 0.001 / (square * sqrt(square));
      for (int k = 0; k < 3; k++) velocity[i][k] += pull * offset[k];
    }
  }
  for (int i = 0; i < kBodies; i++)
    for (int k = 0; k < 3; k++) position[i][k] += 0.01 * velocity[i][k];
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (int i = 0; i < kSide; i++) {
    for (int j = 0; j < kSide; j++) {
      a[i][j] = 1.0 / (1 + i + j);
      b[i][j] = heat[0][i][j] = (float)(1 + i * j % 17);
    }
  }
  for (int i = 0; i < kBodies; i++)
    for (int k = 0; k < 3; k++) position[i][k] = i * (k + 3) % 11;
  for (int round = 4 * atoi(argv[1]); round > 0; round--) {
    multiply();
    for (int step = 0; step < 40; step++) {
      diffuse(heat[~step & 1], heat[step & 1]);
      attract();
    }
  }
  printf("%a %a %a\n", product[5][7], heat[0][40][40], position[3][1]);
}
