"""Random tensors. Each function reserves draws from `generator`, or from the default one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from lamina import _C
from lamina._core import _types
from lamina._core._functions.factory import Factory, Options
from lamina._core._functions.support import Dims, Op, Operand, cast, check, integers, ops, store
from lamina._core._functions.views import broadcast_shapes
from lamina._core._random import Generator, _next_seed_and_offset
from lamina._core._symbolic import as_float, as_index

if TYPE_CHECKING:
    from lamina._C import Tensor

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip


def rand(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform on [0, 1)."""
    factory = Factory(options)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.uniform, integers(sizes, size), *draw, 0.0, 1.0)


def randn(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal with mean 0 and variance 1."""
    factory = Factory(options)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.normal, integers(sizes, size), *draw, 0.0, 1.0)


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`rand`, like `input` in shape, dtype, device and layout."""
    factory = Factory(options, like=input)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.uniform, input.shape, *draw, 0.0, 1.0)


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randn`, like `input` in shape, dtype, device and layout."""
    factory = Factory(options, like=input)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.normal, input.shape, *draw, 0.0, 1.0)


def _whole_numbers(dtype: _types.dtype) -> range:
    """The integers that `dtype` holds with no gaps."""
    if dtype.is_floating_point:
        limit = round(2 / _types.finfo(dtype).eps)
        return range(-limit, limit + 1)
    if dtype is _types.bool_:
        return range(2)
    return range(_types.iinfo(dtype).min, _types.iinfo(dtype).max + 1)


def _bounds(low: int, high: int, dtype: _types.dtype) -> tuple[int, int]:
    """[low, high) as the operands of `random_integers`."""
    low, high, allowed = as_index(low), as_index(high), _whole_numbers(dtype)
    if not allowed.start <= low < high <= allowed.stop:
        raise RuntimeError(f"cannot draw integers of {dtype} from {low} up to {high}")
    return low, high - 1


def randint(
    low: int = 0,
    high: Any = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers, uniform on [low, high). `low` may be left out: `randint(10, (2, 3))`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence):
        raise TypeError(f"randint: size must be a tuple of integers, but got {size!r}")
    factory = Factory(options, _types.int64)
    bounds = _bounds(low, high, factory.dtype)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.random_integers, size, *draw, *bounds)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint`, like `input` in shape, dtype, device and layout."""
    factory = Factory(options, like=input)
    bounds = _bounds(0, low, factory.dtype) if high is None else _bounds(low, high, factory.dtype)
    draw = _next_seed_and_offset(generator, factory.device)
    return factory.make(ops.random_integers, input.shape, *draw, *bounds)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers below `n` in random order."""
    factory = Factory(options, _types.int64)
    if n > _whole_numbers(factory.dtype).stop:
        raise RuntimeError(f"randperm: {factory.dtype} does not hold all integers below {n}")
    keys = randint(1 << 62, (n,), generator=generator, device=factory.device)
    return factory.finish(cast(keys.argsort(), factory.dtype))


def _require_spread(std: float) -> None:
    if not std >= 0:
        raise RuntimeError(f"normal: std must not be negative, but got {std}")


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal with these numbers and `size`, or with a mean and deviation for each element."""
    if isinstance(std, _C.TensorBase):
        check(std >= 0, "normal: std must not be negative")
    else:
        _require_spread(std)
    tensors = [each for each in (mean, std) if isinstance(each, _C.TensorBase)]
    if bool(tensors) == (size is not None):
        raise TypeError("normal: takes a size if and only if mean and std are both numbers")
    if size is not None:
        factory = Factory(options)
        draw = _next_seed_and_offset(generator, factory.device)
        return factory.make(ops.normal, size, *draw, as_float(mean), as_float(std))
    factory = Factory(options, like=tensors[0])
    shape = broadcast_shapes(*(each.shape for each in tensors))
    noise = randn(shape, generator=generator, dtype=factory.dtype, device=factory.device)
    return factory.finish(cast(noise * std + mean, factory.dtype).detach())


def _fractions(like: Tensor, generator: Generator | None) -> Tensor:
    """Uniform on [0, 1), in no less than single precision."""
    dtype = _types.float64 if like.dtype is _types.float64 else _types.float32
    return rand(like.shape, generator=generator, dtype=dtype, device=like.device)


def _coins(like: Tensor, p: Operand, generator: Generator | None) -> Tensor:
    if isinstance(p, _C.TensorBase):
        check((p >= 0) & (p <= 1), "bernoulli: probabilities must be from 0 to 1")
    elif not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli: p must be from 0 to 1, but got {p}")
    return _fractions(like, generator) < p


def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with the probabilities in `input`, or with `p`, and else zeros."""
    coins = _coins(input, input if p is None else p, generator)
    return store(coins, out) if out is not None else cast(coins, input.dtype)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Positions drawn from each row with chances in proportion to its weights."""
    if input.ndim not in (1, 2) or not input.dtype.is_floating_point:
        raise RuntimeError("multinomial: the weights must be a vector or matrix of floats")
    if num_samples <= 0 or (not replacement and num_samples > input.size(-1)):
        raise RuntimeError(f"multinomial: cannot draw {num_samples} of {input.size(-1)} categories")
    weights = input.detach().double()
    check((weights >= 0) & (weights < math.inf), "multinomial: a weight is negative, inf or NaN")
    check(weights.sum(-1) > 0, "multinomial: the weights of a row must not all be zero")
    if replacement and num_samples > 1:
        bounds = weights.cumsum(-1)
        points = _fractions(weights.new_empty((*input.shape[:-1], num_samples)), generator)
        return store(ops.searchsorted(bounds / bounds[..., -1:], points, True), out)
    # A race of exponential clocks: each finishes first in proportion to its rate.
    speeds = ops.where(weights > 0, weights / -ops.log1p(-_fractions(weights, generator)), -1)
    winners = speeds.argmax(-1, True) if num_samples == 1 else speeds.topk(num_samples).indices
    return store(winners, out)


def _redraw(self: Tensor, op: Op, generator: Generator | None, *parameters: float) -> Tensor:
    draw = _next_seed_and_offset(generator, self.device)
    op.into(self, *draw, *parameters, self.shape, self.dtype, self.device)
    return self


def uniform_(
    self: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fills with values uniform on [from_, to)."""
    if not from_ <= to:
        raise RuntimeError(f"uniform_: the range from {from_} to {to} is empty")
    return _redraw(self, ops.uniform, generator, as_float(from_), as_float(to))


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fills with normal values."""
    _require_spread(std)
    return _redraw(self, ops.normal, generator, as_float(mean), as_float(std))


def random_(
    self: Tensor,
    from_: int | None = None,
    to: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Fills with integers uniform on [from_, to); a lone bound is `to`, by default the greatest."""
    if to is None:
        from_, to = 0, _whole_numbers(self.dtype).stop if from_ is None else from_
    return _redraw(self, ops.random_integers, generator, *_bounds(from_ or 0, to, self.dtype))


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fills with ones with probability `p`, and else with zeros."""
    return store(_coins(self, p, generator), self)


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills with exponential values of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_: the rate must be positive, but got {lambd}")
    # Callers divide by the result and take its logarithm, so it is never 0.
    times = ops.log1p(-_fractions(self, generator).clamp_min(2.0**-53)) / -lambd
    return store(times, self)
