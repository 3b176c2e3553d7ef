"""What a model calls in place of `len`, `int`, `max` and the like while it is traced.

Python's own must return a plain number, and so would make a dynamic size a constant. Code that is
not rewritten still calls those, and the program then gets a condition on the value.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lamina._capture._staging import callee
from lamina._core import _symbolic
from lamina._core._symbolic import is_symbolic
from lamina._core._tensor import Tensor
from lamina.program._program import named_leaves
from lamina.program._snapshot import CACHED_FUNCTION


def _len(items: Any, /) -> Any:
    is_plain_tensor = getattr(type(items), "__len__", None) is Tensor.__len__
    return items.shape[0] if is_plain_tensor and items.ndim else len(items)


def _on_a_number(plain: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    def substitute(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and is_symbolic(arguments[0]) and not keywords:
            return rule(arguments[0])
        return plain(*arguments, **keywords)

    return substitute


def _extreme(plain: Callable[..., Any], rule: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def substitute(*arguments: Any, **keywords: Any) -> Any:
        if keywords or not arguments:
            return plain(*arguments, **keywords)
        items = list(arguments[0]) if len(arguments) == 1 else arguments
        return functools.reduce(rule, items) if any(map(is_symbolic, items)) else plain(items)

    return substitute


def _log(value: Any, /, *base: Any) -> Any:
    if len(base) > 1 or not any(map(is_symbolic, (value, *base))):
        return math.log(value, *base)
    result = _symbolic.real_function("log", value)
    return result / _symbolic.real_function("log", base[0]) if base else result


def _pow(base: Any, exponent: Any, /) -> Any:
    if (is_symbolic(base) or is_symbolic(exponent)) and base > 0:
        return _symbolic.as_float(base) ** exponent
    return math.pow(base, exponent)


def _product(items: Any, *arguments: Any, **keywords: Any) -> Any:
    is_sizes = isinstance(items, tuple | list) and all(isinstance(each, int) for each in items)
    if is_sizes and any(map(is_symbolic, items)) and not arguments and not keywords:
        return math.prod(items)
    return np.prod(items, *arguments, **keywords)


_RULES_ON_A_NUMBER: dict[Any, Callable[[Any], Any]] = {
    int: _symbolic.as_integer,
    float: _symbolic.as_float,
    type: operator.attrgetter("__class__"),
    operator.index: _symbolic.as_index,
    math.isfinite: _symbolic.is_finite,
    **{
        getattr(math, name): functools.partial(_symbolic.real_function, name)
        for name in ("sqrt", "exp", "log2", "log10")
    },
}
_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    len: _len,
    min: _extreme(min, _symbolic.minimum),
    max: _extreme(max, _symbolic.maximum),
    math.log: _log,
    math.pow: _pow,
    np.prod: _product,
    **{plain: _on_a_number(plain, rule) for plain, rule in _RULES_ON_A_NUMBER.items()},
}


def _plain(key: Any) -> Any:
    is_tuple = isinstance(key, tuple)
    return tuple.__new__(type(key), map(_plain, key)) if is_tuple else _symbolic.concrete(key)


def _bypassing(cached: Any) -> Callable[..., Any]:
    """A cache would hash a dynamic size. Numbers that follow from one can be computed again."""

    def substitute(*arguments: Any, **keywords: Any) -> Any:
        if any(is_symbolic(leaf) for _, leaf in named_leaves((arguments, keywords), "")):
            result = callee(cached.__wrapped__)(*arguments, **keywords)
            # A tensor or an object could be written to, or be random.
            leaves = (leaf for _, leaf in named_leaves(result, ""))
            if all(isinstance(leaf, int | float | str | None) for leaf in leaves):
                return result
            arguments = _plain(arguments)
            keywords = {name: _plain(value) for name, value in keywords.items()}
        return cached(*arguments, **keywords)

    return substitute


def substitutes_among(values: Iterable[Any]) -> dict[int, Callable[..., Any]]:
    """Those for a model that can reach `values`, by the `id` of what they replace."""
    caches = {each: _bypassing(each) for each in values if type(each) is CACHED_FUNCTION}
    return {id(plain): substitute for plain, substitute in (_SUBSTITUTES | caches).items()}
