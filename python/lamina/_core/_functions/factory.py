"""The keywords that every function which makes a new tensor takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from lamina import _C
from lamina._core import _types
from lamina._core._functions.support import Op, store

if TYPE_CHECKING:
    from lamina._C import Tensor


class Options(TypedDict, total=False):
    """The dtype and device default to those of `out`, if it is given."""

    dtype: _types.dtype | None
    device: _types.DeviceLike | None
    layout: _types.layout | None
    requires_grad: bool
    # Copies to a GPU always go through pinned staging memory, so this changes nothing.
    pin_memory: bool
    memory_format: _types.memory_format | None
    out: Tensor | None


_PYTHON_TYPES: dict[object, _types.dtype] = {
    bool: _types.bool_,
    int: _types.int64,
    float: _types.float64,
    complex: _types.complex128,
}


def as_dtype(given: object) -> _types.dtype:
    """A dtype, or Python's `bool`, `int`, `float` or `complex` as one."""
    if isinstance(given, _types.dtype):
        return given
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return _PYTHON_TYPES[given]
    raise TypeError(f"expected a lamina.dtype, but got {given!r}")


def memory_order(
    memory_format: _types.memory_format | None, rank: int, like: Tensor | None = None
) -> Sequence[int] | None:
    """The dimensions from the outermost in memory to the innermost; None is row-major."""
    if memory_format is None or memory_format is _types.preserve_format:
        return None if like is None or _C.is_dense(like) else _C.memory_order(like)
    if memory_format is _types.contiguous_format:
        return None
    if not isinstance(memory_format, _types.memory_format):
        raise TypeError(f"expected a lamina.memory_format, but got {memory_format!r}")
    expected = 4 if memory_format is _types.channels_last else 5
    if rank != expected:
        raise RuntimeError(f"{memory_format} needs {expected} dimensions, but got {rank}")
    return (0, *range(2, rank), 1)


class Factory:
    """Makes tensors as `options` ask. What they leave open is as in `like`, or else the default."""

    def __init__(
        self, options: Options, dtype: _types.dtype | None = None, like: Tensor | None = None
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
        if options.get("layout") not in (None, _types.strided):
            raise TypeError(f"the only layout is lamina.strided, but got {options['layout']!r}")
        self._options = options
        self._like = like
        model = options.get("out", like)
        device = options.get("device")
        if model is not None:
            dtype, device = model.dtype, model.device if device is None else device
        self.dtype = as_dtype(options.get("dtype") or dtype or _C.get_default_dtype())
        self.device = _types.resolve_device(device)

    def _order(self, shape: Sequence[int]) -> Sequence[int] | None:
        return memory_order(self._options.get("memory_format"), len(shape), self._like)

    def empty(self, shape: Sequence[int]) -> Tensor:
        """A tensor whose elements are not set."""
        return self.finish(_C.empty(shape, self.dtype, self.device, self._order(shape)))

    def make(self, op: Op, shape: Sequence[int], *operands: Any) -> Tensor:
        """The result of an op whose attributes are a shape, a dtype and a device."""
        order = self._order(shape)
        if order is None:
            return self.finish(op(*operands, shape, self.dtype, self.device))
        result = _C.empty(shape, self.dtype, self.device, order)
        op.into(result, *operands, shape, self.dtype, self.device)
        return self.finish(result)

    def finish(self, result: Tensor) -> Tensor:
        """Applies `out` and `requires_grad`."""
        result = store(result, self._options.get("out"))
        if self._options.get("requires_grad"):
            result.requires_grad = True
        return result
