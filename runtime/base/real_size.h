// A float that is computed from sizes, such as `height * 1.3`. Each step rounds to a double as
// Python's does, so a size that comes from one is the model's own at every binding.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runtime/base/size.h"

namespace lamina {

struct RealFunction {
  std::string_view name;  // Also that of the op which computes it.
  int arity = 1;
  double (*compute)(double, double) = nullptr;
};

// One of add, sub, mul, div, pow, sqrt, exp, log, log2 and log10; or null.
const RealFunction* FindRealFunction(std::string_view name);

// Interned. Without a function it is `size`, unless that is a constant: then it is `constant`.
struct RealSize {
  const RealFunction* function = nullptr;
  const RealSize* left = nullptr;
  const RealSize* right = nullptr;  // Null if the function takes one operand.
  Size size;
  double constant = 0;
  std::string text;  // Such as "mul(float(s0), 1.3)".

  bool is_constant() const { return function == nullptr && size.is_static(); }
  const RealSize* Substitute(std::span<const Size> symbols) const;
  double Evaluate(std::span<const int64_t> symbols) const;
};

const RealSize* RealConstant(double value);
const RealSize* ToReal(Size size);
const RealSize* ApplyReal(const RealFunction& function, const RealSize* left,
                          const RealSize* right = nullptr);

// Rounds down, and saturates at the limits of a size. NaN gives 0.
Size FloorOf(const RealSize* real);
int64_t FloorOf(double value);

}  // namespace lamina
