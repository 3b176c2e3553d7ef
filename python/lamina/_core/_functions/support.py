"""What the families share: typed ops, `out=`, in-place forms and common arguments."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict

import numpy as np

from lamina import _C
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._symbolic import as_integer

if TYPE_CHECKING:
    from lamina._C import Tensor

type Operand = Tensor | float
type Dims = int | Sequence[int]


class Op(Protocol):
    """An op with one result. Those with more are taken from `_C.ops`."""

    name: str

    def __call__(self, *arguments: Any) -> Tensor: ...
    def into(self, out: Tensor, *arguments: Any) -> object: ...


class _Ops:
    @unwatched
    def __getattr__(self, name: str) -> Op:
        op = getattr(_C.ops, name)
        setattr(self, name, op)
        return op  # type: ignore[no-any-return]


ops = _Ops()


class ValuesIndices(NamedTuple):
    """Chosen elements, and their positions along a dimension."""

    values: Tensor
    indices: Tensor


class NumpyNames(TypedDict, total=False):
    """NumPy's spellings of `dim` and `keepdim`."""

    axis: Any
    keepdims: bool


def renamed(dim: Any, keepdim: bool, names: NumpyNames) -> tuple[Any, bool]:
    """`dim` and `keepdim`, under either spelling."""
    if unknown := names.keys() - {"axis", "keepdims"}:
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    return names.get("axis", dim), names.get("keepdims", keepdim)


def takes_axis[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function's `dim` be spelled `axis`, as in NumPy."""

    @functools.wraps(function)
    def either(*args: P.args, **kwargs: P.kwargs) -> R:
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        return function(*args, **kwargs)

    return either


def can_cast(from_: _types.dtype, to: _types.dtype) -> bool:
    """Whether a result of one dtype may be written to a tensor of another."""
    if from_.is_complex or to.is_complex:
        return to.is_complex
    if from_.is_floating_point:
        return to.is_floating_point
    return from_ is _types.bool_ or to is not _types.bool_


def store(result: Tensor, out: Tensor | None) -> Tensor:
    """Honours `out=`. A tensor with no elements takes the result's shape."""
    if out is None:
        return result
    if not can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"a result of {result.dtype} cannot be cast to {out.dtype}")
    if result.device != out.device:
        raise RuntimeError(f"a result on {result.device} cannot be written to {out.device}")
    if result.shape != out.shape:
        if out.numel():
            raise RuntimeError(
                f"a result of shape {list(result.shape)} cannot be written to {list(out.shape)}"
            )
        out.data = _C.empty(result.shape, out.dtype, out.device)
    _C.copy_(out, result)
    return out


def store_pair(pair: Sequence[Tensor], out: Sequence[Tensor] | None) -> ValuesIndices:
    """Honours `out=` for values and their indices."""
    values, indices = out or (None, None)
    return ValuesIndices(store(pair[0], values), store(pair[1], indices))


def apply(op: Op, out: Tensor | None, *arguments: Any) -> Tensor:
    """Calls an op, which writes straight to `out` if there is one."""
    if out is None:
        return op(*arguments)
    if out is not arguments[0] and not out.numel():
        return store(op(*arguments), out)
    op.into(out, *arguments)
    return out


def _as_method(method: Callable[..., Tensor], function: Callable[..., Tensor]) -> Any:
    functools.update_wrapper(method, function)
    method.__name__ = f"{function.__name__}_"
    method.__qualname__ = f"Tensor.{method.__name__}"
    method.__doc__ = f"In place: {function.__doc__}"
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "out"]
    vars(method)["__signature__"] = signature.replace(parameters=parameters)
    return method


