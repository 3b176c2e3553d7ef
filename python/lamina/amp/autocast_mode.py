"""Regions in which each op runs in the precision that suits it."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable
from typing import Any, Self

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import cast_if_eligible
from lamina._core._marks import pure
from lamina._core._tensor import Tensor

__all__ = [
    "autocast",
    "custom_bwd",
    "custom_fwd",
    "get_autocast_dtype",
    "is_autocast_available",
    "is_autocast_enabled",
]

_DEFAULT_DTYPES = {"cpu": _types.bfloat16, "cuda": _types.float16}


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` takes this kind of device."""
    return device_type in _DEFAULT_DTYPES


def _checked(device_type: str) -> str:
    """The kind of device, without the index that scripts often leave on."""
    if not isinstance(device_type, str):
        raise ValueError(f"device_type must be a string such as 'cuda', but got {device_type!r}")
    return _types.device(device_type).type


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for `device_type`."""
    return _C.get_autocast(_checked(device_type)) is not None


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The half type of the enclosing `autocast`, or else the default one for `device_type`."""
    device_type = _checked(device_type)
    return _C.get_autocast(device_type) or _DEFAULT_DTYPES[device_type]


class _Enclosing(threading.local):
    def __init__(self) -> None:
        # What each open region has to restore.
        self.dtypes: list[_types.dtype | None] = []


_enclosing = _Enclosing()


class autocast(contextlib.ContextDecorator):
    """A context or decorator for the forward pass and the loss, on one kind of device.

    Inside, matmuls and convolutions run in `dtype`, and ops that need the range, such as losses, in
    float32. Float64 tensors and in-place ops are left alone. The default `dtype` is bfloat16 for
    "cpu" and float16 for "cuda"; float32 turns autocast off. Casts of weights are never kept from
    one op to the next, so `cache_enabled` changes nothing.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = _checked(device_type)
        if enabled and dtype not in (None, _types.float16, _types.bfloat16, _types.float32):
            raise ValueError(f"autocast's dtype must be float16 or bfloat16, but got {dtype}")
        self._dtype = dtype
        self._enabled = enabled and dtype is not _types.float32

    @pure
    def __enter__(self) -> Self:
        dtype = (self._dtype or get_autocast_dtype(self.device)) if self._enabled else None
        _enclosing.dtypes.append(_C.get_autocast(self.device))
        _C.set_autocast(self.device, dtype)
        return self

    @pure
    def __exit__(self, *exception: object) -> None:
        _C.set_autocast(self.device, _enclosing.dtypes.pop())


def _map_tensors(function: Callable[[Tensor], Tensor], data: Any) -> Any:
    """Applies `function` to the tensors in nested lists, tuples and dicts, which it copies."""
    if isinstance(data, Tensor):
        return function(data)
    if isinstance(data, dict):
        result = copy.copy(data)
        for key, value in data.items():
            result[key] = _map_tensors(function, value)
        return result
    if isinstance(data, list | tuple):
        items = [_map_tensors(function, item) for item in data]
        return data._make(items) if hasattr(data, "_make") else type(data)(items)
    return data


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str,
    cast_inputs: _types.dtype | None = None,
) -> Any:
    """Decorates the `forward` of an `autograd.Function` whose `backward` has `custom_bwd`.

    With `cast_inputs`, a call under autocast casts its floating-point tensors to that dtype, and
    runs without autocast.
    """
    kind = _checked(device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=kind, cast_inputs=cast_inputs)

    def cast(tensor: Tensor) -> Tensor:
        if cast_inputs is None or tensor.device.type != kind:
            return tensor
        return cast_if_eligible(tensor, cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = _C.get_autocast(kind)
        ctx._autocast_dtype = dtype if cast_inputs is None else None
        if dtype is None or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        with autocast(kind, enabled=False):
            return fwd(ctx, *_map_tensors(cast, args), **_map_tensors(cast, kwargs))

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates a `backward`, which then runs under the same autocast as its `forward` did."""
    kind = _checked(device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=kind)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with autocast(kind, ctx._autocast_dtype, enabled=ctx._autocast_dtype is not None):
            return bwd(ctx, *args, **kwargs)

    return backward
