"""The numbers that Python sees in place of dynamic sizes while a program is traced.

Arithmetic on them builds expressions. A comparison gives a plain bool, and anything that needs the
value itself gets a plain number; the core records both as conditions of the program. Neither class
derives from `int` or `float`, since C code would then read a value without asking.
"""

from __future__ import annotations

import contextlib
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina._C import symbolic as core
from lamina._core._marks import pure
from lamina._core._messages import is_for_message

# A float that is exactly the rounded quotient of two integers. Its floor is then their floor
# quotient, which the core can reason about: `math.ceil(n / 2)` is `(n + 1) // 2`.
type _Ratio = tuple[Any, Any]

_EXACT = 2**53  # A float holds each integer up to this.
_LARGEST_SIZE = 2**62
_MOST_FACTORS = 8


def is_symbolic(value: object) -> bool:
    """Whether it follows from a dynamic size. `isinstance` takes it for an `int` or a `float`."""
    return type(value) is SymInt or type(value) is SymFloat


def concrete(value: Any) -> Any:
    """A plain number in place of a symbolic one. The program then takes only this value."""
    return core.value(value) if is_symbolic(value) else value


def _example(value: Any) -> Any:
    return value._expression.example() if is_symbolic(value) else value


def _is_integer(value: object) -> bool:
    return type(value) is SymInt or (isinstance(value, int) and abs(value) <= _LARGEST_SIZE)


def _operator(
    plain: Callable[[Any, Any], Any],
    on_integers: Callable[[Any, Any], Any] | None,
    on_floats: Callable[[Any, Any], Any] | None = None,
) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """A method and its reflection. A rule gives None for operands that it has no expression for."""

    def apply(a: Any, b: Any) -> Any:
        if not all(isinstance(each, numbers.Number) for each in (a, b)):
            return NotImplemented
        a, b = (int(each) if type(each) is np.int64 else each for each in (a, b))
        result = None
        if _is_integer(a) and _is_integer(b):
            result = on_integers and on_integers(a, b)
        elif isinstance(a, int) and isinstance(b, int):
            # A constant such as `sys.maxsize` lies beyond every size.
            if plain in (operator.lt, operator.ge, operator.eq):
                result = plain(_example(a), _example(b))
        elif on_floats and isinstance(a, int | float) and isinstance(b, int | float):
            result = on_floats(a, b)
        return plain(concrete(a), concrete(b)) if result is None else result

    return apply, lambda a, b: apply(b, a)


# Integers.


