// Vectors for any instruction set. The headers of this folder are included where that set is turned
// on, and everything in them is a template of it, so no function is shared between two sets.
//
// An instruction set gives `kBytes` and `kRegisters`, and these functions:
//   Fma(a, b, c)                 a * b + c
//   AddInPlace(c, a, b)          the same, for the sums of a tile
//   LoadBytes<V>(from, count)    fewer bytes than a vector has, with zeros after them
//   StoreBytes(to, v, count)
//   AddPairs(a, b)               the sums of the products of each two int16s
//   CountTrue(comparison)
//   LookUp(table, indices)       by as many low bits of each index as it takes
#pragma once

#include "runtime/cpu/contraction/simd/standard_headers.h"

#define LAMINA_INLINE __attribute__((always_inline))

namespace lamina::runtime::cpu::contraction {

// Parts of vectors for an instruction set whose masked stores are slow or missing. They are copied
// in pieces of fixed lengths.
template <typename Isa>
struct UnmaskedMemory {
  template <typename V>
  LAMINA_INLINE static V LoadBytes(const void* from, int64_t count) {
    V vector = {};
    CopyPieces<sizeof(V)>(&vector, from, count);
    return vector;
  }
  template <typename V>
  LAMINA_INLINE static void StoreBytes(void* to, V vector, int64_t count) {
    CopyPieces<sizeof(V)>(to, &vector, count);
  }

 private:
  template <int kBytes>
  LAMINA_INLINE static void CopyPieces(void* to, const void* from, int64_t count) {
#pragma unroll
    for (int piece = kBytes / 2; piece > 0; piece /= 2) {
      const int64_t first = count & -(2 * piece);
      if ((count & piece) != 0)
        std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first, piece);
    }
  }
};

template <typename Isa>
struct Vectors : Isa {
  static constexpr int kLanes = Isa::kBytes / 4;
  using Floats = Vector<float, kLanes>;
  using Words = Vector<uint32_t, kLanes>;
  using Ints = Vector<int32_t, kLanes>;
  // In place of a count of lanes.
  using Whole = std::integral_constant<int, kLanes>;

  template <typename V, typename Count = Whole>
  LAMINA_INLINE static V Load(const void* from, Count count = {}) {
    if constexpr (std::is_integral_v<Count>) {
      return Isa::template LoadBytes<V>(from, count * sizeof(V{}[0]));
    } else {
      V vector;
      __builtin_memcpy(&vector, from, sizeof(V));
      return vector;
    }
  }

  template <typename V, typename Count = Whole>
  LAMINA_INLINE static void Store(void* to, V vector, Count count = {}) {
    if constexpr (std::is_integral_v<Count>) {
      Isa::StoreBytes(to, vector, count * sizeof(vector[0]));
    } else {
      __builtin_memcpy(to, &vector, sizeof(V));
    }
  }

  template <typename To, typename From>
  LAMINA_INLINE static To As(From vector) {
    return __builtin_bit_cast(To, vector);
  }

  // With each element of type T in a lane of its own.
  template <typename T, typename Count = Whole>
  LAMINA_INLINE static Words LoadWords(const void* from, Count count = {}) {
    return __builtin_convertvector(Load<Vector<T, kLanes>>(from, count), Words);
  }

  // In the upper half of each word, to nearest with ties to even.
  LAMINA_INLINE static Words RoundToBFloat16(Floats x) {
    const auto bits = As<Words>(x);
    const auto is_number = (bits & 0x7fffffff) <= 0x7f800000;
    return (is_number ? bits + 0x7fff + ((bits >> 16) & 1) : Words(0x7fc00000)) & 0xffff0000;
  }

  template <Format kFormat, typename Count = Whole>
  LAMINA_INLINE static Floats Read(const void* from, Count count = {}) {
    using enum Format;
    using Halves = Vector<_Float16, kLanes>;
    if constexpr (kFormat == kBFloat16) {
      return As<Floats>(LoadWords<uint16_t>(from, count) << 16);
    } else if constexpr (kFormat == kFloat16) {
      return __builtin_convertvector(Load<Halves>(from, count), Floats);
    } else if constexpr (kFormat == kRoundedToBFloat16) {
      return As<Floats>(RoundToBFloat16(Load<Floats>(from, count)));
    } else if constexpr (kFormat == kRoundedToFloat16) {
      return __builtin_convertvector(__builtin_convertvector(Load<Floats>(from, count), Halves),
                                     Floats);
    } else if constexpr (kFormat == kMask) {
      return LoadWords<uint8_t>(from, count) == 0 ? Floats(-INFINITY) : Floats(0);
    } else {
      return Load<Floats>(from, count);
    }
  }