def in_place[**P](function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """The in-place form of a function that passes `out` on to a single op."""
    call: Callable[..., Tensor] = function

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return call(input, *args, out=input, **kwargs)

    return _as_method(method, function)  # type: ignore[no-any-return]


def overwriting[**P](function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """The in-place form of any function: its result is copied over its first argument."""
    call: Callable[..., Tensor] = function

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        given = (input, *args, *kwargs.values())
        # The gradient may need the values that are about to be overwritten.
        is_recorded = _C.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in given)
        return store(call(ops.clone(input) if is_recorded else input, *args, **kwargs), input)

    return _as_method(method, function)  # type: ignore[no-any-return]


def view_in_place[**P](function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """The in-place form of a function that gives a view: the tensor becomes that view."""
    call: Callable[..., Tensor] = function

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        _C.become_view(input, call(input, *args, **kwargs))
        return input

    return _as_method(method, function)  # type: ignore[no-any-return]


def integers(given: tuple[Any, ...], by_name: Sequence[int] | None = None) -> Sequence[int]:
    """Sizes or dimensions that were passed one by one, as one sequence or by keyword."""
    if by_name is not None:
        if given:
            raise TypeError("got sizes both by position and by keyword")
        return by_name
    if not given:
        raise TypeError("expected sizes; for none, pass ()")
    return given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def wrap_dims(dims: Dims, rank: int) -> list[int]:
    """One dimension or several, counted from the front and checked for repeats."""
    listed = dims if isinstance(dims, Sequence) else (dims,)
    wrapped = [_C.wrap_dim(dim, rank) for dim in listed]
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"a dimension appears more than once in {list(listed)}")
    return wrapped


def known_sizes(input: Tensor) -> tuple[int, ...]:
    """The shape, with -1 for a size that the graph has yet to compute."""
    return _C.known_sizes(input) if isinstance(input, _C.TensorBase) else input.shape


def along(dim: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to a dimension, which is not negative."""
    return (slice(None),) * dim + (item,)


def cast(input: Tensor, dtype: _types.dtype | None) -> Tensor:
    """The tensor in `dtype`, if one is given."""
    return input if dtype is None or dtype is input.dtype else ops.cast(input, dtype)


def cast_if_eligible(tensor: Tensor, dtype: _types.dtype) -> Tensor:
    """Autocast changes floating-point tensors, except those of float64."""
    is_eligible = tensor.is_floating_point() and tensor.dtype is not _types.float64
    return tensor.to(dtype) if is_eligible else tensor


def widened(input: Tensor) -> Tensor:
    """Half and float8 types as float32, so that a formula rounds only once."""
    return ops.cast(input, _types.float32) if input.dtype in _types.NARROW_FLOATS else input


def is_inexact(dtype: _types.dtype) -> bool:
    """Whether a dtype is floating point or complex, and so can have gradients."""
    return dtype.is_floating_point or dtype.is_complex


def require_real(name: str, input: Tensor) -> Tensor:
    """For a function that is made of ops which take complex, but has no meaning there itself."""
    if input.dtype.is_complex:
        raise NotImplementedError(
            f"{name}: complex numbers are not supported, but got {input.dtype}"
        )
    return input


def floating(input: Tensor) -> Tensor:
    """Integers and bools in the default floating-point dtype."""
    return input if is_inexact(input.dtype) else ops.cast(input, _C.get_default_dtype())


def _range_of(dtype: _types.dtype) -> tuple[float, float]:
    info = _types.finfo(dtype) if is_inexact(dtype) else _types.iinfo(dtype)
    return info.min, info.max


_RANGES = {dtype: _range_of(dtype) for dtype in _types.DTYPES.values() if dtype is not _types.bool_}


def _fits(value: Any, is_float: bool, dtype: _types.dtype) -> Any:
    """Whether `dtype` can hold a number, or each element of a float64 tensor."""
    least, most = _RANGES[dtype]
    if is_inexact(dtype):
        return (abs(value) <= most) | (abs(value) == math.inf) | (value != value)
    # As in PyTorch, a negative integer wraps around in an unsigned type: -1 is all ones.
    return (value >= (least if dtype.is_signed or is_float else -most)) & (value <= most)


def _overflow(value: object, dtype: _types.dtype) -> str:
    return f"value {value} cannot be converted to {dtype} without overflow"


def _require_fit(number: float, dtype: _types.dtype) -> None:
    plain = number.item() if isinstance(number, np.generic) else number
    if isinstance(plain, complex):
        fits = _fits(plain.imag, True, dtype) if dtype.is_complex else plain.imag == 0
        fits = fits and _fits(plain.real, True, dtype)
    else:
        fits = _fits(plain, isinstance(plain, float), dtype)
    if not fits:
        raise RuntimeError(_overflow(plain, dtype))


def as_element(value: Operand, dtype: _types.dtype) -> Operand:
    """A number or 0-d tensor as an element of `dtype`. A number that does not fit raises."""
    if isinstance(value, _C.TensorBase):
        if value.ndim:
            raise RuntimeError(f"expected a number or a 0-d tensor, but got {list(value.shape)}")
        return cast(value, dtype)
    if dtype is _types.bool_:
        return bool(abs(value))
    _require_fit(value, dtype)
    if isinstance(value, complex) and not dtype.is_complex:
        value = value.real
    return value if is_inexact(dtype) else as_integer(value)


def require_storable(number: float, dtype: _types.dtype) -> None:
    """Raises unless `x[...] = number` is valid. Unlike a fill, it may overflow a half type."""
    if dtype is not _types.bool_ and dtype not in _types.NARROW_FLOATS:
        _require_fit(number, dtype)


def require_storable_beside(input: object, *operands: object) -> None:
    """The same for each number that an op may put in place of an element of a tensor."""
    if not isinstance(input, _C.TensorBase):
        return
    for operand in operands:
        # A float would promote a tensor of integers.
        if isinstance(operand, int) or (
            isinstance(operand, float) and input.dtype.is_floating_point
        ):
            require_storable(operand, input.dtype)


def _always_fits(source: _types.dtype, target: _types.dtype) -> bool:
    if source is _types.bool_:
        return True
    (least, most), (lowest, highest) = _RANGES[source], _RANGES[target]
    return lowest <= least and most <= highest


def as_checked_element(value: Operand, dtype: _types.dtype) -> Operand:
    """As `as_element`, but the number in a 0-d tensor must fit too."""
    element = as_element(value, dtype)
    if not isinstance(value, _C.TensorBase) or dtype in (value.dtype, _types.bool_):
        return element
    if not _always_fits(value.dtype, dtype):
        exact = ops.cast(value.detach(), _types.float64)
        fits = _fits(exact, value.dtype.is_floating_point, dtype)
        check(fits, _overflow("{value}", dtype), value=exact)
    return element


_ERROR_KINDS = {RuntimeError: 0, ValueError: 1, TypeError: 2, IndexError: 3}


def check(
    holds: Tensor, message: str, kind: type[Exception] = RuntimeError, value: Operand = 0
) -> None:
    """Raises unless every element is true, without reading them back from a graph.

    In the message, "{value}" stands for the element of `value`, as an integer, where one is not.
    """
    _C.ops.check(holds, value, 0, _ERROR_KINDS[kind], message)


def require_rank(name: str, rank: int, *tensors: Tensor) -> None:
    """Raises unless each tensor has `rank` dimensions."""
    for tensor in tensors:
        if tensor.ndim != rank:
            raise RuntimeError(f"{name}: expected a {rank}-d tensor, but got {list(tensor.shape)}")
