// Factorizations of one matrix by reflections and rotations. Each routine takes an op's operands
// and then its results, whose shapes say whether the factors are to be reduced or complete.
#pragma once

#include "runtime/cpu/routines/matrix.h"

namespace lamina::runtime {

// (a; q, r), with the signs that LAPACK gives.
void FactorQr(HostArrays arrays);
// (a; u, singular values in descending order, v transposed)
void FactorSvd(HostArrays arrays);
// (a; eigenvalues in ascending order, eigenvectors as columns), from the lower triangle of `a`.
void FactorSymmetric(HostArrays arrays);

struct Svd {
  Matrix u;
  std::vector<double> s;
  Matrix v;
};
// For a matrix that is at least as tall as it is wide. `u` gets no fewer columns than `a` has.
Svd JacobiSvd(Matrix a, int64_t u_columns);

}  // namespace lamina::runtime
