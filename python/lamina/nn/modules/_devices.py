"""Tells the core which of a module's tensors are constants, which follow the data's device."""

from __future__ import annotations

from collections.abc import Iterator

from lamina import _C
from lamina.nn.parameter import Parameter

# Containers may hold themselves, so the search for tensors stops at this depth.
_DEEPEST_CONTAINER = 4


def tensors_in(value: object, depth: int = 0) -> Iterator[tuple[str, _C.TensorBase]]:
    """Each tensor in nested lists, tuples and dicts, with the subscripts that lead to it."""
    if isinstance(value, _C.TensorBase):
        yield "", value
    elif isinstance(value, list | tuple | dict) and depth < _DEEPEST_CONTAINER:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            for path, tensor in tensors_in(item, depth + 1):
                yield f"[{key!r}]{path}", tensor


def mark_constants(value: object) -> None:
    """Lets the gradient-free tensors in an attribute follow the data to other devices."""
    if isinstance(value, (_C.TensorBase, list, tuple, dict)):
        for _, tensor in tensors_in(value):
            if not tensor.requires_grad and not isinstance(tensor, Parameter):
                _C.mark_constant(tensor)
