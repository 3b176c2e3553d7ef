// What the records of linear algebra share. Their operands are batches of real or complex matrices.
#pragma once

#include "ir/ops/complex.h"
#include "ir/ops/views.h"

namespace lamina::ir {

// The type of such a batch.
struct Matrices {
  // These raise unless the operand is one.
  static Matrices Of(const Signature& op, size_t operand = 0);
  static Matrices Square(const Signature& op);

  // The batch, with these sizes for each of its members.
  TensorType With(const Shape& sizes) const;
  TensorType RealWith(const Shape& sizes) const { return With(sizes).With(PartType(batch.dtype)); }
  Size diagonal() const { return Min(rows, columns); }

  TensorType batch;
  Size rows;
  Size columns;
};

// Calls a routine for each matrix of the first operand, with what the other arrays have there.
void ForEachMatrix(HostArrays arrays, const std::function<void(HostArrays)>& routine);
// The `host` function of an op whose routine needs no attribute.
decltype(OpDef::host) OnEachMatrix(void (*routine)(HostArrays));

inline Value Transposed(Value x) { return Transpose(x, x.rank() - 2, x.rank() - 1); }
inline Value Adjoint(Value x) { return Conj(Transposed(x)); }
inline Value Rows(Value x, Size first, Size count) { return Slice(x, x.rank() - 2, first, count); }
inline Value Columns(Value x, Size first, Size count) {
  return Slice(x, x.rank() - 1, first, count);
}
// Each vector as a matrix of one row, or of one column.
inline Value AsRow(Value vectors) { return Unsqueeze(vectors, {vectors.rank() - 1}); }
inline Value AsColumn(Value vectors) { return Unsqueeze(vectors, {vectors.rank()}); }

// For each element of a matrix, its column less its row.
Value AboveDiagonal(Value x);
Value IdentityLike(Value x);
// The Hermitian matrix with the lower triangle of `x`.
Value MirroredLower(Value x);
// Both, broadcast to one batch. Raises if there is none.
std::pair<Value, Value> InOneBatch(const Signature& op, Value a, Value b);

extern const OpDef& kInverse;

enum class Triangle : uint8_t { kLower, kUnitLower, kUpper, kUnitUpper };
// a^-1 b and b a^-1, for that triangle of `a`. Both have one batch.
Value DivideLeft(Value a, Triangle triangle, Value b);
Value DivideRight(Value b, Value a, Triangle triangle);

}  // namespace lamina::ir
