// Questions about sizes whose answer depends on the values of their symbols.
//
// While a program is traced, its tensors have symbolic sizes, and the thread has an oracle. That
// answers as for one example of the symbols, and records each answer as a condition of the program.
// `Size::value`, `<` and `AreEqual` ask it, so no decision on a size can go unrecorded.
#pragma once

#include "runtime/base/size_terms.h"

namespace lamina {

class SizeOracle {
 public:
  virtual ~SizeOracle() = default;

  // These record nothing.
  virtual int64_t serial() const = 0;  // Positive, and another for each oracle.
  virtual int64_t Example(Size size) const = 0;
  virtual bool ProvesNotNegative(Size size) = 0;

  virtual bool IsNegative(Size size) = 0;
  virtual bool IsZero(Size size) = 0;
  virtual int64_t ValueOf(Size size) = 0;
  // For the length of a dimension. Gives a constant if it is below 2, since 0 and 1 change what ops
  // mean, and else a size that is never below 2.
  virtual Size Extent(Size size) = 0;
};

// Null unless this thread is tracing a program.
inline SizeOracle*& CurrentOracle() {
  static constinit thread_local SizeOracle* oracle = nullptr;
  return oracle;
}

// `SizeOracle::Extent` of each size.
Shape Extents(Shape shape);

// `a / b` if `b` divides `a`. Neither is negative.
std::optional<Size> DivideEvenly(Size a, Size b);

// With a remainder from 0 to below `divisor`, which is positive. It takes apart the address of an
// element, so it expects the remainder to be a simple expression.
Division DivideWithRemainder(Size dividend, Size divisor);

}  // namespace lamina
