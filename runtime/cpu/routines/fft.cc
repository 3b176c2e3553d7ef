#include "runtime/cpu/routines/fft.h"

#include <bit>
#include <complex>
#include <numbers>
#include <numeric>
#include <vector>

namespace lamina::runtime {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// exp(-2 pi i numerator / denominator)
Complex Turn(size_t numerator, size_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                             static_cast<double>(denominator));
}

// The forward transform of one length. A length that is no power of two becomes a convolution of
// one that is (Bluestein's algorithm).
class Transform {
 public:
  explicit Transform(size_t length)
      : padded_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length)) {
    for (size_t i = 0; i < padded_ / 2; ++i) roots_.push_back(Turn(i, padded_));
    if (padded_ == length) return;
    filter_.resize(padded_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(Turn(i * i, 2 * length));
      filter_[i] = filter_[(padded_ - i) % padded_] = std::conj(chirp_[i]);
    }
    Butterflies(filter_);
  }

  void operator()(Signal& signal) const {
    if (chirp_.empty()) {
      Butterflies(signal);
      return;
    }
    for (size_t i = 0; i < chirp_.size(); ++i) signal[i] *= chirp_[i];
    signal.resize(padded_);
    Butterflies(signal);
    for (size_t i = 0; i < padded_; ++i) signal[i] = std::conj(signal[i] * filter_[i]);
    Butterflies(signal);
    signal.resize(chirp_.size());
    for (size_t i = 0; i < chirp_.size(); ++i) {
      signal[i] = std::conj(signal[i]) * chirp_[i] / static_cast<double>(padded_);
    }
  }

 private:
  void Butterflies(Signal& signal) const {
    for (size_t i = 1, reversed = 0; i < padded_; ++i) {
      size_t bit = padded_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (i < reversed) std::swap(signal[i], signal[reversed]);
    }
    for (size_t half = 1; half < padded_; half *= 2) {
      const size_t root_step = padded_ / (2 * half);
      for (size_t start = 0; start < padded_; start += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex odd = signal[start + half + i] * roots_[i * root_step];
          signal[start + half + i] = signal[start + i] - odd;
          signal[start + i] += odd;
        }
      }
    }
  }

  size_t padded_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
};

}  // namespace

void Fft(HostArrays arrays, bool inverse) {
  const int64_t dim = std::ssize(arrays[0].sizes) - 2;
  const int64_t length = arrays[0].sizes[dim];
  // Conjugating before and after turns the forward transform into the inverse.
  const double sign = inverse ? -1 : 1;
  const Transform transform(length);
  Signal signal(length);
  Dims batch(dim);
  std::iota(batch.begin(), batch.end(), 0);
  ForEachSlice(arrays, batch, [&](HostArrays slices) {
    for (int64_t i = 0; i < length; ++i) {
      signal[i] = {Load(slices[0], i, 0).ToDouble(), sign * Load(slices[0], i, 1).ToDouble()};
    }
    transform(signal);
    for (int64_t i = 0; i < length; ++i) {
      Store(signal[i].real(), slices[1], i, 0);
      Store(sign * signal[i].imag(), slices[1], i, 1);
    }
  });
}

}  // namespace lamina::runtime
