// The part of a C library that is the same for every model.
#include "runtime.h"

#ifdef __x86_64__
// The compiler defines a macro as 1 for each set of instructions that it may use.
#define TEXT(macro) #macro
#define HAS(macro, name) (TEXT(macro)[0] != '1' || __builtin_cpu_supports(name))

__attribute__((target("arch=x86-64"))) int cpu_is_supported(void) {
  __builtin_cpu_init();
  return HAS(__SSE3__, "sse3") && HAS(__SSSE3__, "ssse3") && HAS(__SSE4_1__, "sse4.1") &&
         HAS(__SSE4_2__, "sse4.2") && HAS(__SSE4A__, "sse4a") && HAS(__POPCNT__, "popcnt") &&
         HAS(__AVX__, "avx") && HAS(__AVX2__, "avx2") && HAS(__FMA__, "fma") && HAS(__FMA4__, "fma4") &&
         HAS(__XOP__, "xop") && HAS(__BMI__, "bmi") && HAS(__BMI2__, "bmi2") && HAS(__GFNI__, "gfni") &&
         HAS(__AVX512F__, "avx512f") && HAS(__AVX512VL__, "avx512vl") && HAS(__AVX512BW__, "avx512bw") &&
         HAS(__AVX512DQ__, "avx512dq") && HAS(__AVX512CD__, "avx512cd") && HAS(__AVX512VNNI__, "avx512vnni") &&
         HAS(__AVX512VBMI__, "avx512vbmi") && HAS(__AVX512VBMI2__, "avx512vbmi2") &&
// Not every compiler knows these names.
#ifdef __AVX512ER__
         __builtin_cpu_supports("avx512er") &&
#endif
#ifdef __AVX512FP16__
         __builtin_cpu_supports("avx512fp16") &&
#endif
#ifdef __AVXVNNI__
         __builtin_cpu_supports("avxvnni") &&
#endif
         1;
}
#else
int cpu_is_supported(void) { return 1; }
#endif

// A row of c at a time. For a few rows that is the fastest way, since b is then read just as it lies.
#define BY_ROWS(T)                                                                              \
  for (int64_t i = 0; i < m; i++, c += stride) {                                                \
    const T *row = a + rows[i];                                                                 \
    memset(c, 0, n * sizeof *c);                                                                \
    int64_t p = 0;                                                                              \
    for (; p + 4 <= k; p += 4) {                                                                \
      const T *from = b + p * stride;                                                           \
      T w = row[columns[p]], x = row[columns[p + 1]], y = row[columns[p + 2]], z = row[columns[p + 3]]; \
      for (int64_t j = 0; j < n; j++)                                                           \
        c[j] += w * from[j] + x * from[stride + j] + y * from[2 * stride + j] + z * from[3 * stride + j]; \
    }                                                                                           \
    for (; p < k; p++)                                                                          \
      for (int64_t j = 0; j < n; j++) c[j] += row[columns[p]] * b[p * stride + j];              \
  }

MATMUL(float64, double) { BY_ROWS(double) }
MATMUL(int32, int32_t) { BY_ROWS(int32_t) }
MATMUL(int64, int64_t) { BY_ROWS(int64_t) }
MATMUL(complex128, double _Complex) { BY_ROWS(double _Complex) }

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

// A tile of c stays in twelve registers, a panel of b in the first cache, and a block of a in the second.
enum { TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES, PANEL_DEPTH = 256, BLOCK_ROWS = 40 * TILE_ROWS };

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4)));

// Adds the product of some rows of a and a panel to a tile, or sets the tile to it.
INLINE void multiply_tile(int64_t height, int64_t width, int64_t depth, const float *a, const int64_t *rows,
                          const int64_t *columns, const float *panel, float *c, int64_t stride, int add) {
  const float *starts[TILE_ROWS];
  Vector sums[TILE_ROWS][2];
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) {
    starts[i] = a + rows[i < height ? i : 0];
    sums[i][0] = sums[i][1] = (Vector){0};
  }
  for (int64_t p = 0; p < depth; p++) {
    const Vector *b = (const Vector *)(panel + p * TILE_COLUMNS);
#pragma GCC unroll 6
    for (int i = 0; i < TILE_ROWS; i++) {
      float factor = starts[i][columns[p]];
      sums[i][0] += factor * b[0];
      sums[i][1] += factor * b[1];
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) {
    if (i >= height) continue;
    float *to = c + i * stride;
    if (width == TILE_COLUMNS) {
      Vector *whole = (Vector *)to;
      whole[0] = add ? whole[0] + sums[i][0] : sums[i][0];
      whole[1] = add ? whole[1] + sums[i][1] : sums[i][1];
    } else {
      Vector part[2] = {sums[i][0], sums[i][1]};
      for (int64_t j = 0; j < width; j++) to[j] = (add ? to[j] : 0) + ((float *)part)[j];
    }
  }
}

MATMUL(float32, float) {
  if (m < 3 || k == 0) {
    BY_ROWS(float)
    return;
  }
  _Alignas(64) float panel[PANEL_DEPTH * TILE_COLUMNS];
  for (int64_t first = 0; first < m; first += BLOCK_ROWS) {
    int64_t end = min_int64(m, first + BLOCK_ROWS);
    for (int64_t p = 0; p < k; p += PANEL_DEPTH) {
      int64_t depth = min_int64(k - p, PANEL_DEPTH);
      for (int64_t j = 0; j < n; j += TILE_COLUMNS) {
        int64_t width = min_int64(n - j, TILE_COLUMNS);
        for (int64_t row = 0; row < depth; row++) {
          const float *from = b + (p + row) * stride + j;
          float *to = panel + row * TILE_COLUMNS;
          if (width == TILE_COLUMNS) {
            memcpy(to, from, TILE_COLUMNS * sizeof *to);
          } else {
            memset(to, 0, TILE_COLUMNS * sizeof *to);
            memcpy(to, from, width * sizeof *to);
          }
        }
        for (int64_t i = first; i < end; i += TILE_ROWS)
          multiply_tile(end - i, width, depth, a, rows + i, columns + p, panel, c + i * stride + j, stride, p > 0);
      }
    }
  }
}

// Halves the length while it is even, and takes what is left by the definition.
void fourier(int64_t n, int64_t step, const double _Complex *in, double _Complex *out,
             const double _Complex *roots) {
  if (n % 2) {
    for (int64_t k = 0; k < n; k++) {
      out[k] = in[0];
      for (int64_t j = 1; j < n; j++) out[k] += in[j * step] * roots[j * k % n * step];
    }
    return;
  }
  fourier(n / 2, 2 * step, in, out, roots);
  fourier(n / 2, 2 * step, in + step, out + n / 2, roots);
  for (int64_t k = 0; k < n / 2; k++) {
    double _Complex even = out[k], odd = out[n / 2 + k] * roots[k * step];
    out[k] = even + odd;
    out[n / 2 + k] = even - odd;
  }
}
