// What generated code calls. Small functions are here, so that the loops around them vectorize.
#ifndef MODELBUILD_RUNTIME_H
#define MODELBUILD_RUNTIME_H

#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline, unused))
#define KERNEL static __attribute__((noinline))
#define BITCAST(from, to, value) (((union { from a; to b; }){.a = (value)}).b)

// Whether this processor has the instructions that the library was compiled for.
int cpu_is_supported(void);

// c[i][j] is the sum over p of a[rows[i] + columns[p]] * b[p][j], where the rows of b and c are `stride`
// apart. With the right offsets, a is a matrix in any layout, or the patches of an image.
#define MATMUL(name, T)                                                                          \
  void matmul_##name(int64_t m, int64_t n, int64_t k, const T *restrict a, const int64_t *rows, \
                     const int64_t *columns, const T *restrict b, T *restrict c, int64_t stride)
MATMUL(float32, float);
MATMUL(float64, double);
MATMUL(int32, int32_t);
MATMUL(int64, int64_t);
MATMUL(complex128, double _Complex);

// The transform of n values that are `step` apart. `roots` are the (n * step)-th roots of 1.
void fourier(int64_t n, int64_t step, const double _Complex *in, double _Complex *out,
             const double _Complex *roots);

INLINE int64_t clamp_index(int64_t index, int64_t last) { return index < 0 ? 0 : index > last ? last : index; }

// A call, unlike `?:`, computes both sides. A branch around a load would keep a loop from vectorizing.
#define SELECT(name, T) INLINE T select_##name(uint8_t which, T a, T b) { return which ? a : b; }
SELECT(complex64, float _Complex)
SELECT(complex128, double _Complex)

// Where C leaves a result undefined, these give XLA's.
#define INTEGER(name, T, U, least, greatest)                                                              \
  SELECT(name, T) \
  INLINE T max_##name(T a, T b) { return a > b ? a : b; }                                                 \
  INLINE T min_##name(T a, T b) { return a < b ? a : b; }                                                 \
  INLINE T abs_##name(T a) { return a < 0 ? -a : a; }                                                     \
  INLINE T sign_##name(T a) { return (a > 0) - (a < 0); }                                                 \
  INLINE T divide_##name(T a, T b) { return !b ? (T)-1 : least && b == (T)-1 ? (T)-a : a / b; }           \
  INLINE T remainder_##name(T a, T b) { return !b ? a : least && b == (T)-1 ? 0 : a % b; }                \
  INLINE T shift_left_##name(T a, T b) { return (U)b < 8 * sizeof a ? (U)a << b : 0; }                    \
  INLINE T shift_right_##name(T a, T b) { return (U)b < 8 * sizeof a ? (U)a >> b : 0; }                   \
  INLINE T shift_signed_##name(T a, T b) {                                                                \
    return (int64_t)((uint64_t)a << (64 - 8 * sizeof a)) >> (64 - 8 * sizeof a) >> ((U)b < 63 ? b : 63);  \
  }                                                                                                       \
  INLINE T ones_##name(T a) { return __builtin_popcountll((U)a); }                                        \
  INLINE T leading_zeros_##name(T a) { return (a ? __builtin_clzll((U)a) : 64) - (64 - 8 * sizeof a); }   \
  INLINE T saturate_##name(double a) { return a != a ? 0 : a <= least ? least : a >= greatest ? greatest : (T)a; } \
  INLINE T power_##name(T a, T b) {                                                                       \
    if (b < 0) return a == 1 || a == (T)-1 ? (b & 1 ? a : 1) : 0;                                         \
    T result = 1;                                                                                         \
    for (; b; b >>= 1, a *= a) result *= b & 1 ? a : 1;                                                   \
    return result;                                                                                        \
  }
#define INTEGERS(bits)                                                                 \
  INTEGER(int##bits, int##bits##_t, uint##bits##_t, INT##bits##_MIN, INT##bits##_MAX) \
  INTEGER(uint##bits, uint##bits##_t, uint##bits##_t, 0, UINT##bits##_MAX)
INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)

// `order` maps floats to integers that compare as -NaN < -inf < -0 < 0 < inf < NaN.
#define FLOAT(bits, T)                                                          \
  SELECT(float##bits, T) \
  INLINE T max_float##bits(T a, T b) { return (a != a) | (a > b) ? a : b; }     \
  INLINE T min_float##bits(T a, T b) { return (a != a) | (a < b) ? a : b; }     \
  INLINE T sign_float##bits(T a) { return a > 0 ? 1 : a < 0 ? -1 : a; }         \
  INLINE int##bits##_t order_float##bits(T a) {                                 \
    int##bits##_t raw = BITCAST(T, int##bits##_t, a);                           \
    return raw < 0 ? raw ^ INT##bits##_MAX : raw;                               \
  }
FLOAT(32, float)
FLOAT(64, double)

// The 16-bit floats are stored as their bits, and computed with as floats.
INLINE float load_bfloat16(uint16_t bits) { return BITCAST(uint32_t, float, (uint32_t)bits << 16); }

INLINE uint16_t store_bfloat16(float value) {
  uint32_t bits = BITCAST(float, uint32_t, value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE float load_float16(uint16_t bits) {
  uint32_t rest = bits & 0x7fff, sign = (uint32_t)(bits & 0x8000) << 16;
  uint32_t normal = (rest << 13) + ((rest >= 0x7c00 ? 224u : 112u) << 23);
  uint32_t subnormal = BITCAST(float, uint32_t, (int32_t)rest * 0x1p-24f);
  return BITCAST(uint32_t, float, sign | (rest < 0x400 ? subnormal : normal));
}

INLINE uint16_t store_float16(float value) {
  uint32_t bits = BITCAST(float, uint32_t, value), rest = bits & 0x7fffffff;
  // Adding a half leaves a small value's bits, rounded, at the end of the float.
  uint32_t subnormal = BITCAST(float, uint32_t, fabsf(value) + 0.5f) & 0x7ff;
  uint32_t normal = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
  uint32_t half = rest > 0x7f800000 ? 0x7e00 : rest >= 0x47800000 ? 0x7c00 : rest < 0x38800000 ? subnormal : normal;
  return (bits >> 16 & 0x8000) | half;
}

// e^r - 1 for |r| <= ln(2) / 2, by its Taylor series.
INLINE float expm1_near_zero(float r) {
  float tail = 1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f));
  return r + r * r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * tail)));
}

// Unlike libm's, these two vectorize. They are within 4 units in the last place.
INLINE float exp_float32(float x) {
  float bounded = x < -104 ? -104 : x > 89 ? 89 : x;
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  float shifted = bounded * 1.44269504f + 0x1.8p23f, turns = shifted - 0x1.8p23f;
  int32_t n = BITCAST(float, int32_t, shifted) - 0x4b400000, half = n >> 1;
  float r = bounded - turns * 0x1.62e4p-1f - turns * 0x1.7f7d1cp-20f;
  // 2^n in two factors, since it may itself be out of range.
  float first = BITCAST(uint32_t, float, (uint32_t)(half + 127) << 23);
  float second = BITCAST(uint32_t, float, (uint32_t)(n - half + 127) << 23);
  float result = (1 + expm1_near_zero(r)) * first * second;
  // XLA has no subnormal results, which are also slow to compute with.
  return x < -87.33654f ? 0 : result;
}

INLINE float tanh_float32(float x) {
  float twice = 2 * min_float32(fabsf(x), 10);
  float grown = twice < 0.34f ? expm1_near_zero(twice) : exp_float32(twice) - 1;
  return copysignf(grown / (grown + 2), x);
}

#endif
