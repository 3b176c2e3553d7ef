#include "runtime/cpu/contraction/simd/instantiate.h"

namespace lamina::runtime::cpu::contraction {
namespace {

struct Sse2 : UnmaskedMemory<Sse2> {
  static constexpr std::string_view kName = "x86-64";
  static constexpr int kBytes = 16;
  static constexpr int kRegisters = 16;

  template <typename V>
  LAMINA_INLINE static V Fma(V a, V b, V c) {
    return (a * b) + c;
  }
  template <typename V>
  LAMINA_INLINE static void AddInPlace(V& sum, V a, V b) {
    sum += a * b;
  }

  LAMINA_INLINE static __m128i AddPairs(Vector<int16_t, 8> a, Vector<int16_t, 8> b) {
    return _mm_madd_epi16(a, b);
  }
  LAMINA_INLINE static int CountTrue(Vector<int32_t, 4> lanes) {
    return -__builtin_reduce_add(lanes);
  }
  LAMINA_INLINE static Vector<float, 4> LookUp(Vector<float, 4> table,
                                               Vector<uint32_t, 4> indices) {
    return __builtin_shufflevector(table, indices);
  }
};

}  // namespace

Microkernels Sse2Microkernels() { return kMicrokernels<Sse2>; }

}  // namespace lamina::runtime::cpu::contraction
