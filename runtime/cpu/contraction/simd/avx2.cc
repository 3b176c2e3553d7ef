#include "runtime/cpu/contraction/simd/standard_headers.h"

#pragma clang attribute push(__attribute__((target("avx2,bmi2,popcnt,fma,f16c"))), \
                             apply_to = function)

#include "runtime/cpu/contraction/simd/instantiate.h"

namespace lamina::runtime::cpu::contraction {
namespace {

struct Avx2 : UnmaskedMemory<Avx2> {
  static constexpr std::string_view kName = "x86-64-v3";
  static constexpr int kBytes = 32;
  static constexpr int kRegisters = 16;

  template <typename V>
  LAMINA_INLINE static V Fma(V a, V b, V c) {
    return __builtin_elementwise_fma(a, b, c);
  }
  // In this order and in place, since a tile leaves no register spare.
  LAMINA_INLINE static void AddInPlace(Vector<float, 8>& sum, Vector<float, 8> a,
                                       Vector<float, 8> b) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }
  LAMINA_INLINE static void AddInPlace(Vector<double, 4>& sum, Vector<double, 4> a,
                                       Vector<double, 4> b) {
    asm volatile("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }

  template <typename V>
  LAMINA_INLINE static V LoadBytes(const void* from, int64_t count) {
    if constexpr (sizeof(V) == kBytes) {
      const Vector<int32_t, 8> starts = {0, 4, 8, 12, 16, 20, 24, 28};
      if (count % 4 == 0) {
        const __m256i mask = starts < static_cast<int32_t>(count);
        return __builtin_bit_cast(V, _mm256_maskload_ps(static_cast<const float*>(from), mask));
      }
    }
    return UnmaskedMemory::LoadBytes<V>(from, count);
  }

  LAMINA_INLINE static __m256i AddPairs(Vector<int16_t, 16> a, Vector<int16_t, 16> b) {
    return _mm256_madd_epi16(a, b);
  }
  LAMINA_INLINE static int CountTrue(Vector<int32_t, 8> lanes) {
    return __builtin_popcount(_mm256_movemask_ps(__builtin_bit_cast(__m256, lanes)));
  }
  LAMINA_INLINE static Vector<float, 8> LookUp(Vector<float, 8> table,
                                               Vector<uint32_t, 8> indices) {
    return _mm256_permutevar8x32_ps(table, indices);
  }
};

struct VnniKind : Int8Formats {
  static constexpr bool kUnsigned = true;

  template <typename V>
  LAMINA_INLINE static void Add(V& sum, V left, V right) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
  }
};

}  // namespace
}  // namespace lamina::runtime::cpu::contraction

#pragma clang attribute pop

namespace lamina::runtime::cpu::contraction {

Microkernels Avx2Microkernels(bool has_vnni) {
  constexpr Arithmetic kVnni = Tiles<Avx2, VnniKind>::Describe();
  Microkernels kernels = kMicrokernels<Avx2>;
  if (has_vnni) kernels.int8 = kVnni;
  return kernels;
}

}  // namespace lamina::runtime::cpu::contraction
