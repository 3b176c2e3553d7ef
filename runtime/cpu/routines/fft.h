// The discrete Fourier transform, of any length, computed in f64.
#pragma once

#include "runtime/base/host_array.h"

namespace lamina::runtime {

// Takes the signals and then the results, both [..., n, 2] with real and imaginary parts last.
// Neither direction is normalized.
void Fft(HostArrays arrays, bool inverse);

}  // namespace lamina::runtime
