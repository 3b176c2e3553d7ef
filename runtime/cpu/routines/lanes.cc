#include "runtime/cpu/routines/lanes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <vector>

namespace lamina::runtime {
namespace {

template <typename T>
T Extreme(Fold fold, T a, T b) {
  return fold == Fold::kMin ? std::min(a, b) : std::max(a, b);
}

Number Combine(Fold fold, Number a, Number b) {
  if (a.is_complex()) {
    const auto product =
        std::complex(a.ToDouble(), a.imag()) * std::complex(b.ToDouble(), b.imag());
    return Number::Complex(product.real(), product.imag());
  }
  if (!a.is_float()) {
    if (fold == Fold::kProduct) return a.bits() * b.bits();
    if (a.dtype() == DType::kUInt64 || b.dtype() == DType::kUInt64)
      return Number::Unsigned(Extreme(fold, a.bits(), b.bits()));
    return Extreme(fold, a.ToInt(), b.ToInt());
  }
  if (std::isnan(b.ToDouble())) return b;
  return fold == Fold::kProduct ? a.ToDouble() * b.ToDouble()
                                : Extreme(fold, a.ToDouble(), b.ToDouble());
}

// An integer that compares as the value sorts.
int64_t SearchKey(Number value, DType dtype) {
  if (dtype == DType::kUInt64) return value.ToInt() ^ std::numeric_limits<int64_t>::min();
  if (!value.is_float()) return value.ToInt();
  const double x = value.ToDouble();
  if (std::isnan(x)) return std::numeric_limits<int64_t>::max();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(x));
  return x < 0 ? -magnitude : magnitude;
}

}  // namespace

void RunningProduct(HostArrays lanes) {
  Number product;
  for (int64_t i = 0; i < lanes[0].sizes[0]; ++i) {
    product = i == 0 ? Load(lanes[0], i) : Combine(Fold::kProduct, product, Load(lanes[0], i));
    Store(product, lanes[1], i);
  }
}

void RunningExtreme(HostArrays lanes, Fold fold) {
  int64_t best = 0;
  for (int64_t i = 0; i < lanes[0].sizes[0]; ++i) {
    const Number value = Load(lanes[0], i);
    if (std::isnan(value.ToDouble()) || Combine(fold, value, Load(lanes[0], best)) == value)
      best = i;
    Store(Load(lanes[0], best), lanes[1], i);
    Store(best, lanes[2], i);
  }
}

void ScatterFold(HostArrays lanes, Fold fold) {
  std::vector<Number> totals(lanes[0].sizes[0]);
  for (int64_t i = 0; i < std::ssize(totals); ++i) totals[i] = Load(lanes[0], i);
  for (int64_t i = 0; i < lanes[1].sizes[0]; ++i) {
    const int64_t at = Load(lanes[1], i).ToInt();
    if (at < 0 || at >= std::ssize(totals)) continue;
    totals[at] = Combine(fold, totals[at], Load(lanes[2], i));
  }
  for (int64_t i = 0; i < std::ssize(totals); ++i) Store(totals[i], lanes[3], i);
}

void SearchSorted(HostArrays lanes, bool right) {
  for (int64_t i = 0; i < lanes[1].sizes[0]; ++i) {
    const int64_t key = SearchKey(Load(lanes[1], i), lanes[1].dtype);
    int64_t low = 0;
    int64_t high = lanes[0].sizes[0];
    while (low < high) {
      const int64_t middle = low + ((high - low) / 2);
      const int64_t other = SearchKey(Load(lanes[0], middle), lanes[0].dtype);
      if (other < key || (right && other == key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    Store(low, lanes[2], i);
  }
}

}  // namespace lamina::runtime
