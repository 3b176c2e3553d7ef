"""`torch._foreach_add` and its kin, which optimizers and weight averages apply to lists of tensors.

Each is a loop over the tensors. In a compiled step the loop costs nothing.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lamina import linalg
from lamina._core._tensor import Tensor

_METHODS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
    floor frac lerp log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh
    sqrt sub tan tanh trunc
"""
# `maximum` and `minimum` take no numbers, but these forms do.
_RENAMED = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _rows(name: str, arguments: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """The arguments for each tensor: lists give an item each, and the rest is shared."""
    lengths = [len(argument) for argument in arguments if isinstance(argument, list | tuple)]
    if len(set(lengths)) != 1 or lengths[0] == 0:
        raise RuntimeError(
            f"_foreach_{name} needs lists of one length above 0, but the lengths are {lengths}"
        )
    columns = (a if isinstance(a, list | tuple) else [a] * lengths[0] for a in arguments)
    return zip(*columns, strict=True)


def _each(method: str, *arguments: Any, **options: Any) -> tuple[Tensor, ...]:
    return tuple(getattr(x, method)(*rest, **options) for x, *rest in _rows(method, arguments))


def _each_scaled(
    method: str, tensors: Any, first: Any, second: Any, value: Any = 1, *, scalars: Any = None
) -> tuple[Tensor, ...]:
    scales = value if scalars is None else scalars
    if isinstance(scales, Tensor):
        scales = scales.tolist()
    rows = _rows(method, (tensors, first, second, scales))
    return tuple(getattr(x, method)(a, b, value=scale) for x, a, b, scale in rows)


def _pow(base: Any, exponent: Any) -> tuple[Tensor, ...]:
    return tuple(x**y for x, y in _rows("pow", (base, exponent)))


def _norm(tensors: Any, ord: float = 2, dtype: Any = None) -> tuple[Tensor, ...]:
    return tuple(linalg.vector_norm(x, ord, dtype=dtype) for (x,) in _rows("norm", [tensors]))


def functions() -> dict[str, Callable[..., tuple[Tensor, ...]]]:
    """By PyTorch's names."""
    methods = {name: name for name in _METHODS.split()} | _RENAMED
    methods |= {f"{name}_": f"{method}_" for name, method in methods.items()}
    methods |= {name: name for name in ("copy_", "max", "zero_")}
    table: dict[str, Callable[..., tuple[Tensor, ...]]] = {
        name: functools.partial(_each_scaled if name.startswith("addc") else _each, method)
        for name, method in methods.items()
    }
    table |= {"norm": _norm, "pow": _pow}
    return {f"_foreach_{name}": function for name, function in table.items()}
