"""All parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

from lamina import _core
from lamina._core._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all parameters, one after the other."""
    return _core.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter share memory with its part of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected a Tensor, but got {type(vec).__name__}")
    start = 0
    for parameter in parameters:
        parameter.data = vec.detach().narrow(0, start, parameter.numel()).view(parameter.shape)
        start += parameter.numel()