  template <Format kFormat, typename Count = Whole>
  LAMINA_INLINE static void Write(void* to, Floats x, Count count = {}) {
    if constexpr (kFormat == Format::kBFloat16) {
      Store(to, __builtin_convertvector(RoundToBFloat16(x) >> 16, Vector<uint16_t, kLanes>), count);
    } else if constexpr (kFormat == Format::kFloat16) {
      Store(to, __builtin_convertvector(x, Vector<_Float16, kLanes>), count);
    } else {
      Store(to, x, count);
    }
  }

  // Calls `body(first, count)` on each vector of a line.
  template <typename Body>
  LAMINA_INLINE static void ForVectors(int64_t length, const Body& body) {
    int64_t first = 0;
#pragma nounroll
    for (; first + kLanes <= length; first += kLanes) body(first, Whole());
    if (first < length) body(first, static_cast<int>(length - first));
  }

  // Each of these calls `body.template operator()<value>()` with its argument as a constant.
  template <auto kFirst, auto... kOthers, typename Body>
  LAMINA_INLINE static auto WithOneOf(decltype(kFirst) value, const Body& body) {
    if constexpr (sizeof...(kOthers) > 0) {
      if (value != kFirst) return WithOneOf<kOthers...>(value, body);
    }
    return body.template operator()<kFirst>();
  }
  template <int kMost, typename Body>
  LAMINA_INLINE static void WithCount(int64_t count, const Body& body) {
    if constexpr (kMost > 1) {
      if (count < kMost) return WithCount<kMost - 1>(count, body);
    }
    body.template operator()<kMost>();
  }
  template <typename Body>
  LAMINA_INLINE static auto WithWritable(Format format, const Body& body) {
    using enum Format;
    return WithOneOf<kFloat32, kBFloat16, kFloat16>(format, body);
  }
  template <typename Body>
  LAMINA_INLINE static void WithReadable(Format format, const Body& body) {
    using enum Format;
    WithOneOf<kFloat32, kBFloat16, kFloat16, kRoundedToBFloat16, kRoundedToFloat16, kMask>(format,
                                                                                           body);
  }

  LAMINA_INLINE static Floats Abs(Floats x) { return __builtin_elementwise_abs(x); }
  // These give `b` if either is NaN.
  LAMINA_INLINE static Floats Max(Floats a, Floats b) { return a > b ? a : b; }
  LAMINA_INLINE static Floats Min(Floats a, Floats b) { return a < b ? a : b; }

  // For an argument that is not positive. What would be subnormal is zero.
  LAMINA_INLINE static Floats Exp(Floats x) {
    // Adding this leaves the nearest integer in the lowest bits, with the bias of an exponent.
    constexpr float kRounder = 0x1.8p23F + 127;
    constexpr float kLn2 = std::numbers::ln2_v<float>;
    const Floats power = x * std::numbers::log2e_v<float>;
    const Floats rounded = power + kRounder;
    const Floats fraction = power - (rounded - kRounder);
    // Taylor's series of 2^fraction, to the sixth power.
    float coefficient = kLn2 * kLn2 * kLn2 * kLn2 * kLn2 * kLn2 / 720;
    Floats series = coefficient;
#pragma unroll
    for (int n = 6; n > 0; --n) {
      coefficient = n == 1 ? 1 : coefficient * n / kLn2;
      series = Isa::Fma(series, fraction, Floats(coefficient));
    }
    const auto whole = As<Floats>(As<Words>(rounded) << 23);
    return power < -100 ? 0 : series * whole;
  }

  LAMINA_INLINE static Ints Iota() {
    Ints lanes;
    for (int i = 0; i < kLanes; ++i) lanes[i] = i;
    return lanes;
  }

  // Cuts both vectors into runs of `kRun` lanes, and takes the even or the odd ones in turns.
  template <int kRun, int kOdd>
  LAMINA_INLINE static Floats Alternate(Floats a, Floats b) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) LAMINA_INLINE {
      return __builtin_shufflevector(
          a, b, ((kLane & ~kRun) + (kOdd * kRun) + ((kLane & kRun) == 0 ? 0 : kLanes))...);
    }(std::make_integer_sequence<int, kLanes>());
  }
};

}  // namespace lamina::runtime::cpu::contraction
