#include "runtime/cpu/contraction/simd/standard_headers.h"

#pragma clang attribute push(                                                           \
    __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,bmi2,popcnt,fma,f16c"))), \
    apply_to = function)

#include "runtime/cpu/contraction/simd/instantiate.h"

namespace lamina::runtime::cpu::contraction {
namespace {

struct Avx512 {
  static constexpr std::string_view kName = "x86-64-v4";
  static constexpr int kBytes = 64;
  static constexpr int kRegisters = 32;

  template <typename V>
  LAMINA_INLINE static V Fma(V a, V b, V c) {
    return __builtin_elementwise_fma(a, b, c);
  }
  template <typename V>
  LAMINA_INLINE static void AddInPlace(V& sum, V a, V b) {
    sum = Fma(a, b, sum);
  }

  template <typename V>
  LAMINA_INLINE static V LoadBytes(const void* from, int64_t count) {
    const uint64_t mask = _bzhi_u64(-1, count);
    if constexpr (sizeof(V) == 64) {
      return __builtin_bit_cast(V, _mm512_maskz_loadu_epi8(mask, from));
    } else if constexpr (sizeof(V) == 32) {
      return __builtin_bit_cast(V, _mm256_maskz_loadu_epi8(mask, from));
    } else {
      return __builtin_bit_cast(V, _mm_maskz_loadu_epi8(mask, from));
    }
  }
  template <typename V>
  LAMINA_INLINE static void StoreBytes(void* to, V vector, int64_t count) {
    const uint64_t mask = _bzhi_u64(-1, count);
    if constexpr (sizeof(V) == 64) {
      _mm512_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m512i, vector));
    } else {
      _mm256_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m256i, vector));
    }
  }

  LAMINA_INLINE static __m512i AddPairs(Vector<int16_t, 32> a, Vector<int16_t, 32> b) {
    return _mm512_madd_epi16(a, b);
  }
  LAMINA_INLINE static int CountTrue(Vector<int32_t, 16> lanes) {
    return __builtin_popcount(_mm512_movepi32_mask(lanes));
  }
  LAMINA_INLINE static Vector<float, 16> LookUp(Vector<float, 16> table,
                                                Vector<uint32_t, 16> indices) {
    return _mm512_permutexvar_ps(indices, table);
  }
};

// These two name their instruction, so that the compiler uses its extension for nothing else.
struct BFloat16Kind {
  using Word = float;
  static constexpr Format kSums = Format::kFloat32;
  static constexpr Format kOperands = Format::kBFloat16;
  static constexpr bool kUnsigned = false;

  LAMINA_INLINE static void Add(Vector<float, 16>& sum, Vector<float, 16> left,
                                Vector<float, 16> right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  }
};

struct VnniKind : Int8Formats {
  static constexpr bool kUnsigned = true;

  template <typename V>
  LAMINA_INLINE static void Add(V& sum, V left, V right) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  }
};

}  // namespace
}  // namespace lamina::runtime::cpu::contraction

#pragma clang attribute pop

namespace lamina::runtime::cpu::contraction {

Microkernels Avx512Microkernels(bool has_vnni, bool has_bfloat16) {
  constexpr Arithmetic kVnni = Tiles<Avx512, VnniKind>::Describe();
  constexpr Arithmetic kBFloat16 = Tiles<Avx512, BFloat16Kind>::Describe();
  Microkernels kernels = kMicrokernels<Avx512>;
  if (has_vnni) kernels.int8 = kVnni;
  if (has_bfloat16) kernels.bfloat16 = kBFloat16;
  return kernels;
}

}  // namespace lamina::runtime::cpu::contraction
