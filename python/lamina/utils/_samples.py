"""Moves a tensor from one call of `vmap` to another, which is over the same samples.

The samples of two calls are independent, so an op on tensors of both would pair each with each.
"""

from lamina._C import transforms
from lamina._core._functions.creation import arange
from lamina._core._tensor import Tensor


def vmap_depth() -> int:
    """How many calls of `vmap` are running."""
    return 1 + transforms.call_outside_vmap(vmap_depth) if transforms.in_vmap() else 0


def take_out(tensor: Tensor, levels: int) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The samples of the innermost `levels` calls as first dimensions, and each sample's position.

    The samples from one call, indexed by the positions from another, belong to that other call.
    """
    if levels <= 0:
        return tensor, ()
    own: tuple[Tensor, ...] = ()
    if transforms.is_batched(tensor):
        own = (transforms.enter(arange(transforms.batch_size(), device=tensor.device)),)
        tensor = transforms.leave(tensor.detach())
    samples, outer = transforms.call_outside_vmap(lambda: take_out(tensor, levels - 1))
    return samples, outer + own
