// Ops that only the IR of stored programs names. They give all their factors in one result, and
// need no gradient, since a program has none.
#include "ir/ops/matrices.h"
#include "runtime/cpu/routines/elimination.h"
#include "runtime/cpu/routines/orthogonal.h"

namespace lamina::ir {
namespace {

HostArray RowsOf(const HostArray& stack, int64_t first, int64_t count) {
  return {Element(stack, first, 0), stack.dtype, {count, stack.sizes[1]}, stack.strides};
}

// Each takes tall matrices [m, n], and gives matrices of `sizes`.
const OpDef& DefineStacked(std::string_view name, Shape (*sizes)(Size m, Size n),
                           void (*routine)(HostArrays)) {
  return Define({.name = name,
                 .infer =
                     [sizes](const Signature& op) {
                       const Matrices a = Matrices::Of(op);
                       return Types{a.With(sizes(a.rows, a.columns))};
                     },
                 .host =
                     [routine](const Signature& op, HostArrays arrays) {
                       const Matrices a = Matrices::Of(op);
                       op.Require(a.rows >= a.columns, "expected tall matrices, but got ",
                                  op.type(0));
                       ForEachMatrix(arrays, routine);
                     }});
}

// Q above R.
const OpDef& kQr = DefineStacked(
    "qr", [](Size m, Size n) { return Shape{m + n, n}; },
    [](HostArrays arrays) {
      const int64_t m = arrays[0].sizes[0];
      const int64_t n = arrays[0].sizes[1];
      runtime::FactorQr({{arrays[0], RowsOf(arrays[1], 0, m), RowsOf(arrays[1], m, n)}});
    });

// The complete Q.
const OpDef& kCompleteBasis = DefineStacked(
    "complete_basis", [](Size m, Size /*n*/) { return Shape{m, m}; },
    [](HostArrays arrays) {
      runtime::FactorQr({{arrays[0], arrays[1], RowsOf(arrays[0], 0, 0)}});
    });

// U above V above the singular values.
const OpDef& kSvd = DefineStacked(
    "svd", [](Size m, Size n) { return Shape{m + n + 1, n}; },
    [](HostArrays arrays) {
      const HostArray& stack = arrays[1];
      const int64_t m = arrays[0].sizes[0];
      const int64_t n = arrays[0].sizes[1];
      const HostArray values = {Element(stack, m + n, 0), stack.dtype, {n}, {stack.strides[1]}};
      HostArray v_transposed = RowsOf(stack, m, n);
      std::swap(v_transposed.strides[0], v_transposed.strides[1]);
      runtime::FactorSvd({{arrays[0], RowsOf(stack, 0, m), values, v_transposed}});
    });

// The determinant beside the logarithm of its magnitude, as [..., 2]; and its sign.
const OpDef& kDeterminant = Define({
    .name = "determinant",
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Square(op);
          return Types{a.With({2}), a.batch};
        },
    .host = OnEachMatrix([](HostArrays arrays) {
      const auto part = [&](int64_t i) {
        return HostArray{Element(arrays[1], i), arrays[1].dtype};
      };
      runtime::Determinant({{arrays[0], part(0), part(1), arrays[2]}});
    }),
});

}  // namespace
}  // namespace lamina::ir
