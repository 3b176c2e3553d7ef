// Loops that only a core's arithmetic, or only its memory, can slow. limits.py times them.
// Each returns the amount of work that it has done.

#include <immintrin.h>
#include <stddef.h>

#if defined(__AVX512F__)
typedef __m512 Vector;
#else
typedef __m256 Vector;
#endif

// Enough independent sums to hide the latency of two units, and few enough for the registers.
enum { kSums = sizeof(Vector) == 64 ? 24 : 12, kLanes = sizeof(Vector) / sizeof(float) };

// Makes the compiler produce `value` in a register, and forget what it knew of it.
#define OPAQUE(value) __asm__ volatile("" : "+v"(value))

#define REPEAT_ON_SUMS(rounds, next)                           \
  Vector x = {0}, sums[kSums] = {0};                           \
  OPAQUE(x);                                                   \
  for (size_t round = 0; round < (rounds); ++round) {          \
    _Pragma("GCC unroll 24") for (int i = 0; i < kSums; ++i) { \
      Vector sum = sums[i];                                    \
      sum = (next);                                            \
      OPAQUE(sum);                                             \
      sums[i] = sum;                                           \
    }                                                          \
  }

size_t float32_flops(size_t rounds) {
  REPEAT_ON_SUMS(rounds, sum * x + x);
  return rounds * kSums * kLanes * 2;
}

// Without instructions for bfloat16, its products are those of float32.
size_t bfloat16_flops(size_t rounds) {
#if defined(__AVX512BF16__)
  REPEAT_ON_SUMS(rounds, _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)x));
  return rounds * kSums * kLanes * 4;
#else
  return float32_flops(rounds);
#endif
}

// Reads `streams` parts of `data` side by side, since prefetchers differ in how many they like.
size_t read_bytes(const char* data, size_t size, size_t streams) {
  const size_t line = 64, part = size / streams / line * line;
  for (size_t offset = 0; offset < part; offset += line) {
    for (size_t stream = 0; stream < streams; ++stream) {
      (void)*(const volatile char*)(data + stream * part + offset);  // Brings the whole line.
    }
  }
  return part * streams;
}
