// The singular value decomposition. It has a file to itself, since it takes long to compile.
#pragma once

#include "runtime/cpu/routines/matrix.h"

namespace lamina::runtime {

// a = u diag(s) v^H, with `s` in descending order. All is NaN unless `a` is finite.
template <typename Scalar>
struct Svd {
  // With `is_complete`, both matrices are square.
  Svd(const Matrix<Scalar>& a, bool is_complete);

  Matrix<Scalar> u;
  Eigen::VectorXd s;
  Matrix<Scalar> v;
};

extern template struct Svd<double>;
extern template struct Svd<Complex>;

}  // namespace lamina::runtime
