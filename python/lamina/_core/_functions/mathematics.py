"""The functions that are one elementwise op of the core. `lamina` exports every name here."""

from lamina._core._functions.binding import Binary as _Binary
from lamina._core._functions.binding import Unary as _Unary
from lamina._core._functions.binding import binary as _binary
from lamina._core._functions.binding import unary as _unary

# The types are spelled out, since mypy does not infer them within a cycle of imports.
sqrt: _Unary = _unary("sqrt", "The square root.")
rsqrt: _Unary = _unary("rsqrt", "`1 / sqrt(input)`.")
exp: _Unary = _unary("exp", "`e ** input`.")
expm1: _Unary = _unary("expm1", "`exp(input) - 1`, accurate near 0.")
log: _Unary = _unary("log", "The natural logarithm.")
log1p: _Unary = _unary("log1p", "`log(1 + input)`, accurate near 0.")
log2: _Unary = _unary("log2", "The logarithm to base 2.")
log10: _Unary = _unary("log10", "The logarithm to base 10.")
sin: _Unary = _unary("sin", "The sine of radians.")
cos: _Unary = _unary("cos", "The cosine of radians.")
tan: _Unary = _unary("tan", "The tangent of radians.")
asin: _Unary = _unary("asin", "The inverse sine.")
acos: _Unary = _unary("acos", "The inverse cosine.")
atan: _Unary = _unary("atan", "The inverse tangent.")
sinh: _Unary = _unary("sinh", "The hyperbolic sine.")
cosh: _Unary = _unary("cosh", "The hyperbolic cosine.")
tanh: _Unary = _unary("tanh", "The hyperbolic tangent.")
asinh: _Unary = _unary("asinh", "The inverse hyperbolic sine.")
acosh: _Unary = _unary("acosh", "The inverse hyperbolic cosine.")
atanh: _Unary = _unary("atanh", "The inverse hyperbolic tangent.")
erf: _Unary = _unary("erf", "The error function.")
erfc: _Unary = _unary("erfc", "`1 - erf(input)`, accurate for large inputs.")
erfinv: _Unary = _unary("erfinv", "The inverse of the error function.")
lgamma: _Unary = _unary("lgamma", "The logarithm of the gamma function's magnitude.")
digamma: _Unary = _unary("digamma", "The derivative of `lgamma`.")
sigmoid: _Unary = _unary("sigmoid", "`1 / (1 + exp(-input))`.")
floor: _Unary = _unary("floor", "Rounds down.")
ceil: _Unary = _unary("ceil", "Rounds up.")
trunc: _Unary = _unary("trunc", "Rounds toward zero.")

atan2: _Binary = _binary("atan2", "The angle of the point `(other, input)`.")
hypot: _Binary = _binary("hypot", "`sqrt(input ** 2 + other ** 2)`, with no overflow.")
logaddexp: _Binary = _binary("logaddexp", "`log(exp(input) + exp(other))`, with no overflow.")
logaddexp2: _Binary = _binary("logaddexp2", "`log2(2 ** input + 2 ** other)`, with no overflow.")

arccos: _Unary = acos
arccosh: _Unary = acosh
arcsin: _Unary = asin
arcsinh: _Unary = asinh
arctan: _Unary = atan
arctan2: _Binary = atan2
arctanh: _Unary = atanh
fix: _Unary = trunc
