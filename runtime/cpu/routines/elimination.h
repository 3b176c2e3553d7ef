// Gaussian elimination on one matrix, and what follows from it. Each routine takes an op's operands
// and then its results, whose shapes the op's type rule has checked.
#pragma once

#include "runtime/base/host_array.h"

namespace lamina::runtime {

// (a, b; x, is_regular), where a x = b. If `a` is singular, `x` means nothing.
void Solve(HostArrays arrays);
// (a, b; x), likewise, for one triangle of `a`. With `unit`, its diagonal counts as ones.
void SolveTriangular(HostArrays arrays, bool upper, bool unit);

// (a; both factors in one matrix, pivots). Step k exchanges row k with row `pivots[k] - 1`.
void FactorLu(HostArrays arrays, bool exchanges_rows);
// (pivots; order): the row of `a` that each row of the factors' product is. Raises for a pivot that
// names no row.
void OrderRows(HostArrays arrays);

// (a; lower, is_positive_definite), from the lower triangle of `a`.
void FactorCholesky(HostArrays arrays);

// (a; determinant, the logarithm of its magnitude, its sign)
void Determinant(HostArrays arrays);
// (a; cofactors): the derivative of the determinant, also where that is zero.
void Cofactors(HostArrays arrays);

}  // namespace lamina::runtime
