#include "runtime/cpu/routines/svd.h"

#include <Eigen/SVD>

#include "runtime/base/error.h"

namespace lamina::runtime {

// Eigen's options are to be template arguments, but each set would be compiled on its own.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

template <typename Scalar>
Svd<Scalar>::Svd(const Matrix<Scalar>& a, bool is_complete) {
  const int64_t count = std::min(a.rows(), a.cols());
  if (count == 0 || !a.allFinite()) {
    const double scale = count == 0 ? 1 : std::numeric_limits<double>::quiet_NaN();
    u = Matrix<Scalar>::Identity(a.rows(), is_complete ? a.rows() : count) * scale;
    s.setConstant(count, scale);
    v = Matrix<Scalar>::Identity(a.cols(), is_complete ? a.cols() : count) * scale;
    return;
  }
  const Eigen::BDCSVD<Matrix<Scalar>> svd(a, is_complete
                                                 ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                                 : Eigen::ComputeThinU | Eigen::ComputeThinV);
  Require(svd.info() == Eigen::Success, ErrorKind::kRuntime,
          "linalg.svd: the algorithm failed to converge");
  u = svd.matrixU();
  s = svd.singularValues();
  v = svd.matrixV();
}

template struct Svd<double>;
template struct Svd<Complex>;

}  // namespace lamina::runtime
