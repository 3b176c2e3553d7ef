"""An op as a host call in a graph.

The core's op takes tensors on the CPU and a text. So a call is packed: its tensors and numbers
become operands, which lets one graph serve any number, and the text describes the rest.
"""

import ast
import functools
from collections.abc import Callable
from typing import Any

from lamina import _C, _core
from lamina._core import _types
from lamina._core._marks import unwatched
from lamina._core._tensor import Tensor
from lamina.library._fake import TensorType, inverted, memory_order
from lamina.library._schema import Schema, Values, leaves, map_leaves, tensors_in, with_tensors

_AUTOCAST_DEVICES = ("cpu", "cuda")
_DTYPES = {str(dtype): dtype for dtype in _types.DTYPES.values()}
_read_text = functools.lru_cache(256)(ast.literal_eval)


def _placed(tensor: Tensor, device: _types.DeviceLike, order: list[int]) -> Tensor:
    """A contiguous tensor on that device, with its dimensions in that order in memory."""
    tensor = tensor.to(device)
    if order == sorted(order):
        return tensor
    return tensor.permute(order).contiguous().permute(inverted(order)).detach()


def _pack(leaf: Any, operands: list[Tensor]) -> tuple[Any, ...]:
    if isinstance(leaf, Tensor):
        operands.append(leaf.to(_types.CPU))
        return "tensor", str(leaf.device), memory_order(leaf.stride())
    if type(leaf) in (int, float):
        dtype = _types.int64 if type(leaf) is int else _types.float64
        operands.append(_core.full((), leaf, dtype=dtype, device=_types.CPU))
        return ("number",)
    if isinstance(leaf, _types.dtype | _types.device):
        return type(leaf).__name__, str(leaf)
    return "plain", leaf


def _unpack(packed: tuple[Any, ...], next_operand: Callable[[], Tensor]) -> Any:
    match packed:
        case "tensor", device, order:
            return _placed(next_operand(), device, order)
        case ("number",):
            return next_operand().item()
        case "dtype", name:
            return _DTYPES[name]
        case "device", name:
            return _types.device(name)
    return packed[1]


def _devices(results: Values) -> Values:
    return map_leaves(lambda each: None if each is None else str(each.device), results)


class HostCall:
    """For one definition of an op. `compute` runs its kernel on values."""

    def __init__(self, schema: Schema, compute: Callable[[Values], Values]) -> None:
        self._schema = schema
        self._compute = compute
        self._op: _C.library.PythonOp | None = None

    @unwatched
    def _core_op(self) -> "_C.library.PythonOp":
        """Made only when a graph needs it, since the core keeps an op for ever."""
        if self._op is None:
            self._op = _C.library.define(self._schema.name.replace("::", "."), self._run)
        return self._op

    def record(self, values: Values, result_types: Values) -> Values:
        """Adds the op to the graph. What it writes comes back as further results."""
        operands: list[Tensor] = []
        arguments = map_leaves(lambda leaf: _pack(leaf, operands), values)
        autocast = [str(_C.get_autocast(device)) for device in _AUTOCAST_DEVICES]
        written = self._schema.written(values)
        outputs = [each for each in leaves(result_types) if each is not None] + written
        results = iter(
            _C.library.apply(
                self._core_op(),
                operands or [_core.zeros((), device=_types.CPU)],  # A host call needs one.
                repr((arguments, _devices(result_types), autocast)),
                [(each.shape, each.dtype) for each in outputs],
            )
        )

        def take(expected: TensorType | None) -> Tensor | None:
            if expected is None:
                return None
            return _placed(next(results), expected.device, memory_order(expected.strides))

        taken = map_leaves(take, result_types)
        for target in written:
            target.copy_(next(results))
        return taken

    @unwatched
    def _run(self, text: str, operands: list[Tensor]) -> list[Tensor]:
        """The graph calls this, and afterwards restores the thread's modes."""
        arguments, devices, autocast = _read_text(text)
        for device, dtype in zip(_AUTOCAST_DEVICES, autocast, strict=True):
            _C.set_autocast(device, _DTYPES.get(dtype))
        next_operand = iter(operands).__next__
        values = map_leaves(lambda packed: _unpack(packed, next_operand), arguments)
        versions = with_tensors(values, lambda tensor: tensor._version)
        results = self._compute(values)
        if changed := _undeclared_writes(self._schema, values, versions):
            raise RuntimeError(
                f"{self._schema.name} writes to {changed}, but does not declare that"
            )
        if _devices(results) != devices:
            raise RuntimeError(
                f"{self._schema.name} gave tensors on {_devices(results)}, but its fake kernel "
                f"gave them on {devices}"
            )
        return [each.to(_types.CPU) for each in tensors_in(results) + self._schema.written(values)]


def _undeclared_writes(schema: Schema, values: Values, versions: Values) -> list[str]:
    """The names of the read-only arguments whose tensors no longer have those versions."""
    now = with_tensors(values, lambda tensor: tensor._version)
    return [
        argument.name
        for argument, old, new in zip(schema.arguments, versions, now, strict=True)
        if argument.type.kind == "Tensor" and "!" not in argument.type.alias and old != new
    ]
