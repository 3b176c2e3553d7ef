"""Checks of the tensors that collectives take."""

from collections.abc import Sequence
from typing import Any

from lamina._core import view_as_real
from lamina._core._tensor import Tensor


def plain(tensor: object) -> Tensor:
    """The tensor without history, and with a complex one's parts as a last dimension."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a collective takes tensors, but got {type(tensor).__name__}")
    return view_as_real(tensor.detach()) if tensor.dtype.is_complex else tensor.detach()


def require_one_each(entries: Sequence[Any] | None, name: str, ranks: int) -> None:
    """Raises unless the argument `name` has an entry for each rank."""
    if not isinstance(entries, list | tuple) or len(entries) != ranks:
        found = len(entries) if isinstance(entries, list | tuple) else type(entries).__name__
        raise ValueError(
            f"{name} must be a list with one entry for each rank: {ranks}, but got {found}"
        )


def require_alike(tensor: Tensor, other: Tensor) -> None:
    """Raises unless the two have one dtype and device."""
    if (tensor.dtype, tensor.device) != (other.dtype, other.device):
        raise ValueError(
            f"a collective's tensors must agree in dtype and device, but got {tensor.dtype} on "
            f"{tensor.device} and {other.dtype} on {other.device}"
        )


def one_each(entries: Sequence[Tensor] | None, name: str, ranks: int, like: Tensor) -> list[Tensor]:
    """A list argument that has, for each rank, a tensor of the same type as `like`."""
    require_one_each(entries, name, ranks)
    tensors = [plain(entry) for entry in entries or ()]
    for tensor in tensors:
        require_alike(like, tensor)
        if tensor.squeeze().shape != like.squeeze().shape:
            raise RuntimeError(
                f"each tensor in {name} must have the shape {list(like.shape)}, but one has "
                f"{list(tensor.shape)}"
            )
    return tensors


def require_whole(whole: Tensor, part: Tensor, ranks: int) -> None:
    """Raises unless `whole` is one `part` for each rank: stacked, concatenated or flat."""
    require_alike(whole, part)
    first, *rest = part.shape or (1,)
    shapes = [(ranks, *part.shape), (ranks * first, *rest), (ranks * part.numel(),)]
    if tuple(whole.shape) not in shapes:
        raise RuntimeError(
            f"{ranks} tensors of shape {list(part.shape)}, one for each rank, do not make up one "
            f"of shape {list(whole.shape)}"
        )