def _floor_divide(a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return core.floor_divide(a, b)


def _integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        return _float_power(base, exponent)
    if not is_symbolic(exponent):
        return math.prod([base] * exponent) if exponent <= _MOST_FACTORS else None
    is_exact = not is_symbolic(base) and base == 2 and core.proves_at_most(exponent, 60)
    return core.floor(core.compute("pow", 2.0, exponent)) if is_exact else None


def _masked(a: Any, b: Any) -> Any:
    number, mask = (a, b) if is_symbolic(a) else (b, a)
    is_low_bits = not is_symbolic(mask) and mask >= 0 and mask & (mask + 1) == 0
    return number % (mask + 1) if is_low_bits else None


# Floats.


def _exact_ratio(value: Any) -> _Ratio | None:
    """The ratio of a number that has not been rounded."""
    if type(value) is SymFloat:
        ratio = value._ratio
        is_exact = ratio and not is_symbolic(ratio[1]) and ratio[1].bit_count() == 1
        return ratio if is_exact else None
    if isinstance(value, int):
        return _small((value, 1))
    return _small(value.as_integer_ratio()) if math.isfinite(value) else None


def _small(ratio: _Ratio) -> _Ratio | None:
    def lies_between(least: int, part: Any) -> bool:
        if not is_symbolic(part):
            return bool(least <= part < _EXACT)
        return core.proves_at_most(least, part) and core.proves_at_most(part, _EXACT - 1)

    return ratio if lies_between(1 - _EXACT, ratio[0]) and lies_between(1, ratio[1]) else None


_ON_RATIOS: dict[str, Callable[[Any, Any, Any, Any], _Ratio]] = {
    "add": lambda a, b, c, d: (a * d + c * b, b * d),
    "sub": lambda a, b, c, d: (a * d - c * b, b * d),
    "mul": lambda a, b, c, d: (a * c, b * d),
    "div": lambda a, b, c, d: (a * d, b * c),
}


def _arithmetic(name: str, a: Any, b: Any) -> Any:
    result = core.compute(name, a, b)
    if is_symbolic(result) and (left := _exact_ratio(a)) and (right := _exact_ratio(b)):
        # With a coefficient that overflows, it is no small ratio.
        with contextlib.suppress(RuntimeError):
            result._ratio = _small(_ON_RATIOS[name](*left, *right))  # type: ignore[attr-defined]
    return result


def _divide(a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError("division by zero")
    return _arithmetic("div", a, b)


def _float_floor_divide(a: Any, b: Any) -> Any:
    left, right = _exact_ratio(a), _exact_ratio(b)
    return left and right and as_float((left[0] * right[1]) // (left[1] * right[0]))


def _float_remainder(a: Any, b: Any) -> Any:
    quotient = _float_floor_divide(a, b)
    return None if quotient is None else a - quotient * b


def _float_power(base: Any, exponent: Any) -> Any:
    _example(base) ** float(_example(exponent))  # Raises what Python does.
    return core.compute("pow", base, exponent) if base > 0 else None


def _sign_of_difference(a: Any, b: Any) -> Any:
    """An integer that is negative if `a < b`, and only then."""
    if not all(is_symbolic(each) or abs(each) < math.inf for each in (a, b)):
        return -(_example(a) < _example(b))
    left, right = _exact_ratio(a), _exact_ratio(b)
    if left and right and max(left[1], right[1]) < 2**8:
        return left[0] * right[1] - right[0] * left[1]
    return core.floor(core.compute("sub", a, b))


def _float_less(a: Any, b: Any) -> bool:
    return core.is_less(_sign_of_difference(a, b), 0)


def _float_equal(a: Any, b: Any) -> bool:
    if a is b or _has_nan(a, b):
        return not _has_nan(a, b)
    return core.is_equal(core.minimum(_sign_of_difference(a, b), _sign_of_difference(b, a)), 0)


def _has_nan(*values: Any) -> bool:
    return any(_example(each) != _example(each) for each in values)


class _Symbolic:
    """What the two kinds share."""

    __slots__ = ("_expression", "_ratio")

    @pure  # The core makes them too, and what native code makes is not known to be new.
    def __init__(self, expression: core.Expression) -> None:
        self._expression = expression
        self._ratio: _Ratio | None = None

    __add__, __radd__ = _operator(operator.add, core.add, lambda a, b: _arithmetic("add", a, b))
    __sub__, __rsub__ = _operator(
        operator.sub, lambda a, b: core.add(a, -b), lambda a, b: _arithmetic("sub", a, b)
    )
    __mul__, __rmul__ = _operator(
        operator.mul, core.multiply, lambda a, b: _arithmetic("mul", a, b)
    )
    __truediv__, __rtruediv__ = _operator(operator.truediv, _divide, _divide)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv, _floor_divide, _float_floor_divide)
    __mod__, __rmod__ = _operator(operator.mod, lambda a, b: a - a // b * b, _float_remainder)
    __divmod__, __rdivmod__ = _operator(divmod, lambda a, b: (a // b, a % b))
    __pow__, __rpow__ = _operator(operator.pow, _integer_power, _float_power)
    __lshift__, __rlshift__ = _operator(operator.lshift, lambda a, b: a * 2**b if b >= 0 else None)
    __rshift__, __rrshift__ = _operator(operator.rshift, lambda a, b: a // 2**b if b >= 0 else None)
    __and__, __rand__ = _operator(operator.and_, _masked)
    __or__, __ror__ = _operator(operator.or_, None)
    __xor__, __rxor__ = _operator(operator.xor, None)

    __lt__, __gt__ = _operator(operator.lt, core.is_less, _float_less)
    __ge__, __le__ = _operator(
        operator.ge,
        lambda a, b: not core.is_less(a, b),
        lambda a, b: not _has_nan(a, b) and not _float_less(a, b),
    )
    __eq__ = _operator(operator.eq, core.is_equal, _float_equal)[0]

    def __bool__(self) -> bool:
        return not self == 0  # noqa: SIM201

    def __pos__(self) -> Any:
        return self

    def __hash__(self) -> int:
        return hash(concrete(self))

    def __int__(self) -> int:
        return int(concrete(self))

    def __float__(self) -> float:
        return float(concrete(self))

    def __format__(self, spec: str) -> str:
        return format(_example(self) if is_for_message() else concrete(self), spec)

    def __repr__(self) -> str:
        return format(self)

    def __getattr__(self, name: str) -> Any:
        """The other members of a number, such as `bit_length`."""
        getattr(self.__class__, name)
        return getattr(concrete(self), name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.__class__, (concrete(self),)

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(concrete(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        rule = _UFUNCS.get(ufunc) if method == "__call__" and not options else None
        plain = [each.item() if type(each) in (np.float64, np.int64) else each for each in operands]
        if rule is not None and all(isinstance(each, int | float) for each in plain):
            # NumPy gives an infinity or NaN where Python raises.
            with contextlib.suppress(ArithmeticError, ValueError):
                return rule(*plain)
        return getattr(ufunc, method)(*map(concrete, operands), **options)


class SymInt(_Symbolic):
    """An integer that follows from dynamic sizes."""

    __slots__ = ()
    __class__ = property(lambda self: int)

    def __index__(self) -> int:
        return int(self)

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None or digits >= 0 else round(int(self), digits)

    __floor__ = __ceil__ = __trunc__ = _Symbolic.__pos__


class SymFloat(_Symbolic):
    """A float that follows from dynamic sizes. Each step rounds as Python's does."""

    __slots__ = ()
    __class__ = property(lambda self: float)

    def __neg__(self) -> Any:
        result: Any = self * -1.0
        if self._ratio and is_symbolic(result):
            result._ratio = -self._ratio[0], self._ratio[1]
        return result

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> Any:
        number: Any = self
        return self._ratio[0] // self._ratio[1] if self._ratio else core.floor(number)

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return self.__ceil__() if self < 0 else self.__floor__()

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return round(float(self), digits)
        halves = math.floor(self * 2)
        is_multiple = 1 + halves - math.ceil(self * 2)
        # A tie goes to the even neighbour, which is the lower one at 0.5, 2.5 and so on.
        return (halves + 1) // 2 - is_multiple * ((halves + 3) // 4 - (halves + 2) // 4)

    def is_integer(self) -> bool:
        return bool(self.__floor__() == self.__ceil__())


core.register_types(SymInt, SymFloat)


# Python's own forms of these would ask for a value. They are the same for plain numbers.


def as_index(value: Any) -> Any:
    """`operator.index`."""
    return value if type(value) is SymInt else operator.index(value)


def as_integer(value: Any) -> Any:
    """`int`."""
    return math.trunc(value) if is_symbolic(value) else int(value)


def as_float(value: Any) -> Any:
    """`float`."""
    if type(value) is not SymInt:
        return value if type(value) is SymFloat else float(value)
    result: Any = core.to_float(value)  # type: ignore[arg-type]
    if is_symbolic(result):
        result._ratio = _exact_ratio(value)
    return result


def is_finite(value: Any) -> bool:
    """`math.isfinite`."""
    return math.isfinite(_example(value))


def minimum(a: Any, b: Any) -> Any:
    """`min`, without a condition on which of two integers is the lesser."""
    if (type(a) is SymInt and _is_integer(b)) or (type(b) is SymInt and _is_integer(a)):
        return core.minimum(a, b)
    return b if b < a else a


def maximum(a: Any, b: Any) -> Any:
    """`max`, likewise."""
    if (type(a) is SymInt and _is_integer(b)) or (type(b) is SymInt and _is_integer(a)):
        return core.maximum(a, b)
    return b if b > a else a


def real_function(name: str, value: Any) -> Any:
    """`math.sqrt`, `exp`, `log`, `log2` or `log10`."""
    function = getattr(math, name)
    if not is_symbolic(value):
        return function(value)
    if name != "exp" and (value < 0 if name == "sqrt" else value <= 0):
        raise ValueError("math domain error")
    function(_example(value))  # Raises if it overflows.
    return core.compute(name, value)


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.remainder: operator.mod,
    # NumPy's logarithms may differ from Python's in the last bit.
    np.sqrt: lambda x: real_function("sqrt", x),
    np.floor: lambda x: x if isinstance(x, int) else as_float(math.floor(x)),
    np.ceil: lambda x: x if isinstance(x, int) else as_float(math.ceil(x)),
}
