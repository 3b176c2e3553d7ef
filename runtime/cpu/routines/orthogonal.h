// Factorizations of one matrix by reflections and rotations. Each routine takes an op's operands
// and then its results, whose shapes say whether the factors are to be reduced or complete.
#pragma once

#include "runtime/base/host_array.h"

namespace lamina::runtime {

// (a; q, r), with the signs that LAPACK gives.
void FactorQr(HostArrays arrays);
// (a; u, singular values in descending order, the adjoint of v)
void FactorSvd(HostArrays arrays);
// (a; eigenvalues in ascending order, eigenvectors as columns), from the lower triangle of `a`.
void FactorHermitian(HostArrays arrays);

}  // namespace lamina::runtime
