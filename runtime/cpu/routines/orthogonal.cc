#include "runtime/cpu/routines/orthogonal.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include "runtime/base/error.h"
#include "runtime/cpu/routines/svd.h"

namespace lamina::runtime {

void FactorQr(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    // A power of two brings the largest magnitude near 1, so that squares stay in range.
    const double largest = a.size() == 0 ? 1 : a.cwiseAbs().maxCoeff();
    const double scale = std::isnormal(largest) ? std::ldexp(1.0, std::ilogb(largest)) : 1;
    const Eigen::HouseholderQR<Matrix<Scalar>> qr(a * (1 / scale));
    WriteMatrix(qr.householderQ() * Matrix<Scalar>::Identity(a.rows(), arrays[1].sizes[1]),
                arrays[1]);
    WriteMatrix((qr.matrixQR() * scale).template triangularView<Eigen::Upper>(), arrays[2]);
  });
}

void FactorSvd(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    const Svd<Scalar> svd(a, arrays[1].sizes[1] != arrays[3].sizes[0]);
    WriteMatrix(svd.u, arrays[1]);
    WriteVector(svd.s, arrays[2]);
    WriteMatrix(svd.v.adjoint(), arrays[3]);
  });
}

void FactorHermitian(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& given) {
    if (given.size() == 0) return;
    const Matrix<Scalar> a = given.template triangularView<Eigen::Lower>();
    if (!a.allFinite()) {
      constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
      WriteVector(Eigen::VectorXd::Constant(a.rows(), kNan), arrays[1]);
      return WriteMatrix(a * kNan, arrays[2]);
    }
    const Eigen::SelfAdjointEigenSolver<Matrix<Scalar>> solver(a);
    Require(solver.info() == Eigen::Success, ErrorKind::kRuntime,
            "linalg.eigh: the algorithm failed to converge");
    WriteVector(solver.eigenvalues(), arrays[1]);
    WriteMatrix(solver.eigenvectors(), arrays[2]);
  });
}

}  // namespace lamina::runtime
