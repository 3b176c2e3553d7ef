"""Forward derivatives, by tensors that carry a tangent beside their value."""

from typing import NamedTuple

from lamina._C import transforms
from lamina._core._marks import pure
from lamina._core._tensor import Tensor

__all__ = ["UnpackedDualTensor", "dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A value, and its tangent if it has one."""

    primal: Tensor
    tangent: Tensor | None


class dual_level:
    """The block in which tensors can have tangents. They lose them at its end. Blocks may nest."""

    @pure
    def __enter__(self) -> int:
        transforms.open_dual_level()
        return transforms.dual_level_count() - 1

    @pure
    def __exit__(self, *exception: object) -> None:
        transforms.close_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """`tensor` with this tangent. It shares the memory, unless that is expanded."""
    if level is None:
        level = max(transforms.dual_level_count() - 1, 0)
    for name, given in (("primal", tensor), ("tangent", tangent)):
        if not (given.dtype.is_floating_point or given.dtype.is_complex):
            raise ValueError(f"Expected {name} to be floating point or complex, got: {given.dtype}")
    return transforms.with_tangent(tensor, level, tangent.to(tensor.device, tensor.dtype))


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent, and that tangent."""
    if level is None:
        level = transforms.dual_level_count() - 1
    tangent = transforms.tangent_of(tensor, level) if level >= 0 else None
    if tangent is None:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(transforms.with_tangent(tensor, level, None), tangent)
